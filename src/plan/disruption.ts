/** The brake's step for one node: which of its changes are disruptive, and the plan without those that are held. */
import { own, type StringMap } from "../base/maps.ts";
import type { Facts } from "../facts/facts.ts";
import { HISTORY_RULE, isBookkeeping, taintValues, type Change } from "../model/changes.ts";
import {
  historyChange,
  isRepeat,
  isUndo,
  readHistory,
  type HistoryEntry,
} from "../model/history.ts";
import { CAPACITY_TYPE_LABEL } from "../model/keys.ts";
import { isGated, isInService, isPaused } from "../model/node-state.ts";
import type { NodeView } from "../model/node.ts";
import type { Skip, Target } from "../model/outcome.ts";
import { ruleMayWrite, writesTag, type Policy, type Rule } from "../model/policy.ts";
import { historyAnnotation, readNodeRecord } from "../model/record.ts";
import { brakeKeyId, brakeKeyOf, isApproved, type BrakeKey } from "../model/safety.ts";
import type { Plan } from "./node.ts";
import { fitBookkeeping, withhold } from "./withhold.ts";

type AnyChange = Change<Target>;

/** A node's disruptive changes to one key. */
export interface Disruption extends BrakeKey {
  evicts: boolean;
  rule: string;
  /** It removes a key that no entry of the config names, as after a rule for many keys is dropped. */
  isUnnamed?: boolean;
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
  /** The config or the facts may be about to change, so nothing disruptive is done or undone yet. */
  mustWait?: boolean;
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
  const rule = entryFor(policy, change);
  if (!rule?.suffix || isApproved(policy.safety, exact, now)) return exact;
  return { target, key: `${brakeKeyOf({ target, key: rule.key }).key}*` };
}

function entryFor(
  policy: Policy,
  { target, key }: Pick<AnyChange, "target" | "key">,
): Rule | undefined {
  if (target === "tag") return policy.ec2Tags.findLast((rule) => writesTag(rule, key));
  const rules = { label: policy.labels, annotation: policy.annotations, taint: policy.taints };
  return rules[target].findLast((rule) => ruleMayWrite(rule, key));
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
  const marks = serviceMarks(input, plan);
  if (disruptions.length + undoing.length + marks.length === 0)
    return { ...fitBookkeeping(node, plan), held: [], disruptions };

  const heldKeys = disruptions.filter((disruption) => input.mustWait || !isReleased(disruption));
  const heldIds = new Set(heldKeys.map(brakeKeyId));
  // An undo can be half of a held change, as when a taint's effect is edited, and then it waits too.
  const isHeld = (change: AnyChange): boolean =>
    input.mustWait || heldIds.has(brakeKeyId(countedKeyOf(policy, change, now)));
  const held = [...disruptive, ...undoing].filter(isHeld);
  const entries = {
    disruptive: disruptive.filter((change) => !isHeld(change)),
    undoing: undoing.filter((change) => !isHeld(change)),
  };
  const rest = withhold(policy, node, plan, new Set(held));
  const hasEntries = entries.disruptive.length + entries.undoing.length > 0;
  const history = hasEntries ? [historyChange(node, policy.owner, entries, now)] : marks;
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
    disruptions.set(brakeKeyId(key), {
      ...key,
      evicts: evicts(change),
      rule: change.rule,
      isUnnamed: change.after === undefined && !entryFor(policy, change),
    });
  }
  return [...disruptions.values()];
}

/**
 * After a restart, a gated node looks like one that is joining. So a node in service is marked as
 * such if it has the gate now, or has a NoExecute tag that would apply if the gate came later.
 */
function serviceMarks(input: BrakeInput, { skips }: Plan): Change[] {
  const { policy, node, now } = input;
  const key = historyAnnotation(policy.owner);
  const before = own(node.annotations, key);
  if (before !== undefined) {
    // A history on a node that is still joining came from its kubelet.
    const isForged = isGated(policy, node) && !isInService(input) && !isPaused(node);
    return isForged ? [{ target: "annotation", key, before, rule: HISTORY_RULE }] : [];
  }
  const isAtRisk = skips.some(({ reason }) => reason === "would-evict" || reason === "gate-held");
  if (!isAtRisk || !isInService(input)) return [];
  return [historyChange(node, policy.owner, { disruptive: [], undoing: [] }, now)];
}
