import { isUnder } from "./keys.ts";

export const EFFECTS = ["NoSchedule", "PreferNoSchedule", "NoExecute"] as const;
export type Effect = (typeof EFFECTS)[number];

export interface Taint {
  key: string;
  value?: string;
  effect: Effect;
  timeAdded?: string;
}

export const DEFAULT_GATE_TAINT = "startup-taint.cluster-autoscaler.kubernetes.io/eks-node-labeler";
export const UNINITIALIZED_TAINT = "node.cloudprovider.kubernetes.io/uninitialized";

/** Reads Kubernetes' spelling and the EKS API's (`NO_SCHEDULE`), in upper or lower case. */
export function parseEffect(text: string): Effect | undefined {
  const folded = text.replace(/[\s_]/g, "").toLowerCase();
  return EFFECTS.find((effect) => effect.toLowerCase() === folded);
}

/** A taint's identity: a node holds one taint per key and effect. */
export function taintId({ key, effect }: Pick<Taint, "key" | "effect">): string {
  return `${key}:${effect}`;
}

/** Writes a taint as kubectl and the kubelet do. */
export function formatTaint({ key, value, effect }: Taint): string {
  return value ? `${key}=${value}:${effect}` : `${key}:${effect}`;
}

/** Kubernetes and Karpenter own these taints. We never remove one, even if a forged record lists it. */
export function isSystemTaint(key: string): boolean {
  return isUnder(key, ["node.kubernetes.io", "node.cloudprovider.kubernetes.io", "karpenter.sh"]);
}
