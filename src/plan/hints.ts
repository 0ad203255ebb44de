/** What autoscalers must be told, since they cannot foresee a key that is added after a node boots. */
import { compareText } from "../base/compare-text.ts";
import { groupKnown, type StringMap } from "../base/maps.ts";
import { isUnder, NODE_POOL_LABEL } from "../model/keys.ts";
import { AUTOSCALER_STARTUP_DOMAINS } from "../model/known-taints.ts";
import { isGated, isManaged } from "../model/node-state.ts";
import type { NodeView } from "../model/node.ts";
import type { Policy } from "../model/policy.ts";
import type { Surveyed } from "./fleet.ts";
import { groupHint, type DescribedGroup, type GroupHint } from "./hints-groups.ts";
import { policyForNewNodes } from "./hints-keys.ts";
import { nodePoolHint, type NodePoolHint } from "./hints-node-pools.ts";
import { traitsOf } from "./hints-traits.ts";

export interface AutoscalerHints {
  /** The tags that each group needs and lacks, so that it can scale up from zero. */
  groupTags: { group: string; tags: StringMap }[];
  groups: Omit<GroupHint, "warnings">[];
  clusterAutoscalerFlags: string[];
  nodePools: NodePoolHint[];
  warnings: string[];
}

/** `after` is the node as a plan leaves it. A group that has no node must be among `described`. */
export function autoscalerHints(
  configured: Policy,
  fleet: readonly (Surveyed & { after?: NodeView })[],
  described: ReadonlyMap<string, DescribedGroup> = new Map(),
): AutoscalerHints {
  const policy = policyForNewNodes(configured);
  const known = fleet.filter(
    ({ node, facts }) => facts.instance && !facts.gap && isManaged(policy, node),
  );
  const byGroup = groupKnown(known, ({ facts }) => facts.instance?.group);
  const byPool = groupKnown(known, ({ node, facts }) =>
    facts.instance?.group === undefined ? node.labels[NODE_POOL_LABEL] : undefined,
  );
  const groups = [...new Set([...byGroup.keys(), ...described.keys()])]
    .sort(compareText)
    .map((name) => groupHint(policy, name, byGroup.get(name) ?? [], described.get(name)));

  const usesGate = policy.gate.configured || fleet.some(({ node }) => isGated(policy, node));
  const gate = usesGate ? ({ key: policy.gate.taint, effect: "NoSchedule" } as const) : undefined;
  const pinWarnings = policy.pins.flatMap(({ key }) =>
    [...byGroup]
      .filter(([, members]) => members.some(({ node, after = node }) => key in after.labels))
      .map(
        ([group]) =>
          `cluster-autoscaler may expect new nodes of the group ${group} to carry the pin ${key}`,
      ),
  );
  return {
    groupTags: groups
      .filter(({ canBeEmpty, lacking }) => canBeEmpty && Object.keys(lacking).length > 0)
      .map(({ group, lacking }) => ({ group, tags: lacking })),
    groups: groups.map(({ warnings: _, ...group }) => group),
    // A fleet that is all Karpenter's has no cluster-autoscaler to tell.
    clusterAutoscalerFlags: groups.length > 0 ? flagsFor(policy, groups, gate?.key) : [],
    nodePools: [...byPool]
      .sort(([a], [b]) => compareText(a, b))
      .map(([name, members]) => nodePoolHint(policy, name, members, gate)),
    warnings: [...groups.flatMap(({ warnings }) => warnings), ...pinWarnings],
  };
}

function flagsFor(
  policy: Policy,
  groups: readonly GroupHint[],
  gate: string | undefined,
): string[] {
  // cluster-autoscaler balances only groups whose nodes have equal labels, and the groups that
  // people want balanced differ in zone.
  const differsByPlace = (key: string): boolean =>
    [...traitsOf(policy, "label", key)].some((trait) =>
      ["instance", "zone", "subnet"].includes(trait),
    );
  const unequal = new Set([
    ...policy.labels.flatMap(({ key, suffix }) => (!suffix && differsByPlace(key) ? [key] : [])),
    ...policy.pins.map(({ key }) => key),
    ...groups
      .flatMap(({ leftOut }) => leftOut)
      .flatMap(({ target, key, why }) => (target === "label" && why === "varies" ? [key] : [])),
  ]);
  return [
    ...[...unequal].sort().map((key) => `--balancing-ignore-label=${key}`),
    ...(gate && !isUnder(gate, AUTOSCALER_STARTUP_DOMAINS) ? [`--startup-taint=${gate}`] : []),
  ];
}
