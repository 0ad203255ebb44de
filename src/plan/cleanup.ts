import { own, type StringMap } from "../base/maps.ts";
import type { Facts } from "../facts/facts.ts";
import { recordChange, splitTaintId, taintValues, type Change } from "../model/changes.ts";
import type { NodeView } from "../model/node.ts";
import type { NodeTarget, Policy } from "../model/policy.ts";
import {
  describeUnreadable,
  EMPTY_RECORD,
  isRecordKey,
  readNodeRecord,
  recordAnnotation,
} from "../model/record.ts";
import { DEFAULT_GATE_TAINT, isSystemTaint } from "../model/taints.ts";
import { planTagRemoval, type TagPlan } from "./ec2-tags.ts";

export interface Removal {
  node: NodeView;
  changes: Change[];
  tags: TagPlan[];
  /** The node's record is the only pointer to tags on its volumes and interfaces. */
  mustKeepRecord: boolean;
  /** Why something of ours may stay, other than a failed call. */
  obstacles: string[];
}

export function planCleanup(policy: Policy, node: NodeView, facts: Facts): Removal {
  const { record, unreadable } = readNodeRecord(node, policy.owner);
  // Credentials for another account find no instance either, so "not found" is not "gone".
  const isUnread = facts.gap
    ? facts.gap.reason !== "instance-gone"
    : record.tagged.some((kind) => facts.instance && !facts.attached?.[kind]);
  const mustKeepRecord = record.tagged.length > 0 && isUnread;
  const tags = planTagRemoval(policy, node, facts);
  const obstacles = tags.flatMap(({ skips }) => skips.map(({ message }) => message));
  if (unreadable) obstacles.push(describeUnreadable(recordAnnotation(policy.owner), unreadable));
  if (facts.gap?.reason === "not-found")
    obstacles.push(
      "the instance was not found, so its tags are unknown; check the AWS account, or delete the node if the instance is gone",
    );
  const changes = mustKeepRecord ? [] : planNodeCleanup(node, policy.owner, policy.gate.taint);
  return { node, changes, tags, mustKeepRecord, obstacles };
}

/** The records on these nodes that belong to an install with another `owner`. */
export function otherRecords(nodes: readonly NodeView[], owner: string | undefined): string[] {
  const keys = nodes.flatMap(({ annotations }) => Object.keys(annotations).filter(isRecordKey));
  return [...new Set(keys)].filter((key) => key !== recordAnnotation(owner)).sort();
}

/** Removes all that the node's record lists, and the record. */
export function planNodeCleanup(
  node: NodeView,
  owner: string | undefined,
  gate = DEFAULT_GATE_TAINT,
): Change[] {
  const { record, unreadable } = readNodeRecord(node, owner);
  if (unreadable === "newer") return [];
  // A kubelet can forge the record.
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
  ];
}
