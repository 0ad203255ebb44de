/** What one pass of the controller would do: each node's plan, then the brake, then pins on the result. */
import type { Facts } from "../facts/facts.ts";
import { applyChanges, isBookkeeping, type Change } from "../model/changes.ts";
import type { NodeView } from "../model/node.ts";
import type { Proposal } from "../model/outcome.ts";
import type { Policy } from "../model/policy.ts";
import { brakeKeyId, brakeKeyOf } from "../model/safety.ts";
import { findHolds, isExposed, lacksFacts, type Hold } from "./brake.ts";
import { PlanCompactor, type CompactPlan, type ExplainedChange } from "./compact.ts";
import { applyBrake, disruptionsOf } from "./disruption.ts";
import { isConfigLost } from "./gate.ts";
import { planNode, type Plan } from "./node.ts";
import { applyPinBrake, type BrakedPinPlan } from "./pin-brake.ts";
import { labelsReadByPins } from "./pins-eligibility.ts";
import { pinChanges, planPin, type ClaimZones } from "./pins.ts";

export interface Surveyed {
  node: NodeView;
  facts: Facts;
}

/** `after` and `proposals` are each as large as a node, so they are worked out again on each use. */
export interface NodePlan extends Surveyed, CompactPlan {
  readonly after: NodeView;
  readonly proposals: Proposal[];
}

export interface NodePlans {
  nodes: NodePlan[];
  holds: Hold[];
  isConfigLost: boolean;
}

export interface FleetPlan extends NodePlans {
  pins: BrakedPinPlan[];
}

/** The brake counts over `fleet`, so it must hold every node, with the facts of those that are managed. */
export function planNodes(policy: Policy, fleet: readonly Surveyed[], now: number): NodePlans {
  const options = {
    isConfigLost: isConfigLost(
      policy,
      fleet.map(({ node }) => node),
    ),
  };
  const compactor = new PlanCompactor();
  const planOf = ({ node, facts }: Surveyed): Plan => planNode(policy, node, facts, now, options);
  const finish = (entry: Surveyed, plan: Plan, held?: ReadonlyMap<string, Hold>): NodePlan => {
    const { node, facts } = entry;
    const braked = applyBrake({ policy, node, now }, plan, (key) => !held?.has(brakeKeyId(key)));
    return {
      ...compactor.compact(braked),
      node,
      facts,
      get after() {
        return applyChanges(node, this.changes);
      },
      get proposals() {
        return planOf(entry).proposals;
      },
    };
  };

  // No whole plan is kept. A node that must wait for the brake's count is planned again after it.
  const counted = fleet.map((entry) => {
    const { node, facts } = entry;
    const plan = planOf(entry);
    const waiting = disruptionsOf({ policy, node, now }, plan);
    const isUnknown = lacksFacts(node, facts) && isExposed(policy, node, now);
    return {
      node,
      facts,
      waiting,
      isUnknown,
      done: waiting.length > 0 ? undefined : finish(entry, plan),
    };
  });
  const holds = findHolds(policy, counted, now);
  const nodes = counted.map((entry) => entry.done ?? finish(entry, planOf(entry), holds));
  const held = Map.groupBy(new Set(nodes.flatMap((plan) => plan.held)), (change) =>
    brakeKeyId(brakeKeyOf(change)),
  );
  return { nodes, holds: [...holds.values()].map((hold) => withCauses(hold, held)), ...options };
}

/** For a removal, the rule that gives no value says more than that no rule sets the key. */
function withCauses(hold: Hold, held: ReadonlyMap<string, readonly ExplainedChange[]>): Hold {
  const causes = held.get(brakeKeyId(hold))?.map(({ because, rule }) => because ?? rule);
  return { ...hold, rules: [...new Set(causes)] };
}

export function planFleet(
  policy: Policy,
  fleet: readonly Surveyed[],
  claims: ReadonlyMap<string, ClaimZones>,
  now: number,
  drifted?: ReadonlySet<string>,
): FleetPlan {
  const plans = planNodes(policy, fleet, now);
  const read = labelsReadByPins(policy);
  // A copy of every node with all of its new labels would take as much memory as the fleet.
  const bearsOnPins = ({ target, key }: Change): boolean => target !== "label" || read.has(key);
  const byName = new Map(
    (policy.pins.length > 0 ? plans.nodes : []).map((plan) => [
      plan.node.name,
      { plan, after: applyChanges(plan.node, plan.changes.filter(bearsOnPins)) },
    ]),
  );
  const pins = policy.pins.map((pin) => {
    const claim = pin.claim === undefined ? undefined : claims.get(pin.claim);
    const factsOf = ({ name }: NodeView): Facts | undefined => byName.get(name)?.plan.facts;
    const nodes = [...byName.values()].map(({ after }) => after);
    const input = { nodes, claim, now, factsOf, drifted };
    const wanted = planPin(policy, pin, input);
    const braked = applyPinBrake(policy, wanted, input);
    for (const move of braked.hold ? wanted.moves : braked.moves) {
      const target = byName.get(move.node.name) as { plan: NodePlan; after: NodeView };
      const changes = pinChanges(policy, pin, move);
      if (braked.hold) {
        target.plan.held = [...target.plan.held, ...changes.filter((each) => !isBookkeeping(each))];
        continue;
      }
      target.plan.changes = combine(target.plan.changes, changes);
      target.after = applyChanges(target.after, changes);
    }
    return braked;
  });
  return { ...plans, pins, holds: [...plans.holds, ...pins.flatMap(({ hold }) => hold ?? [])] };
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
