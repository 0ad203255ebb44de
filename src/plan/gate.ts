/** Whether the startup gate opens, and if not, why. */
import { own } from "../base/maps.ts";
import type { Change, Precondition } from "../model/changes.ts";
import { CAPACITY_TYPE_LABEL } from "../model/keys.ts";
import { isGated, isUninitialized, labelsToCome } from "../model/node-state.ts";
import type { NodeView } from "../model/node.ts";
import type { Proposal, Skip } from "../model/outcome.ts";
import type { Policy } from "../model/policy.ts";
import type { Reason } from "../model/reasons.ts";
import { isRecordKey, parseNodeRecord } from "../model/record.ts";
import { taintId } from "../model/taints.ts";
import type { PlanInput } from "../rules/proposals.ts";

export const LOST_CONFIG =
  "the config is empty, although nodes have keys that an earlier config set";

/** A taint that is skipped for one of these is not meant to be on this node, so the gate does not wait for it. */
const UNWANTED_TAINT: readonly Reason[] = ["would-evict", "startup-taint", "ignored-hint"];

export interface GateDecision {
  changes: Change[];
  skips: Skip[];
  /** When `open_after` will open a gate that stays for now. */
  opensAt?: number;
}

/** `skips` are those of the node's labels, annotations and taints: pins and EC2 tags never count. */
export function decideGate(input: PlanInput, skips: readonly Skip[]): GateDecision {
  const { policy, node, now } = input;
  if (!isGated(policy, node)) return { changes: [], skips: [] };

  const { taint, openAfterMs } = policy.gate;
  const hasDeadline = openAfterMs !== undefined && node.createdAt !== undefined && !policy.hasTypos;
  const opensAt = hasDeadline ? (node.createdAt ?? 0) + openAfterMs : undefined;
  const message = whyHeld(input, skips);
  if (message && (opensAt === undefined || now < opensAt)) {
    return {
      changes: [],
      skips: [{ target: "taint", key: taint, rule: "gate", reason: "gate-held", message }],
      opensAt,
    };
  }
  const rule = message ? "gate.open_after" : "gate";
  const changes = node.taints
    .filter(({ key }) => key === taint)
    .map((gate): Change => ({
      target: "taint",
      key: taintId(gate),
      before: gate.value ?? "",
      rule,
    }));
  return { changes, skips: [] };
}

/** Whether an empty config is an accident, as after `helm upgrade` without the file, and not a first install. */
export function isConfigLost(policy: Policy, nodes: readonly NodeView[]): boolean {
  return (
    policy.isEmpty &&
    // A lost config has lost its `owner` too, so the records of every owner count.
    nodes.some(({ annotations }) =>
      Object.entries(annotations).some(([key, text]) => isRecordKey(key) && listsRuleKeys(text)),
    )
  );
}

function listsRuleKeys(text: string): boolean {
  const record = parseNodeRecord(text);
  if (typeof record === "string") return false;
  const { labels, annotations, taints, pins } = record;
  return [...labels, ...annotations, ...taints, ...pins].some((key) => key !== CAPACITY_TYPE_LABEL);
}

/** Nothing lifts the gate of a node outside `node_selector`, so someone has to be told. */
export function strandedGate(policy: Policy, node: NodeView): Skip[] {
  const toCome = labelsToCome(node);
  if (!isGated(policy, node) || policy.nodeSelector.some(({ key }) => toCome.has(key))) return [];
  const message = "the node is outside node_selector, so this install will never lift its gate";
  return [
    { target: "taint", key: policy.gate.taint, rule: "gate", reason: "gate-unmanaged", message },
  ];
}

/** The gate must not open if another writer removes one of these between our read and our write. */
export function keysInPlace(node: NodeView, proposals: readonly Proposal[]): Precondition[] {
  return proposals.flatMap(({ target, key, outcome }) => {
    if (outcome.kind !== "value" || (target !== "label" && target !== "annotation")) return [];
    const before = own(target === "label" ? node.labels : node.annotations, key);
    return before === outcome.value ? [{ target, key, before }] : [];
  });
}

function whyHeld(input: PlanInput, skips: readonly Skip[]): string | undefined {
  const { policy, node, facts } = input;
  if (input.isConfigLost) return LOST_CONFIG;
  if (policy.hasTypos) return "the config has warnings";
  if (typeof node.instance === "string") return "the node has no EC2 instance to read";
  if (!facts.instance || facts.gap) return "the instance's facts are unknown";
  if (isUninitialized(node)) return "the cloud controller has not initialized the node";
  const missing = skips.find(
    ({ target, reason }) =>
      (target === "taint" && !UNWANTED_TAINT.includes(reason)) ||
      reason === "left-to-controller" ||
      (reason === "label-pending" && node.createdAt === undefined),
  );
  if (missing?.key === "*") return "the tags that could ask for taints cannot be read";
  return missing && `the ${missing.target} ${missing.key} is not in place`;
}
