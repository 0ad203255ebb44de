/** Shows changes to a fleet. Equal changes are grouped, so the length follows the config, not the fleet. */
import { compareText } from "../../base/compare-text.ts";
import {
  isBookkeeping,
  splitTaintId,
  withoutBookkeeping,
  type Change,
} from "../../model/changes.ts";
import type { NodeView } from "../../model/node.ts";
import type { Target } from "../../model/outcome.ts";
import { formatTaint } from "../../model/taints.ts";
import type { ExplainedChange } from "../../plan/compact.ts";
import { NOUNS, type TagPlan } from "../../plan/ec2-tags.ts";
import { count, paint, printable, someOf } from "./terminal.ts";

const MAX_VARIANTS = 8;
const MAX_VALUE_LENGTH = 70;
const COLOURS = { "+": "green", "-": "red", "~": "yellow" } as const;

export interface NodeEdits {
  node: NodeView;
  changes: readonly Change<Target>[];
  tags: readonly TagPlan[];
}

/** Equal changes to one kind of resource. */
interface Item {
  /** `label`, or `volume tag`. */
  what: string;
  change: ExplainedChange<string>;
  /** The first node's name, or the first resource's id. */
  where: string;
  noun: string;
  amount: number;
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
  const items = itemsOf(edits);
  const order = ({ what, change }: Item): string =>
    `${["label", "annotation", "taint", what].indexOf(what)} ${what} ${change.key} ${signOf(change)}`;
  const rows = [...Map.groupBy(items, order)]
    .sort(([a], [b]) => compareText(a, b))
    .flatMap(([, sameKey]) => {
      const variants = [...Map.groupBy(sameKey, ({ change }) => variantOf(change))].sort(
        ([a], [b]) => compareText(a, b),
      );
      return variants.length > MAX_VARIANTS
        ? [{ equal: sameKey, variants: variants.length }]
        : variants.map(([, equal]) => ({ equal, variants: 1 }));
    });
  // Counts come first, so that one long key does not push them out of sight.
  const amounts = rows.map(({ equal }) => count(totalOf(equal), equal[0]?.noun ?? ""));
  const width = Math.max(0, ...amounts.map(({ length }) => length));
  return rows.map(
    ({ equal, variants }, index) =>
      `${amounts[index]?.padStart(width)}  ${row(equal, variants, edits.length > 1)}`,
  );
}

/** The held changes in the shape that `renderDiff` takes. Their EC2 resources are not told apart. */
export function heldEdits({
  node,
  held,
}: {
  node: NodeView;
  held: readonly Change<Target>[];
}): NodeEdits {
  const distinct = new Map(held.map((change) => [`${change.target} ${change.key}`, change]));
  return { node, changes: [...distinct.values()], tags: [] };
}

export function summarize(edits: readonly NodeEdits[]): string {
  const nodes = edits.filter(({ changes }) => changes.length > 0).length;
  const resources = edits
    .flatMap(({ tags }) => tags)
    .filter(({ changes }) => changes.length > 0).length;
  const tagged = resources > 0 ? `, and the tags of ${count(resources, "EC2 resource")}` : "";
  return `${nodes.toLocaleString("en-US")} of ${count(edits.length, "node")} to change${tagged}.`;
}

function describe({ target, key, before, after, rule }: Change<string>): string {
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

/** Nodes with equal changes mostly share the same objects, so those are counted first. */
function itemsOf(edits: readonly NodeEdits[]): Item[] {
  const byKind = new Map<string, Map<Change<string>, Item>>();
  const add = (change: Change<string>, what: string, where: string, noun: string): void => {
    const items = byKind.getOrInsertComputed(noun, () => new Map());
    const known = items.get(change);
    if (known) known.amount++;
    else items.set(change, { what, change, where, noun, amount: 1 });
  };
  for (const { node, changes, tags } of edits) {
    for (const change of withoutBookkeeping(changes)) add(change, change.target, node.name, "node");
    for (const { kind, id, changes: made } of tags)
      for (const change of withoutBookkeeping(made))
        add(change, `${NOUNS[kind]} tag`, id, NOUNS[kind]);
  }
  return [...byKind.values()].flatMap((items) => [...items.values()]);
}

function totalOf(items: readonly Item[]): number {
  return items.reduce((sum, { amount }) => sum + amount, 0);
}

function row(items: readonly Item[], variants: number, isFleet: boolean): string {
  const [{ what, change, where }] = items as [Item];
  const sign = signOf(change);
  const others = variants > 1 ? ` and ${count(variants - 1, "other value")}` : "";
  const rules = someOf(
    [...new Set(items.map((item) => item.change.because ?? item.change.rule))],
    2,
  );
  const note = isFleet && totalOf(items) === 1 ? `${rules}, on ${printable(where)}` : rules;
  return `${paint(COLOURS[sign], `${sign} ${what} ${describe(change)}${others}`)}  ${paint("dim", `# ${note}`)}`;
}

/** Removals share a line whatever value they remove, and so do the changes to our own records. */
function variantOf({ before = "", after, rule }: Change<string>): string {
  return after === undefined || isBookkeeping({ rule }) ? "" : `${after}\0${before}`;
}

function signOf({ before, after }: Change<string>): "+" | "-" | "~" {
  return after === undefined ? "-" : before === undefined ? "+" : "~";
}

function shorten(value: string): string {
  return value.length > MAX_VALUE_LENGTH ? `${value.slice(0, MAX_VALUE_LENGTH)}…` : value;
}
