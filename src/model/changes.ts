/** A change to one node as data, as a JSON patch, and as its effect on our copy of the node. */
import { own, type StringMap } from "../base/maps.ts";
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
  const result = new Map(Object.entries(map));
  for (const { key, after } of changes) {
    if (after === undefined) result.delete(key);
    else result.set(key, after);
  }
  return Object.fromEntries(result);
}

/** The operations that make `changes`, with no conditions. The webhook needs none, as the node is not stored yet. */
export function patchOperations(node: NodeView, changes: readonly Change[]): Operation[] {
  const taints = only("taint", changes);
  return [
    ...mapOperations("/metadata/labels", node.labels, only("label", changes)),
    ...mapOperations("/metadata/annotations", node.annotations, only("annotation", changes)),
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
  const tests: Operation[] = [{ op: "test", path: "/metadata/uid", value: node.uid }];
  for (const [target, path, map] of [
    ["label", "/metadata/labels", node.labels],
    ["annotation", "/metadata/annotations", node.annotations],
  ] as const) {
    const tested = only(target, [...changes, ...preconditions]);
    if (tested.length > 0 && isEmpty(map)) tests.push({ op: "test", path, value: null });
    else {
      for (const { key, before } of tested) {
        tests.push({ op: "test", path: pointer(path, key), value: before ?? null });
      }
    }
  }
  if (changes.some(({ target }) => target === "taint")) {
    tests.push({
      op: "test",
      path: "/spec/taints",
      value: node.taints.length > 0 ? node.taints : null,
    });
  }
  return [...tests, ...patchOperations(node, changes)];
}

function mapOperations(path: string, map: StringMap, changes: readonly Change[]): Operation[] {
  if (changes.length === 0) return [];
  // The API server omits an empty map, and nothing can be added under a path that is missing.
  if (isEmpty(map)) return [{ op: "add", path, value: applyToMap(map, changes) }];
  return changes.map(({ key, after }) =>
    after === undefined
      ? { op: "remove", path: pointer(path, key) }
      : { op: "add", path: pointer(path, key), value: after },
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

function pointer(path: string, key: string): string {
  return `${path}/${key.replaceAll("~", "~0").replaceAll("/", "~1")}`;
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
