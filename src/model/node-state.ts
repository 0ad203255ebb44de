/** Where a node stands: whether it is managed, gated, initialized and in service. */
import { hasHistory } from "./history.ts";
import { INSTANCE_TYPE_LABEL, PAUSED_LABEL, REGION_LABEL, ZONE_LABELS } from "./keys.ts";
import type { NodeView } from "./node.ts";
import type { Policy } from "./policy.ts";
import { matchesSelector } from "./selector.ts";
import { UNINITIALIZED_TAINT } from "./taints.ts";

const NEW_NODE_MS = 2 * 60_000;

/** The cloud controller adds these after registration. */
const CLOUD_LABELS = [
  ...ZONE_LABELS,
  REGION_LABEL,
  INSTANCE_TYPE_LABEL,
  "failure-domain.beta.kubernetes.io/region",
  "beta.kubernetes.io/instance-type",
  "topology.k8s.aws/zone-id",
];

export function isManaged(policy: Policy, node: NodeView): boolean {
  if (policy.nodeSelector.length === 0) return true;
  const toCome = labelsToCome(node);
  return (
    matchesSelector(policy.nodeSelector, node.labels) &&
    !policy.nodeSelector.some(({ key }) => toCome.has(key))
  );
}

export function isGated(policy: Policy, node: NodeView): boolean {
  return node.taints.some(({ key }) => key === policy.gate.taint);
}

/** An administrator has told the controller to leave this node alone. */
export function isPaused(node: NodeView): boolean {
  return (node.labels[PAUSED_LABEL] ?? "false").toLowerCase() !== "false";
}

export interface NodeMoment {
  policy: Policy;
  node: NodeView;
  now: number;
  /** The controller has seen the node in service. */
  wasInService?: boolean;
}

/** Whether the node is taken to run pods, which a change could disturb. Once it is, it stays so. */
export function isInService({ policy, node, now, wasInService }: NodeMoment): boolean {
  if (node.createdAt === undefined) return false;
  if (wasInService) return true;
  if (now - node.createdAt < NEW_NODE_MS) return false;
  return !isGated(policy, node) || hasHistory(node, policy.owner);
}

export function isUninitialized(node: NodeView): boolean {
  return node.taints.some(({ key }) => key === UNINITIALIZED_TAINT);
}

export function labelsToCome(node: NodeView): Set<string> {
  const isEarly = node.createdAt === undefined || isUninitialized(node);
  return new Set(isEarly ? CLOUD_LABELS.filter((key) => !Object.hasOwn(node.labels, key)) : []);
}
