/** A change to one node as data, as a JSON patch, and as its effect on our copy of the node. */
import { own, type StringMap } from "../base/maps.ts";
import { memoize } from "../base/memoize.ts";
import type { NodeView } from "./node.ts";
import type { NodeTarget } from "./policy.ts";
import { formatNodeRecord, recordAnnotation, type NodeRecord } from "./record.ts";
import { formatTaint, taintId, type Effect, type Taint } from "./taints.ts";

export interface Change<Target = NodeTarget> {
  target: Target;
  /** For a taint, this is `KEY:EFFECT`. */
  key: string;
  /** This is absent if the key is added. */
  before?: string;
  /** This is absent if the key is removed. */
  after?: string;
  rule: string;
}

/** A key that must still be as it was read when a patch lands. */
export type Precondition = Pick<Change, "target" | "key" | "before">;

export const RECORD_RULE = "ownership record";
export const HISTORY_RULE = "history of disruptive changes";
export const DROPPED_RULE = "no rule sets it";

export type Operation =
  { op: "test" | "add"; path: string; value: unknown } | { op: "remove"; path: string };

/** The JSON pointers of a map in the node, and of a key in it. */
interface MapField {
  path: string;
  pathOf: (key: string) => string;
}

const LABELS = mapField("/metadata/labels");
const ANNOTATIONS = mapField("/metadata/annotations");

/** The change that stores `record`, if the node does not hold it already. */
export function recordChange(
  node: NodeView,
  owner: string | undefined,
  record: NodeRecord,
): Change[] {
  const key = recordAnnotation(owner);
  const [before, after] = [own(node.annotations, key), formatNodeRecord(record)];
  return before === after ? [] : [{ target: "annotation", key, before, after, rule: RECORD_RULE }];
}

export function taintValues(taints: readonly Taint[]): StringMap {
  return Object.fromEntries(taints.map((taint) => [taintId(taint), taint.value ?? ""]));
}

/** The value that the node has for a label, an annotation or a taint. */
export function valueOn(node: NodeView, { target, key }: Precondition): string | undefined {
  if (target === "taint") return own(taintValues(node.taints), key);
  return own(target === "label" ? node.labels : node.annotations, key);
}

export function splitTaintId(id: string): { key: string; effect: Effect } {
  const [key = "", effect] = id.split(":");
  return { key, effect: effect as Effect };
}

export function applyChanges(node: NodeView, changes: readonly Change[]): NodeView {
  return {
    ...node,
    labels: applyToMap(node.labels, only("label", changes)),
    annotations: applyToMap(node.annotations, only("annotation", changes)),
    taints: applyToTaints(node.taints, only("taint", changes)),
  };
}

export function applyToMap(map: StringMap, changes: readonly Change<unknown>[]): StringMap {
  if (changes.length === 0) return map;
  const values = new Map<string, string | undefined>();
  for (const { key, after } of changes) values.set(key, after);
  const entries: [string, string][] = [];
  const add = (value: string | undefined, key: string): void => {
    if (value !== undefined) entries.push([key, value]);
  };
  for (const key in map) {
    add(values.has(key) ? values.get(key) : map[key], key);
    values.delete(key);
  }
  values.forEach(add);
  return Object.fromEntries(entries);
}

/** The operations that make `changes`, with no conditions. The webhook needs none, as the node is not stored yet. */
export function patchOperations(node: NodeView, changes: readonly Change[]): Operation[] {
  const taints = only("taint", changes);
  return [
    ...mapOperations(LABELS, node.labels, only("label", changes)),
    ...mapOperations(ANNOTATIONS, node.annotations, only("annotation", changes)),
    ...(taints.length > 0
      ? [{ op: "add", path: "/spec/taints", value: applyToTaints(node.taints, taints) } as const]
      : []),
  ];
}

/**
 * A patch that lands only on this very node, and only while its preconditions and all that it replaces
 * are as we read them. A heartbeat would fail a test of the resourceVersion, but fails none of these.
 * A test against `null` passes if the path is absent.
 */
export function conditionalPatch(
  node: NodeView,
  changes: readonly Change[],
  preconditions: readonly Precondition[] = [],
): Operation[] {
  const conditions = [...changes, ...preconditions];
  const tests: Operation[] = [
    { op: "test", path: "/metadata/uid", value: node.uid },
    ...mapTests(LABELS, node.labels, only("label", conditions)),
    ...mapTests(ANNOTATIONS, node.annotations, only("annotation", conditions)),
  ];
  if (changes.some(({ target }) => target === "taint")) {
    tests.push({
      op: "test",
      path: "/spec/taints",
      value: node.taints.length > 0 ? node.taints : null,
    });
  }
  return [...tests, ...patchOperations(node, changes)];
}

function mapTests(
  { path, pathOf }: MapField,
  map: StringMap,
  conditions: readonly Precondition[],
): Operation[] {
  if (conditions.length > 0 && isEmpty(map)) return [{ op: "test", path, value: null }];
  return conditions.map(({ key, before }) => ({
    op: "test",
    path: pathOf(key),
    value: before ?? null,
  }));
}

function mapOperations(
  { path, pathOf }: MapField,
  map: StringMap,
  changes: readonly Change[],
): Operation[] {
  if (changes.length === 0) return [];
  // The API server omits an empty map, and nothing can be added under a path that is missing.
  if (isEmpty(map)) return [{ op: "add", path, value: applyToMap(map, changes) }];
  return changes.map(({ key, after }) =>
    after === undefined
      ? { op: "remove", path: pathOf(key) }
      : { op: "add", path: pathOf(key), value: after },
  );
}

function applyToTaints(taints: readonly Taint[], changes: readonly Change[]): readonly Taint[] {
  if (changes.length === 0) return taints;
  const result = new Map(taints.map((taint) => [taintId(taint), taint]));
  for (const { key: id, after } of changes) {
    const { key, effect } = splitTaintId(id);
    if (after === undefined) result.delete(id);
    // The API server drops an empty value. Our copy must match, because the next patch tests this list.
    else result.set(id, after === "" ? { key, effect } : { key, value: after, effect });
  }
  return [...result.values()];
}

function only<Item extends Precondition>(target: NodeTarget, items: readonly Item[]): Item[] {
  return items.filter((item) => item.target === target);
}

function isEmpty(map: StringMap): boolean {
  return Object.keys(map).length === 0;
}

function mapField(path: string): MapField {
  const pathOf = memoize((key) => `${path}/${key.replaceAll("~", "~0").replaceAll("/", "~1")}`);
  return { path, pathOf };
}

/** For logs: `+label a=b`, `~label a=c (was b)`, `-taint k:NoSchedule`, `+taint k=v:NoSchedule`. */
export function describeChanges(changes: readonly Change<string>[]): string[] {
  return withoutBookkeeping(changes).map(({ target, key, before, after }) => {
    if (after === undefined) return `-${target} ${key}`;
    const text =
      target === "taint" ? formatTaint({ ...splitTaintId(key), value: after }) : `${key}=${after}`;
    return before === undefined ? `+${target} ${text}` : `~${target} ${text} (was ${before})`;
  });
}

/** Whether the change is to one of our own records, and not to a key that the config asks for. */
export function isBookkeeping({ rule }: Pick<Change, "rule">): boolean {
  return rule === RECORD_RULE || rule === HISTORY_RULE;
}

/** Leaves out the changes to our own records, unless there is nothing else. */
export function withoutBookkeeping<Item extends Change<string>>(changes: readonly Item[]): Item[] {
  const rest = changes.filter((change) => !isBookkeeping(change));
  return rest.length > 0 ? rest : [...changes];
}
