/** The two ownership records: what we created, and therefore all that we may remove. */
import { own } from "../base/maps.ts";
import { memoize } from "../base/memoize.ts";
import type { NodeView } from "./node.ts";
import type { AttachedKind } from "./policy.ts";

const RECORD_ANNOTATION = "eks-node-labeler/managed";
const HISTORY_ANNOTATION = "eks-node-labeler/history";
const RECORD_TAG = "eks-node-labeler:managed";
const RECORD_KEYS = [RECORD_ANNOTATION, HISTORY_ANNOTATION, RECORD_TAG];
const VERSION = 1;
const LISTS = ["labels", "annotations", "taints", "pins", "tagged"] as const;

export interface NodeRecord {
  labels: readonly string[];
  annotations: readonly string[];
  /** `KEY:EFFECT` */
  taints: readonly string[];
  pins: readonly string[];
  /** Where our EC2 tags may be, so that they are still found after their rule is dropped. */
  tagged: readonly AttachedKind[];
}

/** A damaged record counts as empty and is replaced. A record from a later release is left as it is. */
export type Unreadable = "damaged" | "newer";

export const EMPTY_RECORD: NodeRecord = {
  labels: [],
  annotations: [],
  taints: [],
  pins: [],
  tagged: [],
};

export function recordAnnotation(owner: string | undefined): string {
  return owner ? `${RECORD_ANNOTATION}.${owner}` : RECORD_ANNOTATION;
}

export function historyAnnotation(owner: string | undefined): string {
  return owner ? `${HISTORY_ANNOTATION}.${owner}` : HISTORY_ANNOTATION;
}

export function recordTag(owner: string | undefined): string {
  return owner ? `${RECORD_TAG}.${owner}` : RECORD_TAG;
}

/** Whether `key` is any install's record or history, on a node or on an AWS resource. */
export function isRecordKey(key: string): boolean {
  return RECORD_KEYS.some(
    (name) => key.startsWith(name) && (key.length === name.length || key[name.length] === "."),
  );
}

export function parseNodeRecord(text: string | undefined): NodeRecord | Unreadable {
  return text === undefined ? EMPTY_RECORD : parseStored(text);
}

const parseStored = memoize((text): NodeRecord | Unreadable => {
  let stored: Record<string, unknown> | null;
  try {
    stored = JSON.parse(text);
  } catch {
    return "damaged";
  }
  if (stored?.v !== VERSION)
    return typeof stored?.v === "number" && stored.v > VERSION ? "newer" : "damaged";
  const record: Record<string, unknown> = {};
  for (const name of LISTS) {
    const list = stored[name] ?? [];
    if (!Array.isArray(list) || list.some((key) => typeof key !== "string")) return "damaged";
    record[name] = name === "tagged" ? list.filter(isAttachedKind) : list;
  }
  return record as unknown as NodeRecord;
});

/** A node's record, and whether it had to be taken as empty. */
export function readNodeRecord(
  node: NodeView,
  owner: string | undefined,
): { record: NodeRecord; unreadable?: Unreadable } {
  const parsed = parseNodeRecord(own(node.annotations, recordAnnotation(owner)));
  return typeof parsed === "string"
    ? { record: EMPTY_RECORD, unreadable: parsed }
    : { record: parsed };
}

/** Equal records give equal text. An empty record gives no text, so the annotation is removed. */
export function formatNodeRecord(record: NodeRecord): string | undefined {
  return formatLists(JSON.stringify(LISTS.map((name) => record[name])));
}

const formatLists = memoize((json) => {
  const lists = (JSON.parse(json) as string[][]).flatMap((keys, index) =>
    keys.length > 0 ? [[LISTS[index], [...new Set(keys)].sort()]] : [],
  );
  return lists.length > 0
    ? JSON.stringify({ v: VERSION, ...Object.fromEntries(lists) })
    : undefined;
});

/** `v1:Name,team`. A tag holds only 256 characters, which is too few to spend on JSON. */
export function formatTagRecord(keys: Iterable<string>): string | undefined {
  const escaped = [...new Set(keys)].sort().map((key) => key.replace(/[%,]/g, encodeURIComponent));
  return escaped.length > 0 ? `v${VERSION}:${escaped.join(",")}` : undefined;
}

export function parseTagRecord(text: string | undefined): string[] | Unreadable {
  if (text === undefined) return [];
  const [, version, keys = ""] = /^v(\d+):(.*)$/s.exec(text) ?? [];
  if (Number(version) !== VERSION) return Number(version) > VERSION ? "newer" : "damaged";
  return keys
    .split(",")
    .filter(Boolean)
    .map((key) => key.replace(/%25|%2C/g, decodeURIComponent));
}

export function describeUnreadable(key: string, unreadable: Unreadable): string {
  return unreadable === "newer"
    ? `${key} was written by a later release, so it is left as it is and nothing is removed`
    : `${key} is damaged, so what it listed now counts as someone else's`;
}

function isAttachedKind(kind: string): boolean {
  return kind === "volumes" || kind === "network_interfaces";
}
