/** What one NodePool of Karpenter or EKS Auto Mode must declare. */
import type { StringMap } from "../base/maps.ts";
import { splitTaintId } from "../model/changes.ts";
import { isUnder } from "../model/keys.ts";
import type { Policy } from "../model/policy.ts";
import type { Taint } from "../model/taints.ts";
import type { Surveyed } from "./fleet.ts";
import { tallyKeys } from "./hints-keys.ts";
import { traitsOf } from "./hints-traits.ts";

// https://docs.aws.amazon.com/eks/latest/userguide/create-node-pool.html
const BUILT_IN_POOLS = ["system", "general-purpose"];

export interface NodePoolHint {
  nodePool: string;
  isAutoMode: boolean;
  /** One of Auto Mode's own pools, which cannot be edited. All of its keys are undeclarable. */
  isBuiltIn: boolean;
  /**
   * Whether there is anything to declare. Karpenter hashes the pool's template, so any edit to it
   * replaces every node: https://karpenter.sh/docs/concepts/disruption/#drift
   */
  replacesNodes: boolean;
  labels: StringMap;
  /** Labels under `kubernetes.io` or `k8s.io`, which a NodePool refuses before Karpenter 1.9. */
  labelsFromKarpenter19: StringMap;
  taints: Required<Omit<Taint, "timeAdded">>[];
  startupTaints: Taint[];
  /** Labels that can differ between the pool's nodes, or that the pool would refuse. */
  undeclarableLabels: string[];
  /** `KEY:EFFECT` */
  undeclarableTaints: string[];
}

export function nodePoolHint(
  policy: Policy,
  nodePool: string,
  members: readonly Surveyed[],
  gate: Taint | undefined,
): NodePoolHint {
  const isAutoMode = members.some(
    ({ node }) => node.labels["eks.amazonaws.com/compute-type"] === "auto",
  );
  const isBuiltIn = isAutoMode && BUILT_IN_POOLS.includes(nodePool);
  const labels: [string, string][] = [];
  const recentLabels: [string, string][] = [];
  const taints: NodePoolHint["taints"] = [];
  const undeclarable = { label: [] as string[], taint: [] as string[] };

  for (const { target, key, value, isOurs } of tallyKeys(policy, members).values()) {
    // A key that every node came with is declared already.
    if (!isOurs) continue;
    // A pool may launch any type, zone or capacity tomorrow, whatever it runs today.
    const isPoolWide = [...traitsOf(policy, target, key)].every((trait) => trait === "launch");
    const isRefused = isBuiltIn || (target === "label" && poolRefuses(key, isAutoMode));
    if (value === undefined || !isPoolWide || isRefused) undeclarable[target].push(key);
    else if (target === "label") (needsKarpenter19(key) ? recentLabels : labels).push([key, value]);
    else {
      const { key: name, effect } = splitTaintId(key);
      taints.push({ key: name, value, effect });
    }
  }
  const startupTaints = gate && !isBuiltIn ? [gate] : [];
  return {
    nodePool,
    isAutoMode,
    isBuiltIn,
    replacesNodes: [labels, recentLabels, taints, startupTaints].some(({ length }) => length > 0),
    labels: Object.fromEntries(labels),
    labelsFromKarpenter19: Object.fromEntries(recentLabels),
    taints,
    startupTaints,
    undeclarableLabels: undeclarable.label,
    undeclarableTaints: undeclarable.taint,
  };
}

/** https://github.com/aws/karpenter-provider-aws/blob/main/pkg/apis/crds/karpenter.sh_nodepools.yaml */
function poolRefuses(key: string, isAutoMode: boolean): boolean {
  if (key === "kubernetes.io/hostname" || isUnder(key, ["karpenter.sh", "karpenter.k8s.aws"]))
    return true;
  // Auto Mode does not say which release of Karpenter it runs.
  return isAutoMode && (isUnder(key, ["eks.amazonaws.com"]) || needsKarpenter19(key));
}

function needsKarpenter19(key: string): boolean {
  return (
    isUnder(key, ["kubernetes.io", "k8s.io"]) &&
    !isUnder(key, ["node.kubernetes.io", "node-restriction.kubernetes.io", "kops.k8s.io"])
  );
}
