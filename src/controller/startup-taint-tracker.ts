/**
 * Notices when a taint that a tag asks for is really another controller's startup taint, although
 * we do not know it by name. Putting such a taint back would keep pods off the node for ever.
 */
import { applyChanges, RECORD_RULE, recordChange, type Change } from "../model/changes.ts";
import { startupNoteKey } from "../model/known-taints.ts";
import type { NodeView } from "../model/node.ts";
import type { Skip } from "../model/outcome.ts";
import type { Policy } from "../model/policy.ts";
import { readNodeRecord } from "../model/record.ts";
import { taintId } from "../model/taints.ts";
import type { Plan } from "../plan/node.ts";
import { isTagTaint, LEFT_TO_OWNER } from "../rules/from-tags.ts";

const STARTUP_MS = 30 * 60_000;
const MAX_ADDITIONS = 3;
const FORGET_AFTER_MS = 60 * 60_000;

interface History {
  uid: string;
  /** Taints that someone else put on the node while it was starting. */
  foreign: Set<string>;
  /** How often in a row we have added each taint, and when we last did. */
  additions: Map<string, { count: number; at: number }>;
}

/** `Key` stands for one node, and its history goes when the key does. */
export class StartupTaintTracker<Key extends object> {
  readonly #histories = new WeakMap<Key, History>();

  /**
   * Gives `plan` without the addition of any tag's taint that turns out to be a startup taint. In
   * its place comes a note on the node, from which the planner knows to skip the taint in future.
   */
  review<Planned extends Plan>(
    key: Key,
    policy: Policy,
    node: NodeView,
    plan: Planned,
    now: number,
  ): Planned {
    const isStarting = now - (node.createdAt ?? now) < STARTUP_MS;
    if (isStarting && node.taints.length > 0 && policy.needs.reads.tags) {
      const { record } = readNodeRecord(node, policy.owner);
      for (const id of node.taints.map(taintId)) {
        if (!record.taints.includes(id)) this.#historyOf(key, node).foreign.add(id);
      }
    }
    const history = this.#histories.get(key);
    if (history?.uid !== node.uid) return plan;
    if (!isStarting) history.foreign.clear();

    const wasRemovedByOwner = ({ key: id }: Change): boolean =>
      history.foreign.has(id) || recentAdditions(history, id, now) >= MAX_ADDITIONS;
    const dropped = plan.changes.filter(
      (change) => addsTaint(change) && isTagTaint(policy, change.key) && wasRemovedByOwner(change),
    );
    return dropped.length > 0 ? { ...plan, ...leaveToOwner(policy, node, plan, dropped) } : plan;
  }

  /** Call this once `changes` have landed. */
  written(key: Key, node: NodeView, changes: readonly Change[], now: number): void {
    for (const { key: id } of changes.filter(addsTaint)) {
      const history = this.#historyOf(key, node);
      history.additions.set(id, { count: recentAdditions(history, id, now) + 1, at: now });
    }
  }

  #historyOf(key: Key, { uid }: NodeView): History {
    let history = this.#histories.get(key);
    if (history?.uid !== uid) {
      history = { uid, foreign: new Set(), additions: new Map() };
      this.#histories.set(key, history);
    }
    return history;
  }
}

function addsTaint({ target, before, after }: Change): boolean {
  return target === "taint" && before === undefined && after !== undefined;
}

function recentAdditions({ additions }: History, id: string, now: number): number {
  const last = additions.get(id);
  return last && now - last.at < FORGET_AFTER_MS ? last.count : 0;
}

function leaveToOwner(
  policy: Policy,
  node: NodeView,
  plan: Plan,
  dropped: Change[],
): Pick<Plan, "changes" | "skips"> {
  const kept = plan.changes.filter((change) => !dropped.includes(change));
  const skips = [
    ...plan.skips,
    ...dropped.map(({ target, key, rule }): Skip => {
      return { target, key, rule, reason: "startup-taint", message: LEFT_TO_OWNER };
    }),
  ];
  const { record, unreadable } = readNodeRecord(applyChanges(node, plan.changes), policy.owner);
  if (unreadable === "newer") return { changes: kept, skips };

  const notes = dropped.map(({ key: id, rule }): Change => {
    const key = startupNoteKey(id);
    return { target: "annotation", key, before: node.annotations[key], after: id, rule };
  });
  const changes = [
    ...kept.filter(({ rule }) => rule !== RECORD_RULE),
    ...notes,
    ...recordChange(node, policy.owner, {
      ...record,
      annotations: [...record.annotations, ...notes.map(({ key }) => key)],
      taints: record.taints.filter((id) => !dropped.some(({ key }) => key === id)),
    }),
  ];
  return { changes, skips };
}
