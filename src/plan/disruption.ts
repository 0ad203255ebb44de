/** The brake's step for one node: which of its changes are disruptive, and the plan without those that are held. */
import { own, type StringMap } from "../base/maps.ts";
import type { Facts } from "../facts/facts.ts";
import { isBookkeeping, taintValues, type Change } from "../model/changes.ts";
import {
  hasHistory,
  historyChange,
  isRepeat,
  isUndo,
  readHistory,
  type HistoryEntry,
} from "../model/history.ts";
import { CAPACITY_TYPE_LABEL } from "../model/keys.ts";
import { isGated, isInService } from "../model/node-state.ts";
import type { NodeView } from "../model/node.ts";
import type { Skip, Target } from "../model/outcome.ts";
import { ruleMayWrite, type Policy } from "../model/policy.ts";
import { readNodeRecord } from "../model/record.ts";
import { brakeKeyId, brakeKeyOf, isApproved, type BrakeKey } from "../model/safety.ts";
import type { Plan } from "./node.ts";
import { fitBookkeeping, withhold } from "./withhold.ts";

type AnyChange = Change<Target>;

/** A node's disruptive changes to one key. */
export interface Disruption extends BrakeKey {
  evicts: boolean;
  rule: string;
}

/** A node and its facts when the controller last had nothing left to change. */
export interface Baseline {
  node?: NodeView;
  facts?: Facts;
}

export interface BrakeInput {
  policy: Policy;
  node: NodeView;
  now: number;
  wasInService?: boolean;
  /** Going back to a value of the baseline repairs drift. A command has no baseline. */
  baseline?: Baseline;
}

export interface BrakedPlan extends Plan {
  /** The changes that the brake took out of `changes` and `tags`. */
  held: AnyChange[];
  /** Every key with a disruptive change, whether it is held or goes ahead. */
  disruptions: Disruption[];
}

/** Whether the change, or the entry of a history, sets a NoExecute taint. */
export function evicts({
  target,
  key,
  after,
}: Pick<AnyChange, "target" | "key" | "after">): boolean {
  return target === "taint" && after !== undefined && key.endsWith(":NoExecute");
}

/**
 * The key that a change is counted under. A wrong `name_suffix` moves many keys that have a few nodes
 * each, so one rule's keys count together, as the prefix that would approve them.
 */
export function countedKeyOf(
  policy: Policy,
  change: Pick<AnyChange, "target" | "key">,
  now: number,
): BrakeKey {
  const { target } = change;
  const exact = brakeKeyOf(change);
  const rules = {
    label: policy.labels,
    annotation: policy.annotations,
    taint: policy.taints,
    tag: [],
  };
  const rule = rules[target].findLast((each) => ruleMayWrite(each, change.key));
  if (!rule?.suffix || isApproved(policy.safety, exact, now)) return exact;
  return { target, key: `${brakeKeyOf({ target, key: rule.key }).key}*` };
}

/** The keys that `plan` would disturb on this node. */
export function disruptionsOf(input: BrakeInput, plan: Plan): Disruption[] {
  return byKey(input, classify(input, plan).disruptive);
}

/** Takes the disruptive changes that are not released out of `plan`, and adds the rest to the history. */
export function applyBrake(
  input: BrakeInput,
  plan: Plan,
  isReleased: (disruption: Disruption) => boolean,
): BrakedPlan {
  const { policy, node, now } = input;
  const { disruptive, undoing } = classify(input, plan);
  const disruptions = byKey(input, disruptive);
  const mustMark = needsServiceMark(input, plan);
  if (disruptions.length + undoing.length === 0 && !mustMark)
    return { ...fitBookkeeping(node, plan), held: [], disruptions };

  const heldKeys = disruptions.filter((disruption) => !isReleased(disruption));
  const heldIds = new Set(heldKeys.map(brakeKeyId));
  const held = disruptive.filter((change) =>
    heldIds.has(brakeKeyId(countedKeyOf(policy, change, now))),
  );
  const released = disruptive.filter((change) => !held.includes(change));
  const rest = withhold(policy, node, plan, new Set(held));
  const history =
    released.length + undoing.length > 0 || mustMark
      ? [historyChange(node, policy.owner, { disruptive: released, undoing }, now)]
      : [];
  const changes = [...rest.changes, ...history];
  const skips = [...rest.skips, ...heldKeys.map(heldSkip)];
  return { ...fitBookkeeping(node, { ...rest, changes, skips }), held, disruptions };
}

export function heldSkip({ target, key, rule }: Omit<Disruption, "evicts">): Skip {
  const message = "the brake holds this change, because it would disturb too many running nodes";
  return { target, key, rule, reason: "over-budget", message };
}

function classify(input: BrakeInput, plan: Plan): Record<"disruptive" | "undoing", AnyChange[]> {
  const found = { disruptive: [] as AnyChange[], undoing: [] as AnyChange[] };
  if (plan.changes.length + plan.tags.length === 0 || !isInService(input)) return found;
  const history = readHistory(input.node, input.policy.owner, input.now);
  const sort = (change: AnyChange, resourceId?: string): void => {
    if (isBookkeeping(change)) return;
    if (isUndo(history, change)) found.undoing.push(change);
    else if (
      isDisruptive(input.policy, plan, change) &&
      !isRepair(input, history, change, resourceId)
    )
      found.disruptive.push(change);
  };
  for (const change of plan.changes) sort(change);
  for (const { id, changes } of plan.tags) for (const change of changes) sort(change, id);
  return found;
}

function isDisruptive(policy: Policy, plan: Plan, change: AnyChange): boolean {
  const { target, key, before } = change;
  if (target !== "taint") return before !== undefined && !isBuiltInCapacityType(plan, change);
  if (brakeKeyOf(change).key === policy.gate.taint) return false;
  return before !== undefined || !key.endsWith(":PreferNoSchedule");
}

function isBuiltInCapacityType({ proposals }: Plan, { target, key }: AnyChange): boolean {
  if (target !== "label" || key !== CAPACITY_TYPE_LABEL) return false;
  const winner = proposals.findLast(
    (each) => each.target === target && each.key === key && each.outcome.kind === "value",
  );
  return winner?.source?.isBuiltIn === true;
}

function isRepair(
  { policy, node, baseline }: BrakeInput,
  history: readonly HistoryEntry[],
  change: AnyChange,
  resourceId: string | undefined,
): boolean {
  const { target, key, before, after } = change;
  if (isRepeat(history, change)) return true;
  if (after === undefined) return false;
  // The record still lists a taint of ours that someone else has removed.
  if (before === undefined && readNodeRecord(node, policy.owner).record.taints.includes(key))
    return true;
  return baseline !== undefined && own(valuesIn(baseline, target, resourceId), key) === after;
}

function valuesIn({ node, facts }: Baseline, target: Target, resourceId?: string): StringMap {
  if (target === "tag") {
    const resources = [facts?.instance, ...Object.values(facts?.attached ?? {}).flat()];
    return resources.find((resource) => resource?.id === resourceId)?.tags ?? {};
  }
  if (!node) return {};
  if (target === "taint") return taintValues(node.taints);
  return target === "label" ? node.labels : node.annotations;
}

function byKey({ policy, now }: BrakeInput, changes: readonly AnyChange[]): Disruption[] {
  const disruptions = new Map<string, Disruption>();
  for (const change of changes) {
    const key = countedKeyOf(policy, change, now);
    if (disruptions.get(brakeKeyId(key))?.evicts) continue;
    disruptions.set(brakeKeyId(key), { ...key, evicts: evicts(change), rule: change.rule });
  }
  return [...disruptions.values()];
}

/**
 * After a restart, a gated node looks like one that is joining. So a node in service is marked as
 * such if it has the gate now, or has a NoExecute tag that would apply if the gate came later.
 */
function needsServiceMark(input: BrakeInput, { skips }: Plan): boolean {
  const { policy, node } = input;
  const isAtRisk = skips.some(
    ({ reason }) => reason === "would-evict" || (reason === "gate-held" && isGated(policy, node)),
  );
  return isAtRisk && !hasHistory(node, policy.owner) && isInService(input);
}
