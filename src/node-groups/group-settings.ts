/** Kubelet settings in a form that no OS owns, and how a group's config completes them. */
import type { StringMap } from "../base/maps.ts";
import type { InstanceType } from "../facts/instance-types/table.ts";
import { taintId, type Taint } from "../model/taints.ts";
import {
  DEFAULT_RESERVED_STORAGE,
  defaultHardEviction,
  defaultReservedCpu,
  defaultReservedMemory,
} from "./defaults.ts";
import { addressablePods } from "./max-pods.ts";
import type { NodeGroup } from "./schema.ts";

/** The settings that are maps. Bottlerocket names each one as the flag is named. */
export const MAPS = [
  { field: "kube_reserved", flag: "kube-reserved", config: "kubeReserved", sign: "=" },
  { field: "system_reserved", flag: "system-reserved", config: "systemReserved", sign: "=" },
  { field: "eviction_hard", flag: "eviction-hard", config: "evictionHard", sign: "<" },
  { field: "eviction_soft", flag: "eviction-soft", config: "evictionSoft", sign: "<" },
  {
    field: "eviction_soft_grace_period",
    flag: "eviction-soft-grace-period",
    config: "evictionSoftGracePeriod",
    sign: "=",
  },
] as const;

export type MapField = (typeof MAPS)[number]["field"];

/** Whatever is absent is left to the OS. Keys and values are safe in a flag and in shell quotes. */
export interface Settings extends Partial<Record<MapField | "labels", StringMap>> {
  max_pods?: number;
  taints?: readonly Taint[];
}

/** Later layers win, key by key. */
export function overlay(...layers: readonly Settings[]): Settings {
  const merged: Settings = {};
  for (const { max_pods, taints, ...maps } of layers) {
    if (max_pods !== undefined) merged.max_pods = max_pods;
    if (taints?.length) {
      const all = [...(merged.taints ?? []), ...taints];
      merged.taints = [...new Map(all.map((taint) => [taintId(taint), taint])).values()];
    }
    for (const field of [...MAPS.map((map) => map.field), "labels"] as const) {
      if (Object.keys(maps[field] ?? {}).length === 0) continue;
      merged[field] = { ...merged[field], ...maps[field] };
    }
  }
  return merged;
}

/** Each value under a name such as `kube_reserved.cpu` or `label example.com/pool`. */
export function flatten(settings: Settings): Map<string, string> {
  const values = new Map<string, string>();
  if (settings.max_pods !== undefined) values.set("max_pods", String(settings.max_pods));
  for (const { field } of MAPS) {
    for (const [key, value] of Object.entries(settings[field] ?? {})) {
      values.set(`${field}.${key}`, value);
    }
  }
  for (const [key, value] of Object.entries(settings.labels ?? {})) {
    values.set(`label ${key}`, value);
  }
  for (const taint of settings.taints ?? []) {
    values.set(`taint ${taintId(taint)}`, taint.value ?? "");
  }
  return values;
}

/** Exactly what the config asks for. */
export function requestedSettings({ kubelet, labels, taints }: NodeGroup): Settings {
  const periods = Object.entries(kubelet.eviction_soft_grace_period ?? {});
  return overlay({
    ...kubelet,
    eviction_soft_grace_period: Object.fromEntries(
      periods.map(([signal, ms]) => [signal, `${ms / 1000}s`]),
    ),
    labels: Object.fromEntries(labels.map(({ name, value }) => [name, value])),
    taints: taints.map(({ name, value, effect }) => ({ key: name, value, effect })),
  });
}

/**
 * Completes each map that the group touches, first from `inherited` (the user data being merged
 * into) and then from the OS's defaults. A default that differs between the group's types is left
 * for the node to work out.
 */
export function completeSettings(
  group: NodeGroup,
  types: readonly InstanceType[],
  inherited: Settings = {},
): Settings {
  const requested = requestedSettings(group);
  const base: Settings = {};
  for (const { field } of MAPS) if (requested[field]) base[field] = inherited[field];
  if (requested.eviction_hard) {
    base.eviction_hard = { ...defaultHardEviction(group.os), ...inherited.eviction_hard };
  }
  if (requested.kube_reserved || requested.max_pods !== undefined) {
    const kept = { ...inherited.kube_reserved };
    // A reservation that followed the old pod limit goes on to follow the new one.
    if (inherited.max_pods && kept.memory === defaultReservedMemory(inherited.max_pods)) {
      delete kept.memory;
    }
    const pods = requested.max_pods ?? inherited.max_pods ?? podsReservedFor(group, types);
    const cpu = sole(types.map(({ vcpus }) => defaultReservedCpu(vcpus)));
    base.kube_reserved = {
      ...(cpu !== undefined && { cpu }),
      ...(pods !== undefined && { memory: defaultReservedMemory(pods) }),
      "ephemeral-storage": DEFAULT_RESERVED_STORAGE,
      ...kept,
    };
  }
  return overlay(base, requested);
}

function podsReservedFor(group: NodeGroup, types: readonly InstanceType[]): number | undefined {
  if (types.length === 0) return undefined;
  const limits = types.map((type) => addressablePods(type));
  // AL2 takes reservations only as a flag that replaces the whole map, so it needs one figure.
  if (group.os === "al2") return Math.max(...limits);
  // Bottlerocket follows the effective limit, which in a managed group is EKS's to choose.
  return group.os === "bottlerocket" && group.kind === "managed" ? undefined : sole(limits);
}

function sole<Value>(values: readonly Value[]): Value | undefined {
  return new Set(values).size === 1 ? values[0] : undefined;
}
