/** Taints that other controllers put on a node, or take off it, as part of its life cycle. */
import { createHash } from "node:crypto";
import { isUnder } from "./keys.ts";
import { UNINITIALIZED_TAINT } from "./taints.ts";

const REMOVAL_MARKS = new Set([
  "ToBeDeletedByClusterAutoscaler",
  "karpenter.sh/disrupted",
  "karpenter.sh/disruption",
  "node.kubernetes.io/unschedulable",
  "node.kubernetes.io/out-of-service",
  "node.cloudprovider.kubernetes.io/shutdown",
]);

/** cluster-autoscaler puts this on a node that it has found unneeded and may remove soon. */
export const DELETION_CANDIDATE_TAINT = "DeletionCandidateOfClusterAutoscaler";

/** https://github.com/kubernetes/autoscaler/blob/master/cluster-autoscaler/utils/taints/taints.go */
export const AUTOSCALER_STARTUP_DOMAINS = [
  "startup-taint.cluster-autoscaler.kubernetes.io",
  "ignore-taint.cluster-autoscaler.kubernetes.io",
];
// https://github.com/kubernetes-sigs/karpenter/blob/main/pkg/scheduling/taints.go
const STARTUP_DOMAINS = [...AUTOSCALER_STARTUP_DOMAINS, "readiness.k8s.io"];
const STARTUP_TAINTS = new Set([
  UNINITIALIZED_TAINT,
  "node.kubernetes.io/not-ready",
  "karpenter.sh/unregistered",
  "cni.istio.io/not-ready",
]);

export const STARTUP_NOTE_PREFIX = "eks-node-labeler/startup-taint.";

/** Whether a taint with this key says that the node is on its way out of the cluster. */
export function isRemovalMark(key: string): boolean {
  return REMOVAL_MARKS.has(key) || key.startsWith("aws-node-termination-handler/");
}

/** Whether some other controller removes a taint with this key once the node is ready. */
export function isStartupTaint(key: string): boolean {
  // Cilium and AWS's CSI drivers all use this name, each under its own domain.
  return (
    key.endsWith("/agent-not-ready") || STARTUP_TAINTS.has(key) || isUnder(key, STARTUP_DOMAINS)
  );
}

/**
 * The annotation which notes that the taint `KEY:EFFECT` turned out to be a startup taint on this
 * node. The taint is identified in the annotation's key, because the ownership record lists keys
 * and a kubelet cannot edit the record. An annotation's value has no such protection.
 */
export function startupNoteKey(id: string): string {
  return STARTUP_NOTE_PREFIX + createHash("sha256").update(id).digest("hex").slice(0, 16);
}
