/** What one pass of the controller would do: each node's plan, and then pins on the result. */
import type { Facts } from "../facts/facts.ts";
import { applyChanges, RECORD_RULE, type Change } from "../model/changes.ts";
import type { NodeView } from "../model/node.ts";
import type { Policy } from "../model/policy.ts";
import { planNode, type Plan } from "./node.ts";
import { pinChanges, planPin, readsWrittenLabel, type ClaimZones, type PinPlan } from "./pins.ts";

export interface Surveyed {
  node: NodeView;
  facts: Facts;
}

export interface NodePlan extends Surveyed, Plan {
  after: NodeView;
}

export interface FleetPlan {
  nodes: NodePlan[];
  pins: PinPlan[];
}

export function planFleet(
  policy: Policy,
  fleet: readonly Surveyed[],
  claims: ReadonlyMap<string, ClaimZones>,
  now: number,
): FleetPlan {
  const nodes = fleet.map(({ node, facts }): NodePlan => {
    const plan = planNode(policy, node, facts, now);
    return { ...plan, node, facts, after: applyChanges(node, plan.changes) };
  });
  const byName = new Map(nodes.map((plan) => [plan.node.name, plan]));
  const pins = policy.pins.map((pin) => {
    const claim = pin.claim === undefined ? undefined : claims.get(pin.claim);
    const isUnknown = ({ name }: NodeView): boolean =>
      readsWrittenLabel(policy, pin) && byName.get(name)?.facts.gap !== undefined;
    const plan = planPin(policy, pin, {
      nodes: nodes.map(({ after }) => after),
      claim,
      now,
      isUnknown,
    });
    for (const move of plan.moves) {
      const target = byName.get(move.node.name) as NodePlan;
      const changes = pinChanges(policy, pin, move);
      target.changes = combine(target.changes, changes);
      target.after = applyChanges(target.after, changes);
    }
    return plan;
  });
  return { nodes, pins };
}

/** Two writes both change the record, which is shown once, from its first value to its last. */
function combine(first: readonly Change[], second: readonly Change[]): Change[] {
  const all = [...first, ...second];
  const records = all.filter(({ rule }) => rule === RECORD_RULE);
  const net = records.slice(0, 1).map((change) => ({ ...change, after: records.at(-1)?.after }));
  return [
    ...all.filter(({ rule }) => rule !== RECORD_RULE),
    ...net.filter(({ before, after }) => before !== after),
  ];
}
