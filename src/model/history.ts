/**
 * The disruptive changes that a node has had lately, kept in an annotation on the node. This is how
 * the brake counts, and recognises an undo, across restarts and with no right beyond patching nodes.
 *
 * Values are stored as digests. The history can therefore excuse a change that the rules ask for,
 * but it can never supply a value.
 */
import { createHash } from "node:crypto";
import { own, type StringMap } from "../base/maps.ts";
import { HISTORY_RULE, type Change } from "./changes.ts";
import type { NodeView } from "./node.ts";
import type { Target } from "./outcome.ts";
import { historyAnnotation } from "./record.ts";

const VERSION = 1;
const UNDO_WINDOW_MS = 24 * 3_600_000;
/** Another replica's clock may be this far ahead of ours. An entry from further ahead is forged. */
const CLOCK_SKEW_MS = 5 * 60_000;
const MAX_ENTRIES_FOR_A_KEY = 16;
const MAX_LENGTH = 24 * 1024;

export interface HistoryEntry {
  target: Target;
  /** A taint's is `KEY:EFFECT`. */
  key: string;
  /** The digest of the old value. Absent if the key was added. */
  before?: string;
  /** The digest of the new value. Absent if the key was removed. */
  after?: string;
  /** Milliseconds since the epoch. */
  at: number;
  undone?: boolean;
}

type AnyChange = Pick<Change<Target>, "target" | "key" | "before" | "after">;

const NO_ENTRIES: readonly HistoryEntry[] = [];
/** The brake reads every node's history at each count, so each text is parsed only once. */
const parsed = new WeakMap<StringMap, { text: string; entries: readonly HistoryEntry[] }>();

/** Only a node in service is given the annotation, so it also proves that the node has been one. */
export function hasHistory(node: NodeView, owner: string | undefined): boolean {
  return Object.hasOwn(node.annotations, historyAnnotation(owner));
}

/** The entries of the last day, oldest first. A damaged history has none, and so excuses nothing. */
export function readHistory(
  node: NodeView,
  owner: string | undefined,
  now: number,
): readonly HistoryEntry[] {
  const text = own(node.annotations, historyAnnotation(owner));
  if (text === undefined) return NO_ENTRIES;
  let known = parsed.get(node.annotations);
  if (known?.text !== text) parsed.set(node.annotations, (known = { text, entries: parse(text) }));
  return known.entries.filter(({ at }) => at > now - UNDO_WINDOW_MS && at < now + CLOCK_SKEW_MS);
}

/** Whether `change` puts back what a disruptive change replaced. */
export function isUndo(history: readonly HistoryEntry[], change: AnyChange): boolean {
  return firstUndone(history, change) >= 0;
}

/** Whether `change` is one that was let through already, and that has not landed or was reverted. */
export function isRepeat(history: readonly HistoryEntry[], change: AnyChange): boolean {
  const ofKey = history.filter((entry) => isOfKey(entry, change));
  const last = ofKey.at(-1);
  if (!last) return false;
  const after = digest(change.after);
  // An undo is listed before its EC2 call is made, so it may need repeating too.
  if (last.undone) return ofKey[ofKey.findLastIndex(({ undone }) => !undone) + 1]?.before === after;
  if (last.after !== after) return false;
  // A key that was removed and has come back with another value is a new key.
  return (
    after !== undefined ||
    ofKey.some(({ at, before }) => at === last.at && before === digest(change.before))
  );
}

/** The change that adds `disruptive` to the node's history, and marks what `undoing` reverses. */
export function historyChange(
  node: NodeView,
  owner: string | undefined,
  { disruptive, undoing }: { disruptive: readonly AnyChange[]; undoing: readonly AnyChange[] },
  now: number,
): Change {
  let entries = readHistory(node, owner, now);
  for (const change of undoing) {
    const first = firstUndone(entries, change);
    entries = entries.map((entry, index) =>
      first >= 0 && index >= first && isOfKey(entry, change) ? { ...entry, undone: true } : entry,
    );
  }
  for (const { target, key, before, after } of disruptive) {
    const entry = { target, key, before: digest(before), after: digest(after), at: now };
    const ofKey = entries.filter((each) => isOfKey(each, entry));
    // The oldest entry stays, because it holds the value from before the whole series.
    const surplus = ofKey.length >= MAX_ENTRIES_FOR_A_KEY ? ofKey[1] : undefined;
    entries = [...entries.filter((each) => each !== surplus), entry];
  }
  const key = historyAnnotation(owner);
  const [before, after] = [own(node.annotations, key), format(entries)];
  return { target: "annotation", key, before, after, rule: HISTORY_RULE };
}

function firstUndone(history: readonly HistoryEntry[], change: AnyChange): number {
  return history.findIndex(
    (entry) => !entry.undone && isOfKey(entry, change) && entry.before === digest(change.after),
  );
}

function isOfKey(entry: HistoryEntry, { target, key }: AnyChange): boolean {
  return entry.target === target && entry.key === key;
}

function digest(value: string | undefined): string | undefined {
  if (value === undefined) return undefined;
  return createHash("sha256").update(value).digest("base64url").slice(0, 11);
}

/** Drops the oldest entries until the text fits. */
function format(entries: readonly HistoryEntry[]): string {
  const changes = entries.map((entry) => ({ ...entry, at: new Date(entry.at).toISOString() }));
  let length = JSON.stringify({ v: VERSION, changes }).length;
  while (length > MAX_LENGTH) length -= JSON.stringify(changes.shift()).length + 1;
  return JSON.stringify({ v: VERSION, changes });
}

function parse(text: string): readonly HistoryEntry[] {
  if (text.length > MAX_LENGTH) return NO_ENTRIES;
  try {
    const { v, changes } = JSON.parse(text) as { v: unknown; changes: Record<string, unknown>[] };
    if (v !== VERSION) return NO_ENTRIES;
    return changes.flatMap(({ target, key, before, after, at, undone }) =>
      typeof key === "string" && typeof at === "string"
        ? ({ target, key, before, after, at: Date.parse(at), undone } as HistoryEntry)
        : [],
    );
  } catch {
    return NO_ENTRIES;
  }
}
