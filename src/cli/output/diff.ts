/** Shows changes to a fleet. Equal changes are grouped, so the length follows the config, not the fleet. */
import { compareText } from "../../base/compare-text.ts";
import { groupBy } from "../../base/group-by.ts";
import {
  isBookkeeping,
  splitTaintId,
  withoutBookkeeping,
  type Change,
} from "../../model/changes.ts";
import type { NodeView } from "../../model/node.ts";
import { formatTaint } from "../../model/taints.ts";
import { NOUNS, type TagPlan } from "../../plan/ec2-tags.ts";
import { count, paint, printable, someOf } from "./terminal.ts";

const MAX_VARIANTS = 8;
const MAX_VALUE_LENGTH = 70;
const COLOURS = { "+": "green", "-": "red", "~": "yellow" } as const;

export interface NodeEdits {
  node: NodeView;
  changes: readonly Change[];
  tags: readonly TagPlan[];
}

interface Item {
  /** `label`, or `volume tag`. */
  what: string;
  change: Change<string>;
  /** The node's name, or the resource's id. */
  where: string;
  noun: string;
}

export function hasEdits({ changes, tags }: NodeEdits): boolean {
  return changes.length > 0 || tags.some((plan) => plan.changes.length > 0);
}

export function editsAsJson({ node, changes, tags }: NodeEdits): object {
  const ec2Tags = tags
    .filter((plan) => plan.changes.length > 0)
    .map(({ kind, id, changes: made }) => ({ kind, id, changes: made }));
  return { name: node.name, changes, ec2Tags };
}

export function renderDiff(edits: readonly NodeEdits[]): string[] {
  const items = edits.flatMap(({ node, changes, tags }): Item[] => [
    ...withoutBookkeeping(changes).map((change) => ({
      what: change.target,
      change,
      where: node.name,
      noun: "node",
    })),
    ...tags.flatMap(({ kind, id, changes: made }) =>
      withoutBookkeeping(made).map((change) => ({
        what: `${NOUNS[kind]} tag`,
        change,
        where: id,
        noun: NOUNS[kind],
      })),
    ),
  ]);
  const order = ({ what, change }: Item): string =>
    `${["label", "annotation", "taint", what].indexOf(what)} ${what} ${change.key} ${signOf(change)}`;
  const rows = [...groupBy(items, order)]
    .sort(([a], [b]) => compareText(a, b))
    .flatMap(([, sameKey]) => {
      const variants = [...groupBy(sameKey, ({ change }) => variantOf(change))].sort(([a], [b]) =>
        compareText(a, b),
      );
      return variants.length > MAX_VARIANTS
        ? [{ equal: sameKey, variants: variants.length }]
        : variants.map(([, equal]) => ({ equal, variants: 1 }));
    });
  // Counts come first, so that one long key does not push them out of sight.
  const amounts = rows.map(({ equal }) => count(equal.length, equal[0]?.noun ?? ""));
  const width = Math.max(0, ...amounts.map(({ length }) => length));
  return rows.map(
    ({ equal, variants }, index) =>
      `${amounts[index]?.padStart(width)}  ${row(equal, variants, edits.length > 1)}`,
  );
}

export function summarize(edits: readonly NodeEdits[]): string {
  const nodes = edits.filter(({ changes }) => changes.length > 0).length;
  const resources = edits
    .flatMap(({ tags }) => tags)
    .filter(({ changes }) => changes.length > 0).length;
  const tagged = resources > 0 ? `, and the tags of ${count(resources, "EC2 resource")}` : "";
  return `${nodes.toLocaleString("en-US")} of ${count(edits.length, "node")} to change${tagged}.`;
}

export function describe({ target, key, before, after, rule }: Change<string>): string {
  if (isBookkeeping({ rule })) return key;
  const value = shorten(after ?? before ?? "");
  const text =
    target === "taint"
      ? formatTaint({ ...splitTaintId(key), value })
      : after === undefined
        ? key
        : `${key}=${value}`;
  return printable(
    before !== undefined && after !== undefined ? `${text} (was ${shorten(before) || '""'})` : text,
  );
}

function row(items: readonly Item[], variants: number, isFleet: boolean): string {
  const [{ what, change, where }] = items as [Item];
  const sign = signOf(change);
  const others = variants > 1 ? ` and ${count(variants - 1, "other value")}` : "";
  const rules = someOf([...new Set(items.map((item) => item.change.rule))], 2);
  const note = isFleet && items.length === 1 ? `${rules}, on ${printable(where)}` : rules;
  return `${paint(COLOURS[sign], `${sign} ${what} ${describe(change)}${others}`)}  ${paint("dim", `# ${note}`)}`;
}

/** Removals are alike whatever they remove, and so are the ownership record's changes. */
function variantOf({ before = "", after, rule }: Change<string>): string {
  return after === undefined || isBookkeeping({ rule }) ? "" : `${after}\0${before}`;
}

function signOf({ before, after }: Change<string>): "+" | "-" | "~" {
  return after === undefined ? "-" : before === undefined ? "+" : "~";
}

function shorten(value: string): string {
  return value.length > MAX_VALUE_LENGTH ? `${value.slice(0, MAX_VALUE_LENGTH)}…` : value;
}
