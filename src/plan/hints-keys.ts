/** The labels and taints that the rules give to every node of a group or pool. */
import { compareText } from "../base/compare-text.ts";
import type { HintTarget } from "../model/hint-tags.ts";
import { resolveKeys } from "../model/outcome.ts";
import type { Policy } from "../model/policy.ts";
import { readNodeRecord } from "../model/record.ts";
import { taintValues } from "../model/changes.ts";
import { hintTargetOf } from "../rules/from-tags.ts";
import type { Surveyed } from "./fleet.ts";
import { planNode } from "./node.ts";

export interface KeyTally {
  target: HintTarget;
  /** A taint's is `KEY:EFFECT`. */
  key: string;
  /** What every node gets. Absent where they differ, or some get nothing. */
  value: string | undefined;
  /** Whether some node has the key only because we add it. */
  isOurs: boolean;
}

/**
 * The policy as it applies to a node that is still to be launched. It reads no hint tags, or a
 * hint that has gone stale would be taken for what the group should have.
 */
export function policyForNewNodes(policy: Policy): Policy {
  const prefixes = policy.fromTags.prefixes.filter((prefix) => !hintTargetOf(prefix));
  return { ...policy, ec2Tags: [], fromTags: { ...policy.fromTags, prefixes, evict: true } };
}

/** Gives the keys by `TARGET KEY`, in that order. No node's plan is kept, however many there are. */
export function tallyKeys(policy: Policy, members: readonly Surveyed[]): Map<string, KeyTally> {
  const tallies = new Map<string, KeyTally & { count: number }>();
  for (const { node, facts } of members) {
    const { proposals } = planNode(policy, node, facts, node.createdAt ?? 0);
    const { record } = readNodeRecord(node, policy.owner);
    for (const [target, current, recorded] of [
      ["label", node.labels, record.labels],
      ["taint", taintValues(node.taints), record.taints],
    ] as const) {
      const resolutions = resolveKeys(proposals.filter((each) => each.target === target));
      for (const [key, { winner }] of resolutions) {
        if (!winner) continue;
        const id = `${target} ${key}`;
        const tally = tallies.getOrInsertComputed(id, () => ({
          target,
          key,
          value: winner.value,
          isOurs: false,
          count: 0,
        }));
        tally.count++;
        tally.isOurs ||= recorded.includes(key) || current[key] !== winner.value;
        if (tally.value !== winner.value) tally.value = undefined;
      }
    }
  }
  for (const tally of tallies.values()) if (tally.count < members.length) tally.value = undefined;
  return new Map([...tallies].sort(([a], [b]) => compareText(a, b)));
}
