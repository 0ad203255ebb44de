/** Describes the cluster's node groups as `node_groups` entries that `verify` passes. */
import { compareText } from "../../base/compare-text.ts";
import { groupKnown } from "../../base/maps.ts";
import { builtInType } from "../../facts/instance-types/table.ts";
import type { KubeNode } from "../../model/node.ts";
import { DEFAULT_GATE_TAINT } from "../../model/taints.ts";
import { RESERVABLE, withheld, type Reservable } from "../../node-groups/allocatable.ts";
import { defaultHardEviction, type Os } from "../../node-groups/defaults.ts";
import { formatQuantity, MI } from "../../node-groups/quantity.ts";
import { nodeGroupSchema } from "../../node-groups/schema.ts";
import {
  amountsOf,
  groupOf,
  instanceTypeOf,
  podsOf,
  systemOf,
} from "../../node-groups/verify/node-facts.ts";
import { reportOn } from "../../node-groups/verify/report.ts";
import { count } from "../output/terminal.ts";

const MAX_GROUPS = 200;

export interface GroupSuggestion {
  comment: string;
  /** Absent where the config cannot describe the group. */
  entry?: object;
}

export function suggestGroups(nodes: readonly KubeNode[]): GroupSuggestion[] {
  const groups = [
    ...groupKnown(nodes, ({ metadata }) => {
      const group = groupOf(metadata.labels ?? {});
      return group && `${group.name} ${group.label}`;
    }),
  ].sort(([a], [b]) => compareText(a, b));
  const taken = new Set<string>();
  return groups.slice(0, MAX_GROUPS).map(([, members]) => {
    const { name = "", label, kind } = groupOf(members[0]?.metadata.labels ?? {}) ?? {};
    // A NodePool may have the name of a managed group, and the config's names must differ.
    const unique = taken.has(name) ? `${name}-${kind}` : name;
    taken.add(unique);
    const selector = kind !== "self_managed" && unique === name ? undefined : `${label}=${name}`;
    return suggestGroup({ name: unique, kind, selector }, members);
  });
}

function suggestGroup(
  identity: { name: string; kind?: string; selector?: string },
  nodes: readonly KubeNode[],
): GroupSuggestion {
  const size = count(nodes.length, "node");
  const os = shared(nodes, (node) => systemOf(node).os);
  if (!os) {
    const other = nodes.map((node) => systemOf(node).unmodelled).find(Boolean);
    const why = other ? `${other} is not supported` : "they do not all run one OS";
    return { comment: `${identity.name} has ${size}, and is left out because ${why}.` };
  }
  const names = [...new Set(nodes.flatMap((node) => instanceTypeOf(node) ?? []))].sort();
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

  const pods = shared(nodes, podsOf);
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
function reservedOn(node: KubeNode, os: Os, resource: Reservable): string | undefined {
  const { capacity, allocatable, hugePages } = amountsOf(node, resource);
  if (capacity === undefined || allocatable === undefined) return undefined;
  const threshold = withheld(resource, capacity, { evictionHard: defaultHardEviction(os) });
  const amount = capacity - allocatable - hugePages - threshold;
  if (amount < 0) return undefined;
  return resource !== "cpu" && amount % MI === 0
    ? `${amount / MI}Mi`
    : formatQuantity(resource, amount);
}

/** The value that all nodes have, if there is one. */
function shared<Value>(
  nodes: readonly KubeNode[],
  valueOf: (node: KubeNode) => Value,
): Value | undefined {
  const [first, ...others] = new Set(nodes.map(valueOf));
  return others.length === 0 ? first : undefined;
}
