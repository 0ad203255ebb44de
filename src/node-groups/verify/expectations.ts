/** What a node should show, worked out from its own capacity and its group's settings. */
import { own } from "../../base/maps.ts";
import type { InstanceType } from "../../facts/instance-types/table.ts";
import type { KubeNode } from "../../model/node.ts";
import { taintId } from "../../model/taints.ts";
import { podLimit, RESERVABLE, withheld, type Reservable } from "../allocatable.ts";
import { defaultReservedMemory, OS_NAMES, type Os } from "../defaults.ts";
import { completeSettings, settingsOnHost } from "../group-settings.ts";
import { LABELS, TAINTS } from "../kubelet/fields.ts";
import { listSettings, overlay, type Settings } from "../kubelet/settings.ts";
import { addressablePods, managedPods, type Networking } from "../max-pods.ts";
import { formatQuantity } from "../quantity.ts";
import type { NodeGroup } from "../schema.ts";
import { TAGS_FAILED_TAINT } from "../userdata/tags-at-boot.ts";
import type { Check, Subject } from "./checks.ts";
import {
  amountsOf,
  instanceTypeOf,
  memoryWarnings,
  podsOf,
  systemOf,
  vcpusOf,
} from "./node-facts.ts";

export interface Judgement {
  os: Os;
  /** The name of an OS that is not modelled. Such a node gets no checks. */
  unmodelled?: string;
  checks: Check[];
  /** Whether pods and every reservation are what the AMI gives with no user data. */
  runsDefaults: boolean;
  notes: string[];
  warnings: string[];
}

/** What all of a group's nodes are judged by. */
export interface Standard {
  group: NodeGroup;
  settings: Settings;
  /** The listed types, or else those that the group's nodes have. */
  groupTypes: readonly InstanceType[];
  types: ReadonlyMap<string, InstanceType>;
}

/** The limit that a node gets when its config sets none. With no `pods`, the AMI decides. */
interface DefaultLimit {
  pods?: number;
  isUnknown?: boolean;
  why?: string;
}

/** EKS looks at how the VPC CNI is set up when it picks a managed group's limit. */
const CNI_MODES: readonly (Networking & { phrase: string })[] = [
  { phrase: "" },
  { prefixDelegation: true, phrase: " with prefix delegation" },
  { customNetworking: true, phrase: " with custom networking" },
  {
    prefixDelegation: true,
    customNetworking: true,
    phrase: " with prefix delegation and custom networking",
  },
  { ipv6: true, phrase: " with IPv6" },
];

const UNKNOWN_LIMIT: DefaultLimit = {
  isUnknown: true,
  why: "Pods are not checked: set max_pods, or list every one of the instance_types.",
};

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
  const { os = group.os, unmodelled } = systemOf(node);
  if (unmodelled)
    return { os, unmodelled, checks: [], runsDefaults: false, notes: [], warnings: [] };

  const type = types.get(
    instanceTypeOf(node) ?? (groupTypes.length === 1 ? groupTypes[0]?.name : "") ?? "",
  );
  const [pods, vcpus] = [podsOf(node), vcpusOf(node)];
  const byDefault = defaultLimit(standard, type, pods);
  const notes = settings.maxPods === undefined && byDefault.why ? [byDefault.why] : [];
  const guessesMemory =
    !type && os !== "bottlerocket" && settings.kubeReserved?.memory === undefined;
  if (guessesMemory) {
    notes.push(
      "The instance type is not known, so default reserved memory is taken from the node's pod limit.",
    );
  }

  const amounts = (asked: Settings): Check[] => {
    const imposedPods = byDefault.isUnknown ? pods : byDefault.pods;
    const onHost = settingsOnHost(group, asked, { os, type, vcpus, imposedPods });
    const guess = type ? {} : { kubeReserved: { memory: defaultReservedMemory(pods ?? 0) } };
    const effective = overlay(guess, onHost);
    const limit =
      byDefault.isUnknown && asked.maxPods === undefined ? undefined : podLimit(effective, vcpus);
    return [
      {
        ...amountCheck("pods", limit, pods),
        ...(limit === undefined && { ok: pods !== undefined }),
      },
      ...RESERVABLE.map((resource) => {
        const { capacity, allocatable, hugePages } = amountsOf(node, resource);
        const left =
          capacity && Math.max(0, capacity - withheld(resource, capacity, effective) - hugePages);
        return amountCheck(resource, left, allocatable);
      }),
    ];
  };

  const osCheck: Check = {
    subject: { kind: "os" },
    expected: OS_NAMES[group.os],
    actual: OS_NAMES[os],
    ok: false,
  };
  return {
    os,
    checks: [
      ...(os === group.os ? [] : [osCheck]),
      ...amounts(settings),
      ...keyChecks(settings, node),
    ],
    runsDefaults: amounts({}).every(({ ok }) => ok),
    notes,
    warnings: memoryWarnings(node),
  };
}

function defaultLimit(
  { group, settings, groupTypes }: Standard,
  type: InstanceType | undefined,
  actual: number | undefined,
): DefaultLimit {
  if (group.kind !== "managed") {
    if (!type) return UNKNOWN_LIMIT;
    // Karpenter's RESERVED_ENIS keeps interfaces from pods, as custom networking needs.
    const reduced = addressablePods(type, { customNetworking: true });
    return group.kind === "karpenter" && actual === reduced && !settings.maxPodsExpression
      ? { pods: reduced, why: `Karpenter gives ${reduced} pods when it reserves one interface.` }
      : {};
  }
  const [first] = groupTypes;
  if (!first) return UNKNOWN_LIMIT;
  const matching = CNI_MODES.find((mode) => managedPods(groupTypes, mode) === actual);
  if (!matching && type && actual === addressablePods(type)) {
    return {
      why: `The limit is the AMI's own, as when the launch template names an AMI, and not EKS's.`,
    };
  }
  // A type that we do not know of may be the one that sets the limit.
  const complete = new Set(group.instance_types).size === groupTypes.length;
  const mode = matching ?? { phrase: "" };
  const pods = managedPods(groupTypes, mode);
  if (!matching && !complete && (actual ?? 0) < pods) return UNKNOWN_LIMIT;
  if (pods === addressablePods(type ?? first)) return { pods };
  const smallest = groupTypes.find((candidate) => managedPods([candidate], mode) === pods) ?? first;
  return {
    pods,
    why: `EKS gives every node of a managed group the smallest limit among its instance types, capped at 110 or 250: ${pods}, for ${smallest.name}${mode.phrase}.`,
  };
}

function amountCheck(
  resource: Reservable | "pods",
  expected: number | undefined,
  actual: number | undefined,
): Check {
  const format = (amount: number | undefined): string | null =>
    amount === undefined ? null : formatQuantity(resource, amount);
  const ok = actual !== undefined && expected === actual;
  return {
    subject: { kind: "amount", resource },
    expected: format(expected),
    actual: format(actual),
    ok,
  };
}

function keyChecks({ labels, taints }: Settings, { metadata, spec }: KubeNode): Check[] {
  const present = new Map(spec?.taints?.map((taint) => [taintId(taint), taint.value ?? ""]));
  const check = (
    subject: Subject,
    expected: string | null,
    actual: string | null = null,
  ): Check => ({
    subject,
    expected,
    actual,
    ok: expected === actual,
  });
  const failed = { field: TAINTS, key: taintId(TAGS_FAILED_TAINT) };
  return [
    ...listSettings({ labels, taints }).map(({ field, key = "", value }) =>
      check(
        { kind: "key", setting: { field, key } },
        value as string,
        field === LABELS ? own(metadata.labels ?? {}, key) : present.get(key),
      ),
    ),
    ...(present.has(failed.key)
      ? [check({ kind: "tags-failed", setting: failed }, null, present.get(failed.key))]
      : []),
  ];
}
