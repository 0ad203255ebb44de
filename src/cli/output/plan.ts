/** A plan for people. What matters most comes last, where a terminal leaves it in view. */
import { compareText } from "../../base/compare-text.ts";
import { groupBy } from "../../base/group-by.ts";
import type { Skip } from "../../model/outcome.ts";
import type { NodePlan } from "../../plan/fleet.ts";
import type { AutoscalerHints } from "../../plan/hints.ts";
import type { PinPlan } from "../../plan/pins.ts";
import { hasEdits, renderDiff, summarize } from "./diff.ts";
import { count, paint, printable, section, someOf } from "./terminal.ts";

const MAX_NOTES_OF_A_KIND = 5;
const HINTS_POINTER =
  "Autoscalers cannot foresee these keys: `eks-node-labeler hints` says what to tell them.";

interface Note {
  /** A skip's reason or a warning's kind. */
  kind: string;
  lines: string[];
  /** Absent where the note is about the fleet. */
  node?: string;
}

export function renderPlan(
  nodes: readonly NodePlan[],
  pins: readonly PinPlan[],
  hints: AutoscalerHints | undefined,
): string[] {
  const skips = [
    ...nodes.flatMap(({ node, skips: own }) => own.map((skip) => skipNote(skip, node.name))),
    ...pins.flatMap(({ skips: own, shortfall }) =>
      own.map((skip) => skipNote({ ...skip, message: `${skip.message}; shortfall ${shortfall}` })),
    ),
  ];
  const warnings = [
    ...nodes.flatMap(({ node, warnings: own }) =>
      own.map(({ kind, message }): Note => ({ kind, lines: [message], node: node.name })),
    ),
    ...(hints?.warnings ?? []).map((message): Note => ({ kind: "pin-in-group", lines: [message] })),
  ];
  const skipped = nodes.filter(({ skips: own }) => own.length > 0).length;
  const evicting = nodesOf(warnings.filter(({ kind }) => kind === "evicts-pods")).length;
  const summary = [
    nodes.some(hasEdits) ? summarize(nodes) : `No changes to ${count(nodes.length, "node")}.`,
    skipped > 0 ? `Something is skipped on ${count(skipped, "node")}.` : [],
    evicting > 0 ? paint("red", `Pods may be evicted from ${count(evicting, "node")}.`) : [],
  ];
  return [
    ...section("Changes", renderDiff(nodes)),
    ...section("Skipped", renderNotes(skips)),
    ...section("Warnings", renderNotes(warnings)),
    ...(hints && hasAdvice(hints) ? [HINTS_POINTER] : []),
    summary.flat().join(" "),
  ];
}

function skipNote({ reason, target, key, rule, message }: Skip, node?: string): Note {
  const subject = key === undefined ? [] : [`${target} ${key}${rule ? ` (${rule})` : ""}:`];
  return { kind: reason, lines: [...subject, message], node };
}

/** Under each kind, the notes that concern the most nodes. */
function renderNotes(notes: readonly Note[]): string[] {
  return [...groupBy(notes, ({ kind }) => kind)]
    .sort(([a], [b]) => compareText(a, b))
    .flatMap(([kind, ofKind]) => {
      const distinct = [...groupBy(ofKind, ({ lines }) => lines.join()).values()].sort(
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

function nodesOf(notes: readonly Note[]): string[] {
  return [...new Set(notes.flatMap(({ node }) => node ?? []))];
}

function hasAdvice({ groupTags, clusterAutoscalerFlags, nodePools }: AutoscalerHints): boolean {
  return groupTags.length + clusterAutoscalerFlags.length + nodePools.length > 0;
}

function under(title: string, lines: readonly string[]): string[] {
  return lines.length > 0 ? [title, ...lines.map(indent)] : [];
}

function indent(line: string): string {
  return `  ${line}`;
}
