/** What autoscalers must be told: they cannot foresee a key that is added after a node boots. */
import { groupBy } from "../base/group-by.ts";
import { own, without, type StringMap } from "../base/maps.ts";
import { groupTagsOf } from "../facts/facts.ts";
import { splitTaintId, taintValues } from "../model/changes.ts";
import { kubeletMaySetLabel } from "../model/keys.ts";
import { isGated } from "../model/node-state.ts";
import type { Policy } from "../model/policy.ts";
import { readNodeRecord } from "../model/record.ts";
import { AUTOSCALER_TEMPLATE } from "../model/tag-lists.ts";
import type { NodePlan } from "./fleet.ts";

const NODE_POOL_LABEL = "karpenter.sh/nodepool";
const STARTUP_PREFIX = "startup-taint.cluster-autoscaler.kubernetes.io/";

export interface AutoscalerHints {
  /** Tags to add to each Auto Scaling group, so that it can scale up from zero. */
  groupTags: { group: string; tags: StringMap }[];
  clusterAutoscalerFlags: string[];
  nodePools: NodePoolHint[];
  warnings: string[];
}

export interface NodePoolHint {
  nodePool: string;
  labels: StringMap;
  /** Labels that differ between the pool's nodes, or that a kubelet may not register with. */
  undeclarableLabels: string[];
  taints: { key: string; value: string; effect: string }[];
  startupTaints: { key: string; effect: string }[];
}

export function autoscalerHints(policy: Policy, plans: readonly NodePlan[]): AutoscalerHints {
  const known = plans.filter(({ facts }) => facts.instance && !facts.gap);
  const groups = groupBy(known, ({ facts }) => facts.instance?.group);
  const pools = groupBy(known, ({ node }) => node.labels[NODE_POOL_LABEL]);
  const usesGate = policy.gate.configured || plans.some(({ node }) => isGated(policy, node));

  const perInstance = new Set([
    ...policy.labels
      .filter(({ reads }) => differsByInstance(reads.instance) || reads.spot)
      .map(({ key }) => key),
    ...policy.pins.map(({ key }) => key),
  ]);
  const ignored = new Set(perInstance);
  const groupTags = [...groups].map(([group, members]) => {
    const { labels, varyingLabels, taints } = ourKeys(policy, members);
    for (const key of varyingLabels) ignored.add(key);
    const wanted = [
      ...Object.entries(labels)
        .filter(([key]) => members.length > 1 || !perInstance.has(key))
        .map(([key, value]) => [`label/${key}`, value]),
      ...taints.map(({ key, value, effect }) => [`taint/${key}`, `${value}:${effect}`]),
    ].map(([name, value = ""]) => [AUTOSCALER_TEMPLATE + name, value] as const);
    const facts = members[0]?.facts ?? {};
    return {
      group,
      tags: Object.fromEntries(
        wanted.filter(
          ([key, value]) => (groupTagsOf(facts) ?? facts.instance?.tags)?.[key] !== value,
        ),
      ),
    };
  });

  const needsStartupFlag = usesGate && !policy.gate.taint.startsWith(STARTUP_PREFIX);
  const flags = [
    ...[...ignored].sort().map((key) => `--balancing-ignore-label=${key}`),
    ...(needsStartupFlag ? [`--startup-taint=${policy.gate.taint}`] : []),
  ];
  const startupTaints = usesGate ? [{ key: policy.gate.taint, effect: "NoSchedule" }] : [];
  const nodePools = [...pools].map(([nodePool, members]): NodePoolHint => {
    const { labels, varyingLabels, taints } = ourKeys(policy, members);
    const isRefused = (key: string): boolean => !kubeletMaySetLabel(key);
    return {
      nodePool,
      labels: without(labels, isRefused),
      undeclarableLabels: [...varyingLabels, ...Object.keys(labels).filter(isRefused)],
      taints,
      startupTaints,
    };
  });
  return {
    groupTags: groupTags.filter(({ tags }) => Object.keys(tags).length > 0),
    // A fleet that is all Karpenter's has no cluster-autoscaler to tell.
    clusterAutoscalerFlags: groups.size === 0 && pools.size > 0 ? [] : flags,
    nodePools,
    warnings: policy.pins.flatMap(({ key }) =>
      [...groups]
        .filter(([, members]) => members.some(({ after }) => Object.hasOwn(after.labels, key)))
        .map(
          ([group]) =>
            `cluster-autoscaler may expect new nodes of the group ${group} to carry the pin ${key}`,
        ),
    ),
  };
}

/** The labels and taints that only we give these nodes, split by whether all of them agree. */
function ourKeys(
  policy: Policy,
  members: readonly NodePlan[],
): Pick<NodePoolHint, "labels" | "taints"> & { varyingLabels: string[] } {
  const records = members.map(({ after }) => readNodeRecord(after, policy.owner).record);
  const shared = (keys: Iterable<string>, maps: readonly StringMap[]): [string, string][] =>
    [...keys].sort().flatMap((key) => {
      const value = own(maps[0] ?? {}, key);
      return value !== undefined && maps.every((map) => map[key] === value) ? [[key, value]] : [];
    });
  const labelKeys = new Set(records.flatMap(({ labels }) => labels));
  const labels = Object.fromEntries(
    shared(
      labelKeys,
      members.map(({ after }) => after.labels),
    ),
  );
  const taints = shared(
    new Set(records.flatMap((record) => record.taints)),
    members.map(({ after }) => taintValues(after.taints)),
  );
  return {
    labels,
    varyingLabels: [...labelKeys].filter((key) => !Object.hasOwn(labels, key)).sort(),
    taints: taints.map(([id, value]) => ({ ...splitTaintId(id), value })),
  };
}

/** Groups that should be balanced differ in these, so a label made from one would stop that. */
function differsByInstance(fields: ReadonlySet<string> | "all" | undefined): boolean {
  const varying =
    /^(InstanceId|SubnetId|Placement|Private|Public|NetworkInterfaces|BlockDeviceMappings|LaunchTime|SpotInstanceRequestId|Ipv6Address)/;
  return fields === "all" || [...(fields ?? [])].some((field) => varying.test(field));
}
