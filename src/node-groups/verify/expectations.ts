/** What a node should show, worked out from its own capacity and its group's settings. */
import { own, type StringMap } from "../../base/maps.ts";
import type { InstanceType } from "../../facts/instance-types/table.ts";
import { INSTANCE_TYPE_LABEL } from "../../model/keys.ts";
import type { KubeNode } from "../../model/node.ts";
import { formatTaint, taintId } from "../../model/taints.ts";
import { RESERVABLE, withheld, withOsDefaults } from "../allocatable.ts";
import { OS_NAMES, type Os } from "../defaults.ts";
import { addressablePods, managedPods, type Networking } from "../max-pods.ts";
import { formatQuantity, parseQuantity } from "../quantity.ts";
import type { NodeGroup } from "../schema.ts";
import { completeSettings, type Settings } from "../group-settings.ts";
import { TAGS_FAILED_TAINT } from "../userdata/tags-at-boot.ts";

export interface Check {
  /** `pods`, `cpu`, `memory`, `ephemeral-storage`, `os`, `label KEY` or `taint KEY:EFFECT`. */
  name: string;
  /** `null` where nothing is expected: any number of pods, or no such taint. */
  expected: string | null;
  /** `null` where the node shows nothing. */
  actual: string | null;
  ok: boolean;
}

export interface Judgement {
  os: Os;
  checks: Check[];
  /** Whether pods and every reservation are what the AMI gives with no user data. */
  runsDefaults: boolean;
  notes: string[];
}

/** What all of a group's nodes are judged by. */
export interface Standard {
  group: NodeGroup;
  settings: Settings;
  /** The listed types, or else those that the group's nodes have. */
  groupTypes: readonly InstanceType[];
  types: ReadonlyMap<string, InstanceType>;
}

/** EKS looks at how the VPC CNI is set up when it picks a managed group's limit. */
const CNI_MODES: readonly (Networking & { phrase: string })[] = [
  { phrase: "" },
  { prefixDelegation: true, phrase: " with prefix delegation" },
  { customNetworking: true, phrase: " with custom networking" },
];

export function instanceTypeOf({ metadata: { labels } }: KubeNode): string | undefined {
  return labels?.[INSTANCE_TYPE_LABEL] ?? labels?.["beta.kubernetes.io/instance-type"];
}

export function standardFor(
  group: NodeGroup,
  nodes: readonly KubeNode[],
  types: ReadonlyMap<string, InstanceType>,
): Standard {
  const known = (names: Iterable<string | undefined>): InstanceType[] =>
    [...new Set(names)].flatMap((name) => types.get(name ?? "") ?? []);
  const listed = known(group.instance_types);
  return {
    group,
    settings: completeSettings(group, listed),
    groupTypes: listed.length > 0 ? listed : known(nodes.map(instanceTypeOf)),
    types,
  };
}

export function judge(standard: Standard, node: KubeNode): Judgement {
  const { group, settings, types, groupTypes } = standard;
  const { capacity = {}, allocatable = {}, nodeInfo } = node.status ?? {};
  const typeName = instanceTypeOf(node) ?? (groupTypes.length === 1 ? groupTypes[0]?.name : "");
  const type = types.get(typeName ?? "");
  const os = osOf(nodeInfo?.osImage) ?? group.os;
  const pods = parseQuantity("pods", allocatable.pods ?? capacity.pods ?? "");
  const byDefault = defaultPods(standard, type, pods);
  const vcpus = Math.ceil((parseQuantity("cpu", capacity.cpu ?? "") ?? 0) / 1000);
  // Amazon Linux reserves for the type's addresses, whatever limit the kubelet ends up with.
  const reservedFor = type && os !== "bottlerocket" ? addressablePods(type) : (pods ?? 0);

  const resources = (asked: Settings): Check[] => {
    const effective = withOsDefaults(asked, os, vcpus, reservedFor);
    return [
      podsCheck(asked.max_pods ?? byDefault.pods, pods),
      ...RESERVABLE.map((resource) => {
        const total = parseQuantity(resource, capacity[resource] ?? "");
        const hugePages = resource === "memory" ? hugePageBytes(capacity) : 0;
        const left = total && Math.max(0, total - withheld(resource, total, effective) - hugePages);
        return amountCheck(resource, left, parseQuantity(resource, allocatable[resource] ?? ""));
      }),
    ];
  };

  const notes = settings.max_pods === undefined && byDefault.why ? [byDefault.why] : [];
  if (!type && os !== "bottlerocket" && settings.kube_reserved?.memory === undefined) {
    notes.push(
      "The instance type is not known, so default reserved memory is taken from the node's pod limit.",
    );
  }
  const osCheck = { name: "os", expected: OS_NAMES[group.os], actual: OS_NAMES[os], ok: false };
  return {
    os,
    checks: [
      ...(os === group.os ? [] : [osCheck]),
      ...resources(settings),
      ...keyChecks(settings, node),
    ],
    runsDefaults: resources({}).every(({ ok }) => ok),
    notes,
  };
}

/** The limit of a node whose user data sets none, where that can be known. */
function defaultPods(
  { group, groupTypes }: Standard,
  type: InstanceType | undefined,
  actual: number | undefined,
): { pods?: number; why?: string } {
  const unknown = {
    why: "Pods are not checked: set max_pods, or list every one of the instance_types.",
  };
  if (group.kind !== "managed") return type ? { pods: addressablePods(type) } : unknown;
  const [first] = groupTypes;
  if (!first) return unknown;
  const matching = CNI_MODES.find((mode) => managedPods(groupTypes, mode) === actual);
  // A type that we do not know of may be the one that sets the limit.
  const complete = new Set(group.instance_types).size === groupTypes.length;
  const mode = matching ?? { phrase: "" };
  const pods = managedPods(groupTypes, mode);
  if (!matching && !complete && (actual ?? 0) < pods) return unknown;
  if (pods === addressablePods(type ?? first)) return { pods };
  const smallest = groupTypes.find((candidate) => managedPods([candidate], mode) === pods) ?? first;
  return {
    pods,
    why: `EKS gives every node of a managed group the smallest limit among its instance types, capped at 110 or 250: ${pods}, for ${smallest.name}${mode.phrase}.`,
  };
}

function podsCheck(expected: number | undefined, actual: number | undefined): Check {
  const check = amountCheck("pods", expected, actual);
  return expected === undefined ? { ...check, ok: actual !== undefined } : check;
}

function amountCheck(
  name: string,
  expected: number | undefined,
  actual: number | undefined,
): Check {
  const format = (amount: number | undefined): string | null =>
    amount === undefined ? null : formatQuantity(name, amount);
  const ok = actual !== undefined && expected === actual;
  return { name, expected: format(expected), actual: format(actual), ok };
}

function keyChecks({ labels = {}, taints = [] }: Settings, node: KubeNode): Check[] {
  const check = (name: string, expected: string | null, actual: string | undefined): Check => ({
    name,
    expected,
    actual: actual ?? null,
    ok: expected === (actual ?? null),
  });
  const present = new Map(node.spec?.taints?.map((taint) => [taintId(taint), taint.value ?? ""]));
  const failed = formatTaint(TAGS_FAILED_TAINT);
  return [
    ...Object.entries(labels).map(([key, value]) =>
      check(`label ${key}`, value, own(node.metadata.labels ?? {}, key)),
    ),
    ...taints.map((taint) =>
      check(`taint ${taintId(taint)}`, taint.value ?? "", present.get(taintId(taint))),
    ),
    ...(present.has(failed) ? [check(`taint ${failed}`, null, present.get(failed))] : []),
  ];
}

function hugePageBytes(capacity: StringMap): number {
  return Object.entries(capacity)
    .filter(([name]) => name.startsWith("hugepages-"))
    .reduce((sum, [, text]) => sum + (parseQuantity("memory", text) ?? 0), 0);
}

function osOf(image = ""): Os | undefined {
  if (image.startsWith("Bottlerocket")) return "bottlerocket";
  if (image.startsWith("Amazon Linux 2023")) return "al2023";
  return /^Amazon Linux 2\b/.test(image) ? "al2" : undefined;
}
