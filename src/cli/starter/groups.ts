/** Describes the cluster's node groups as `node_groups` entries that `verify` passes. */
import { compareText } from "../../base/compare-text.ts";
import { groupBy } from "../../base/group-by.ts";
import { own, type StringMap } from "../../base/maps.ts";
import { builtInType } from "../../facts/instance-types/table.ts";
import { INSTANCE_TYPE_LABEL, NODE_GROUP_LABEL } from "../../model/keys.ts";
import type { KubeNode } from "../../model/node.ts";
import { DEFAULT_GATE_TAINT } from "../../model/taints.ts";
import { RESERVABLE, withheld, type Reservable } from "../../node-groups/allocatable.ts";
import { defaultHardEviction, OS_NAMES, type Os } from "../../node-groups/defaults.ts";
import { formatQuantity, MI, parseQuantity } from "../../node-groups/quantity.ts";
import { nodeGroupSchema } from "../../node-groups/schema.ts";
import { reportOn } from "../../node-groups/verify/report.ts";
import { count } from "../output/terminal.ts";

/** The labels that name a node's group. eksctl puts its own on managed groups too. */
const KINDS: StringMap = {
  [NODE_GROUP_LABEL]: "managed",
  "karpenter.sh/nodepool": "karpenter",
  "alpha.eksctl.io/nodegroup-name": "self_managed",
};
const MAX_GROUPS = 200;

export interface GroupSuggestion {
  comment: string;
  /** Absent where the config cannot describe the group. */
  entry?: object;
}

export function groupOf(labels: StringMap): { label: string; name: string } | undefined {
  const label = Object.keys(KINDS).find((key) => own(labels, key));
  return label === undefined ? undefined : { label, name: labels[label] ?? "" };
}

export function suggestGroups(nodes: readonly KubeNode[]): GroupSuggestion[] {
  const groups = [
    ...groupBy(nodes, ({ metadata }) => {
      const group = groupOf(metadata.labels ?? {});
      return group && `${group.name} ${group.label}`;
    }),
  ].sort(([a], [b]) => compareText(a, b));
  const taken = new Set<string>();
  return groups.slice(0, MAX_GROUPS).map(([id, members]) => {
    const [name = "", label = ""] = id.split(" ");
    // A NodePool may have the name of a managed group, and the config's names must differ.
    const unique = taken.has(name) ? `${name}-${KINDS[label]}` : name;
    taken.add(unique);
    const selector = label === NODE_GROUP_LABEL && unique === name ? undefined : `${label}=${name}`;
    return suggestGroup({ name: unique, kind: KINDS[label], selector }, members);
  });
}

function suggestGroup(
  identity: { name: string; kind?: string; selector?: string },
  nodes: readonly KubeNode[],
): GroupSuggestion {
  const size = count(nodes.length, "node");
  const os = shared(nodes, ({ status }) => osOf(status?.nodeInfo?.osImage ?? ""));
  const isAutoMode = nodes.some(
    ({ metadata }) => metadata.labels?.["eks.amazonaws.com/compute-type"] === "auto",
  );
  if (!os || isAutoMode) {
    const why = isAutoMode
      ? "EKS Auto Mode takes no user data"
      : "they do not all run one supported OS";
    return { comment: `${identity.name} has ${size}, and is left out because ${why}.` };
  }
  const names = [
    ...new Set(nodes.flatMap(({ metadata }) => metadata.labels?.[INSTANCE_TYPE_LABEL] ?? [])),
  ].sort();
  const types = new Map(
    names.flatMap((name) => builtInType(name) ?? []).map((type) => [type.name, type]),
  );
  const base = { ...identity, os, instance_types: names };
  if (!nodeGroupSchema.safeParse(base).success)
    return {
      comment: `${identity.name} has ${size}, and is left out because its labels are not valid here.`,
    };
  const passes = (entry: object): boolean => {
    const group = nodeGroupSchema.safeParse(entry).data;
    return group !== undefined && reportOn(group, nodes, types, DEFAULT_GATE_TAINT).status === "ok";
  };

  const pods = shared(nodes, ({ status }) =>
    parseQuantity("pods", status?.allocatable?.pods ?? ""),
  );
  if (passes(base)) {
    const limit = pods === undefined ? "" : `, which allow ${pods} pods`;
    return { comment: `${size} with the default kubelet settings${limit}.`, entry: base };
  }
  const reserved = RESERVABLE.map((resource) => [
    resource,
    shared(nodes, (node) => reservedOn(node, os, resource)),
  ]);
  // Each setting is dropped again where the nodes pass without it.
  let settings = [["max_pods", pods], ...reserved].filter(([, value]) => value !== undefined);
  const entryWith = (chosen: typeof settings): object => {
    const { max_pods, ...amounts } = Object.fromEntries(chosen);
    return {
      ...base,
      kubelet: { max_pods, kube_reserved: Object.keys(amounts).length > 0 ? amounts : undefined },
    };
  };
  if (!passes(entryWith(settings)))
    return {
      comment: `${size} whose kubelet settings differ from each other. \`verify\` shows how.`,
      entry: base,
    };
  for (const setting of settings.toReversed()) {
    const fewer = settings.filter((other) => other !== setting);
    if (passes(entryWith(fewer))) settings = fewer;
  }
  const caveat = settings.some(([name]) => name !== "max_pods")
    ? " A node shows only the sum of its reservations, so all of it is under kube_reserved."
    : "";
  return { comment: `${size} with these kubelet settings.${caveat}`, entry: entryWith(settings) };
}

/** What the node keeps from pods beyond the OS's default eviction threshold. */
function reservedOn({ status }: KubeNode, os: Os, resource: Reservable): string | undefined {
  const capacity = parseQuantity(resource, status?.capacity?.[resource] ?? "");
  const allocatable = parseQuantity(resource, status?.allocatable?.[resource] ?? "");
  if (capacity === undefined || allocatable === undefined) return undefined;
  const amount =
    capacity -
    allocatable -
    withheld(resource, capacity, { eviction_hard: defaultHardEviction(os) });
  if (amount < 0) return undefined;
  return resource !== "cpu" && amount % MI === 0
    ? `${amount / MI}Mi`
    : formatQuantity(resource, amount);
}

function osOf(image: string): Os | undefined {
  return (Object.keys(OS_NAMES) as Os[]).find((os) =>
    new RegExp(`^${OS_NAMES[os]}\\b`).test(image),
  );
}

/** The value that all nodes have, if there is one. */
function shared<Value>(
  nodes: readonly KubeNode[],
  valueOf: (node: KubeNode) => Value,
): Value | undefined {
  const [first, ...others] = new Set(nodes.map(valueOf));
  return others.length === 0 ? first : undefined;
}
