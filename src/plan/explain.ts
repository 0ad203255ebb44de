/** Describes one node's plan: the state that it leaves the node in, and each key. */
import { own } from "../base/maps.ts";
import { taintValues } from "../model/changes.ts";
import { isManaged, isPaused } from "../model/node-state.ts";
import { resolveKeys, type Proposal, type Target } from "../model/outcome.ts";
import type { Policy } from "../model/policy.ts";
import type { NodePlan } from "./fleet.ts";

export interface KeyStory {
  target: Target;
  key: string;
  /** What the rules ask for. Absent: nothing. */
  value?: string;
  /** What the node has now. EC2 tags differ by resource, so they have none. */
  current?: string;
  /** Whether the node keeps `current` although no rule asks for it. */
  stays?: boolean;
  /** Highest precedence first. */
  rules: { rule: string; says: string }[];
}

/** The controller's states. Only a write, or a dry run of one, can show `failing`. */
export type NodeState =
  "settled" | "pending" | "held" | "waiting" | "failing" | "paused" | "skipped" | "unmanaged";

export function stateOf(policy: Policy, { node, facts, changes, tags, held }: NodePlan): NodeState {
  if (isPaused(node)) return "paused";
  if (!isManaged(policy, node)) return "unmanaged";
  if (typeof node.instance === "string" || facts.gap?.reason === "instance-gone") return "skipped";
  if (facts.gap) return "waiting";
  if (held.length > 0) return "held";
  return changes.length > 0 || tags.some((plan) => plan.changes.length > 0) ? "pending" : "settled";
}

export function explainKeys({ node, proposals, changes, held }: NodePlan): KeyStory[] {
  const maps = {
    label: node.labels,
    annotation: node.annotations,
    taint: taintValues(node.taints),
    tag: {},
  };
  return [...Map.groupBy(proposals, ({ target, key }) => `${target} ${key}`).values()].map(
    (same) => {
      const [{ target, key }] = same as [Proposal];
      const winner = resolveKeys(same).get(key)?.winner;
      const applied = winner && same.findLast(({ outcome }) => outcome.kind === "value");
      const rules = same
        .toReversed()
        .map((proposal) => ({ rule: proposal.rule, says: says(proposal, proposal === applied) }));
      const current = own<string>(maps[target], key);
      const isChanged = [...changes, ...held].some(
        (change) => change.target === target && change.key === key,
      );
      const stays = !winner && current !== undefined && !isChanged;
      return { target, key, value: winner?.value, current, stays, rules };
    },
  );
}

function says({ outcome }: Proposal, isApplied: boolean): string {
  if (outcome.kind === "value")
    return isApplied
      ? "sets it"
      : `gives ${JSON.stringify(outcome.value)}, but a later rule decides`;
  return outcome.kind === "unset"
    ? `sets nothing: ${outcome.message}`
    : `skipped: ${outcome.message} [${outcome.reason}]`;
}
