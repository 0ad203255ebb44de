/** With no config: what each group's nodes run, and which of them differ from the rest of their group. */
import { compareText } from "../../base/compare-text.ts";
import type { InstanceType } from "../../facts/instance-types/table.ts";
import type { KubeNode } from "../../model/node.ts";
import { RESERVABLE, type Reservable } from "../allocatable.ts";
import { OS_NAMES } from "../defaults.ts";
import { nodeGroupSchema } from "../schema.ts";
import { judge, standardFor } from "./expectations.ts";
import {
  amountsOf,
  groupOf,
  instanceTypeOf,
  memoryWarnings,
  newer,
  podsOf,
  systemOf,
} from "./node-facts.ts";

interface Amounts {
  capacity: Partial<Record<Reservable, number>>;
  /** What pods cannot have of each resource. */
  reserved: Partial<Record<Reservable, number>>;
}

/** Nodes of one type that run alike. */
export interface Profile extends Amounts {
  nodes: string[];
  instanceType: string | undefined;
  os: string;
  isModelled: boolean;
  pods: number | undefined;
  runsDefaults: boolean;
  /** How it differs from the rest of its group, if it does. */
  difference?: string;
  warnings: string[];
  /** The newest node. */
  sample: KubeNode;
}

export interface SurveyedGroup {
  /** Absent for the nodes that no label puts in a group, which are not compared. */
  name: string | undefined;
  selector: string | undefined;
  profiles: Profile[];
}

export function surveyNodes(
  nodes: readonly KubeNode[],
  types: ReadonlyMap<string, InstanceType>,
): SurveyedGroup[] {
  const bySelector = Map.groupBy(nodes, ({ metadata }) => {
    const group = groupOf(metadata.labels ?? {});
    return group ? `${group.label}=${group.name}` : "";
  });
  const groups = [...bySelector].map(([selector, members]) => {
    const { name, kind = "self_managed" } = groupOf(members[0]?.metadata.labels ?? {}) ?? {};
    const standard = standardFor(nodeGroupSchema.parse({ name: "any", kind }), members, types);
    const profiles = profilesOf(members, (node) => judge(standard, node).runsDefaults);
    if (selector) markDifferences(profiles);
    return { name, selector: selector || undefined, profiles };
  });
  return groups.sort(
    (a, b) => Number(!a.name) - Number(!b.name) || compareText(a.name ?? "", b.name ?? ""),
  );
}

/** The largest first, and of two equally large, the one with the newer node. */
function profilesOf(
  nodes: readonly KubeNode[],
  runsDefaults: (node: KubeNode) => boolean,
): Profile[] {
  const byType = new Map<string, Profile[]>();
  for (const node of nodes) {
    const { os, unmodelled } = systemOf(node);
    const shown = {
      instanceType: instanceTypeOf(node),
      os: unmodelled ?? (os ? OS_NAMES[os] : "not reported"),
      pods: podsOf(node),
    };
    const amounts = measure(node);
    const key = JSON.stringify(shown);
    const profiles = byType.get(key) ?? [];
    const profile = profiles.find((other) =>
      RESERVABLE.every((resource) => reservesAlike(other, amounts, resource)),
    );
    if (profile) {
      profile.nodes.push(node.metadata.name);
      profile.sample = newer(profile.sample, node);
      continue;
    }
    const isModelled = os !== undefined && shown.pods !== undefined;
    byType.set(key, [
      ...profiles,
      {
        ...shown,
        nodes: [node.metadata.name],
        isModelled,
        ...amounts,
        runsDefaults: isModelled && runsDefaults(node),
        warnings: isModelled ? memoryWarnings(node) : [],
        sample: node,
      },
    ]);
  }
  const created = ({ sample }: Profile): string => sample.metadata.creationTimestamp ?? "";
  return [...byType.values()]
    .flat()
    .sort((a, b) => b.nodes.length - a.nodes.length || compareText(created(b), created(a)));
}

/** Reservations depend on the type, so other types are compared only in having any settings at all. */
function markDifferences(profiles: readonly Profile[]): void {
  const modelled = profiles.filter(({ isModelled }) => isModelled);
  const size = (runsDefaults: boolean): number =>
    modelled.reduce(
      (sum, profile) => sum + (profile.runsDefaults === runsDefaults ? profile.nodes.length : 0),
      0,
    );
  const mostHaveSettings = size(false) > size(true);
  for (const profile of modelled) {
    const usual =
      modelled.find(({ instanceType }) => instanceType === profile.instanceType) ?? profile;
    const differing = [
      ...(usual.os === profile.os ? [] : ["OS"]),
      ...(usual.pods === profile.pods ? [] : ["pods"]),
      ...RESERVABLE.filter((resource) => !reservesAlike(usual, profile, resource)),
    ];
    if (differing.length > 0) profile.difference = `differs in ${differing.join(", ")}`;
    else if (profile.runsDefaults && mostHaveSettings)
      profile.difference = "differs: the rest have settings";
  }
}

function measure(node: KubeNode): Amounts {
  const amounts: Amounts = { capacity: {}, reserved: {} };
  for (const resource of RESERVABLE) {
    const { capacity, allocatable, hugePages } = amountsOf(node, resource);
    amounts.capacity[resource] = capacity;
    amounts.reserved[resource] =
      capacity === undefined || allocatable === undefined
        ? undefined
        : capacity - allocatable - hugePages;
  }
  return amounts;
}

/** A threshold can be a percentage, so nodes of different capacity withhold different amounts. */
function reservesAlike(a: Amounts, b: Amounts, resource: Reservable): boolean {
  const gap = (of: keyof Amounts): number =>
    Math.abs((a[of][resource] ?? 0) - (b[of][resource] ?? 0));
  return gap("reserved") <= gap("capacity") / 2;
}
