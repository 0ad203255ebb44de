/** Skips and warnings, grouped so that their length follows the config and not the fleet. */
import { compareText } from "../../base/compare-text.ts";
import type { Skip } from "../../model/outcome.ts";
import type { Reason } from "../../model/reasons.ts";
import { count, paint, printable, someOf } from "./terminal.ts";

const MAX_NOTES_OF_A_KIND = 5;
const ROUTINE: readonly Reason[] = [
  "no-provider-id",
  "not-ec2",
  "label-pending",
  "instance-gone",
  "paused",
];

export interface Note {
  /** A skip's reason or a warning's kind. */
  kind: string;
  lines: string[];
  /** Absent where the note is about the fleet. */
  node?: string;
}

export function skipNote({
  reason,
  target,
  key,
  rule,
  message,
  node,
}: Skip & { node?: string }): Note {
  const subject = key === undefined ? [] : [`${target} ${key}${rule ? ` (${rule})` : ""}:`];
  return { kind: reason, lines: [...subject, message], node };
}

/** Under each kind, the notes that concern the most nodes. */
export function renderNotes(notes: readonly Note[]): string[] {
  return [...Map.groupBy(notes, ({ kind }) => kind)]
    .sort(([a], [b]) => compareText(a, b))
    .flatMap(([kind, ofKind]) => {
      const distinct = [...Map.groupBy(ofKind, ({ lines }) => lines.join()).values()].sort(
        (a, b) => b.length - a.length,
      );
      const hidden = distinct.length - MAX_NOTES_OF_A_KIND;
      const affected = nodesOf(ofKind).length;
      return under(paint("yellow", kind) + (affected > 0 ? `, ${count(affected, "node")}` : ""), [
        ...distinct.slice(0, MAX_NOTES_OF_A_KIND).flatMap(renderNote),
        ...(hidden > 0 ? [`and ${hidden} more, which -o json lists`] : []),
      ]);
    });
}

function renderNote(same: readonly Note[]): string[] {
  const [first = "", ...rest] = same[0]?.lines.map(printable) ?? [];
  const names = nodesOf(same);
  const where = names.length > 0 ? [paint("dim", `on ${someOf(names, 1)}`)] : [];
  return [first, ...[...rest, ...where].map(indent)];
}

export function nodesOf(notes: readonly Note[]): string[] {
  return [...new Set(notes.flatMap(({ node }) => node ?? []))];
}

function under(title: string, lines: readonly string[]): string[] {
  return lines.length > 0 ? [title, ...lines.map(indent)] : [];
}

function indent(line: string): string {
  return `  ${line}`;
}

/** Skips that need nobody's attention: they are expected, or pass by themselves. */
export function isRoutine({ reason }: Skip): boolean {
  return ROUTINE.includes(reason);
}
