/** How one node stands with a pin: whether it holds it, may hold it, and could run its pod. */
import { own } from "../base/maps.ts";
import { isNodeOf, type Facts } from "../facts/facts.ts";
import {
  CAPACITY_TYPE_LABEL,
  kubeletMaySetLabel,
  PAUSED_LABEL,
  ZONE_LABELS,
} from "../model/keys.ts";
import { isRemovalMark, isStartupTaint } from "../model/known-taints.ts";
import { isGated, isManaged, isPaused, isUninitialized } from "../model/node-state.ts";
import type { NodeView } from "../model/node.ts";
import type { Pin } from "../model/pin.ts";
import { ruleMayWrite, type Policy } from "../model/policy.ts";
import { readNodeRecord, recordAnnotation } from "../model/record.ts";
import { matchesSelector } from "../model/selector.ts";
import { isSystemTaint, taintId, type Taint } from "../model/taints.ts";
import { isTagTaint, tagsCouldSet } from "../rules/from-tags.ts";
import type { ClaimZones } from "./claim-zones.ts";

export const NOT_READY = "it is not Ready";

export function hasLabel(pin: Pin, node: NodeView): boolean {
  return Object.hasOwn(node.labels, pin.key);
}

export function isRecorded(policy: Policy, pin: Pin, node: NodeView): boolean {
  // Searching the text first saves parsing the record of every node in the fleet.
  const text = own(node.annotations, recordAnnotation(policy.owner));
  if (!text?.includes(pin.key)) return false;
  return readNodeRecord(node, policy.owner).record.pins.includes(pin.key);
}

/**
 * Whether the node got the pin in spite of a taint, for want of a better node. The record says so
 * by listing the pin's key under `labels` as well as under `pins`.
 */
export function isProvisional(policy: Policy, pin: Pin, node: NodeView): boolean {
  return (
    isRecorded(policy, pin, node) &&
    readNodeRecord(node, policy.owner).record.labels.includes(pin.key)
  );
}

/** A pin whose key no kubelet can set guards a workload, so it also distrusts what tags and kubelets say. */
export function isProtected({ key }: Pick<Pin, "key">): boolean {
  return !kubeletMaySetLabel(key);
}

/** Why the node is outside the set of nodes that the pin is for, whatever its health. */
export function whyOutOfScope(policy: Policy, pin: Pin, node: NodeView): string | undefined {
  if (!matchesSelector(pin.selector, node.labels)) return "it does not match the pin's selector";
  if (!isManaged(policy, node)) return "it is outside node_selector";
  return node.instance === "fargate" ? "it is a Fargate node" : undefined;
}

/** Why `node` cannot hold the pin. Being NotReady is forgiven if it began after `forgivenAfter`. */
export function whyIneligible(
  policy: Policy,
  pin: Pin,
  node: NodeView,
  claim: ClaimZones | undefined,
  forgivenAfter: number,
): string | undefined {
  const outOfScope = whyOutOfScope(policy, pin, node);
  if (outOfScope) return outOfScope;
  if (isPaused(node)) return "it is paused";
  if (node.unschedulable) return "it is cordoned";
  if (node.deleting || node.taints.some(({ key }) => isRemovalMark(key)))
    return "it is being removed";
  if (isGated(policy, node)) return "it is gated";
  if (isUninitialized(node)) return "the cloud controller has not initialized it";
  if (claim && "zones" in claim && !isInZones(node, claim))
    return `it is not in the zone of ${pin.claim} (${claim.zones.join(", ")})`;
  if (perValueOf(pin, node) === undefined) return `it has no value for ${pin.per}`;
  // This comes last, so that it is given only where readiness is all that the node lacks.
  const isOverdue = node.notReadySince !== undefined && node.notReadySince <= forgivenAfter;
  return isOverdue ? NOT_READY : undefined;
}

export function isInZones(node: NodeView, claim: ClaimZones | undefined): boolean {
  return !claim || !("zones" in claim) || claim.zones.includes(zoneOf(node) ?? "");
}

/** The value that the node counts towards under `per`. Without `per`, all nodes share one. */
export function perValueOf(pin: Pin, node: NodeView): string | undefined {
  if (pin.per === undefined) return "";
  // A kubelet can edit its zone label, and each zone that it invented would get holders of its own.
  if (!verifiesZone(pin)) return labelOf(node, pin.per);
  return (typeof node.instance !== "string" && node.instance.zone) || undefined;
}

/** A kubelet also chooses its providerID, once. EC2 can contradict that, unless it is down. */
export function isZoneDisproved(pin: Pin, node: NodeView, facts: Facts | undefined): boolean {
  if (!verifiesZone(pin) || !facts) return false;
  const { instance, gap } = facts;
  if (!instance) return gap !== undefined && gap.reason !== "lookup-failed";
  return instance.zone !== perValueOf(pin, node) || !isNodeOf(instance, node.name);
}

/** A label's value, where the several keys for the zone stand for one another. */
export function labelOf(node: NodeView, key: string): string | undefined {
  return ZONE_LABELS.includes(key) ? zoneOf(node) : own(node.labels, key);
}

/**
 * The taints that keep a pod off the node unless it tolerates them. A protected pin overlooks those
 * that tags put there, or whoever can tag the other instances could choose its holder.
 */
export function blockingTaints(policy: Policy, pin: Pin, node: NodeView): readonly Taint[] {
  if (node.taints.length === 0) return node.taints;
  const blocking = node.taints.filter(({ effect }) => effect !== "PreferNoSchedule");
  if (blocking.length === 0 || !isProtected(pin) || !tagsGiveTaints(policy)) return blocking;
  const { taints: ours } = readNodeRecord(node, policy.owner).record;
  return blocking.filter(
    (taint) => !(ours.includes(taintId(taint)) && isTagTaint(policy, taintId(taint))),
  );
}

/** Whether the taint is part of what the node is for, as opposed to a state that it passes through. */
export function isLasting(policy: Policy, { key }: Taint): boolean {
  return !(
    key === policy.gate.taint ||
    isSystemTaint(key) ||
    isStartupTaint(key) ||
    isRemovalMark(key)
  );
}

/** Whether the pin's choice depends on a node's facts, or on labels and taints that rules make of them. */
export function readsFacts(policy: Policy, pin: Pin): boolean {
  const isWritten = (key: string): boolean =>
    key === CAPACITY_TYPE_LABEL ||
    policy.labels.some((rule) => ruleMayWrite(rule, key)) ||
    tagsCouldSet(policy, "label", key);
  return (
    verifiesZone(pin) ||
    policy.taints.length > 0 ||
    (tagsGiveTaints(policy) && !isProtected(pin)) ||
    labelsNamedBy(pin).some(isWritten)
  );
}

/** Every label that can bear on the choice of the policy's holders. */
export function labelsReadByPins({ pins, nodeSelector }: Policy): Set<string> {
  return new Set([
    ...pins.flatMap((pin) => [pin.key, ...labelsNamedBy(pin)]),
    ...nodeSelector.map(({ key }) => key),
    ...ZONE_LABELS,
    PAUSED_LABEL,
  ]);
}

function labelsNamedBy({ selector, spread, per }: Pin): string[] {
  return [...selector.map(({ key }) => key), spread, per].filter((key) => key !== undefined);
}

/** Whether the node's own plan can change how it stands with a pin. */
export function pinsNeedFacts(policy: Policy, node: NodeView): boolean {
  return policy.pins.some((pin) => isGated(policy, node) || readsFacts(policy, pin));
}

function tagsGiveTaints({ fromTags }: Policy): boolean {
  return fromTags.lists || fromTags.prefixes.some(({ target }) => target === "taint");
}

function verifiesZone(pin: Pin): boolean {
  return pin.per !== undefined && ZONE_LABELS.includes(pin.per) && isProtected(pin);
}

function zoneOf(node: NodeView): string | undefined {
  for (const key of ZONE_LABELS) if (node.labels[key]) return node.labels[key];
  return undefined;
}
