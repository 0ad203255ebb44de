/** The parts that we read of a NodeClaim, which stands for one node of Karpenter or EKS Auto Mode. */
import { NODE_POOL_LABEL } from "./keys.ts";
import type { NodeView } from "./node.ts";

export const NODE_CLAIMS = { plural: "nodeclaims", path: "/apis/karpenter.sh/v1/nodeclaims" };

export interface KubeNodeClaim {
  metadata: { name: string; resourceVersion?: string };
  status?: { nodeName?: string; conditions?: { type: string; status: string }[] };
}

export function mayHaveNodeClaim({ labels }: NodeView): boolean {
  return Object.hasOwn(labels, NODE_POOL_LABEL);
}

/**
 * The name of the claim's node, if it has drifted. Karpenter means to replace such a node, but taints
 * it only once its pods fit elsewhere, which a pinned pod does not until its pin has moved.
 * https://karpenter.sh/docs/concepts/disruption/
 */
export function driftedNodeOf({ status }: KubeNodeClaim): string | undefined {
  const hasDrifted = status?.conditions?.some(
    (each) => each.type === "Drifted" && each.status === "True",
  );
  return hasDrifted ? status?.nodeName : undefined;
}
