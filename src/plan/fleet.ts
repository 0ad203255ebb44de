/** What one pass of the controller would do: each node's plan, then the brake, then pins on the result. */
import type { Facts } from "../facts/facts.ts";
import { applyChanges, isBookkeeping, type Change } from "../model/changes.ts";
import type { NodeView } from "../model/node.ts";
import type { Policy } from "../model/policy.ts";
import { brakeKeyId } from "../model/safety.ts";
import { findHolds, isExposed, lacksFacts, type Hold } from "./brake.ts";
import { applyBrake, disruptionsOf, type BrakedPlan } from "./disruption.ts";
import { isConfigLost } from "./gate.ts";
import { planNode } from "./node.ts";
import { applyPinBrake, type BrakedPinPlan } from "./pin-brake.ts";
import { pinChanges, planPin, readsWrittenLabel, type ClaimZones } from "./pins.ts";

export interface Surveyed {
  node: NodeView;
  facts: Facts;
}

export interface NodePlan extends Surveyed, BrakedPlan {
  after: NodeView;
}

export interface FleetPlan {
  nodes: NodePlan[];
  pins: BrakedPinPlan[];
  holds: Hold[];
}

/** The brake counts over `fleet`, so it must hold every node, with the facts of those that are managed. */
export function planFleet(
  policy: Policy,
  fleet: readonly Surveyed[],
  claims: ReadonlyMap<string, ClaimZones>,
  now: number,
): FleetPlan {
  const options = {
    isConfigLost: isConfigLost(
      policy,
      fleet.map(({ node }) => node),
    ),
  };
  const wanted = fleet.map(({ node, facts }) => {
    const plan = planNode(policy, node, facts, now, options);
    const waiting = disruptionsOf({ policy, node, now }, plan);
    return {
      node,
      facts,
      plan,
      waiting,
      isUnknown: lacksFacts(node, facts) && isExposed(policy, node, now),
    };
  });
  const holds = findHolds(policy, wanted, now);
  const nodes = wanted.map(({ node, facts, plan }): NodePlan => {
    const braked = applyBrake({ policy, node, now }, plan, (key) => !holds.has(brakeKeyId(key)));
    return { ...braked, node, facts, after: applyChanges(node, braked.changes) };
  });

  const byName = new Map(nodes.map((plan) => [plan.node.name, plan]));
  const pins = policy.pins.map((pin) => {
    const claim = pin.claim === undefined ? undefined : claims.get(pin.claim);
    const isUnknown = ({ name }: NodeView): boolean =>
      readsWrittenLabel(policy, pin) && byName.get(name)?.facts.gap !== undefined;
    const input = { nodes: nodes.map(({ after }) => after), claim, now, isUnknown };
    const plan = applyPinBrake(policy, planPin(policy, pin, input), input);
    for (const move of plan.moves) {
      const target = byName.get(move.node.name) as NodePlan;
      const changes = pinChanges(policy, pin, move);
      target.changes = combine(target.changes, changes);
      target.after = applyChanges(target.after, changes);
    }
    return plan;
  });
  return { nodes, pins, holds: [...holds.values(), ...pins.flatMap(({ hold }) => hold ?? [])] };
}

/** Two writes can both change a record. It is shown once, from its first value to its last. */
function combine(first: readonly Change[], second: readonly Change[]): Change[] {
  const all = [...first, ...second];
  const records = new Map<string, Change>();
  for (const change of all.filter(isBookkeeping))
    records.set(change.key, { ...(records.get(change.key) ?? change), after: change.after });
  return [
    ...all.filter((change) => !isBookkeeping(change)),
    ...[...records.values()].filter(({ before, after }) => before !== after),
  ];
}
