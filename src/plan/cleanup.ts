import { own, type StringMap } from "../base/maps.ts";
import type { Facts } from "../facts/facts.ts";
import {
  HISTORY_RULE,
  recordChange,
  splitTaintId,
  taintValues,
  type Change,
} from "../model/changes.ts";
import { PAUSED_LABEL } from "../model/keys.ts";
import { isPaused } from "../model/node-state.ts";
import type { NodeView } from "../model/node.ts";
import type { NodeTarget, Policy } from "../model/policy.ts";
import {
  describeUnreadable,
  EMPTY_RECORD,
  historyAnnotation,
  isRecordKey,
  readNodeRecord,
  recordAnnotation,
} from "../model/record.ts";
import { DEFAULT_GATE_TAINT, isSystemTaint } from "../model/taints.ts";
import type { BrakedPlan } from "./disruption.ts";
import { planTagRemoval, type TagPlan } from "./ec2-tags.ts";
import { emptyPlan } from "./node.ts";

export interface Removal {
  node: NodeView;
  changes: Change[];
  tags: TagPlan[];
  isUnread: boolean;
  /** Why something of ours may stay, other than a failed call. */
  obstacles: string[];
}

export function planCleanup(policy: Policy, node: NodeView, facts: Facts): Removal {
  if (isPaused(node))
    return {
      node,
      changes: [],
      tags: [],
      isUnread: false,
      obstacles: [`it has the label ${PAUSED_LABEL}`],
    };
  const { record, unreadable } = readNodeRecord(node, policy.owner);
  // Credentials for another account find no instance either, so "not found" is not "gone".
  const isUnread = facts.gap
    ? facts.gap.reason !== "instance-gone"
    : record.tagged.some((kind) => facts.instance && !facts.attached?.[kind]);
  // The node's record is the only pointer to tags on its volumes and interfaces.
  const mustKeepRecord = record.tagged.length > 0 && isUnread;
  const tags = planTagRemoval(policy, node, facts);
  const obstacles = tags.flatMap(({ skips }) => skips.map(({ message }) => message));
  if (unreadable) obstacles.push(describeUnreadable(recordAnnotation(policy.owner), unreadable));
  if (facts.gap?.reason === "not-found")
    obstacles.push(
      "the instance was not found, so its tags are unknown; check the AWS account, or delete the node if the instance is gone",
    );
  const changes = mustKeepRecord ? [] : planNodeCleanup(node, policy.owner, policy.gate.taint);
  return { node, changes, tags, isUnread, obstacles };
}

/** Tags go first, so that the node's record still leads a second run to any that this one leaves. */
export function nextCleanupStep(policy: Policy, node: NodeView, facts: Facts): BrakedPlan {
  const { changes, tags } = planCleanup(policy, node, facts);
  const hasTagsLeft = tags.some((plan) => plan.changes.length > 0);
  return { ...emptyPlan(), changes: hasTagsLeft ? [] : changes, tags, held: [], disruptions: [] };
}

/** The records on these nodes that belong to an install with another `owner`. */
export function otherRecords(nodes: readonly NodeView[], owner: string | undefined): string[] {
  const keys = nodes.flatMap(({ annotations }) => Object.keys(annotations).filter(isRecordKey));
  return [...new Set(keys)]
    .filter((key) => key !== recordAnnotation(owner) && key !== historyAnnotation(owner))
    .sort();
}

/** Removes all that the node's record lists, and the record. */
export function planNodeCleanup(
  node: NodeView,
  owner: string | undefined,
  gate = DEFAULT_GATE_TAINT,
): Change[] {
  const { record, unreadable } = readNodeRecord(node, owner);
  if (unreadable === "newer") return [];
  // A kubelet can forge the record, so these taints stay even if it lists them.
  const isRemovable = (taint: string): boolean => !isSystemTaint(taint) && taint !== gate;
  const remove = (target: NodeTarget, keys: readonly string[], current: StringMap): Change[] =>
    [...new Set(keys)].flatMap((key) => {
      const before = own(current, key);
      return before === undefined ? [] : [{ target, key, before, rule: "cleanup" }];
    });
  return [
    ...remove("label", [...record.labels, ...record.pins], node.labels),
    ...remove(
      "annotation",
      record.annotations.filter((key) => !isRecordKey(key)),
      node.annotations,
    ),
    ...remove(
      "taint",
      record.taints.filter((id) => isRemovable(splitTaintId(id).key)),
      taintValues(node.taints),
    ),
    ...recordChange(node, owner, EMPTY_RECORD),
    ...remove("annotation", [historyAnnotation(owner)], node.annotations).map((change) => ({
      ...change,
      rule: HISTORY_RULE,
    })),
  ];
}
