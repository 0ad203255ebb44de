/**
 * The kubelet's arithmetic: allocatable is capacity less both reservations and hard eviction.
 * https://github.com/kubernetes/kubernetes/blob/master/pkg/kubelet/cm/helpers.go
 */
import type { InstanceType } from "../facts/instance-types/table.ts";
import {
  DEFAULT_RESERVED_STORAGE,
  defaultHardEviction,
  defaultReservedCpu,
  defaultReservedMemory,
  type Os,
} from "./defaults.ts";
import { fieldNamed, MAX_PODS_EXPRESSION, type Field } from "./kubelet/fields.ts";
import { only, overlay, type SettingId, type Settings } from "./kubelet/settings.ts";
import { countCpus } from "./kubelet/value-types.ts";
import { evaluateMaxPods } from "./max-pods-expression.ts";
import { addressablePods } from "./max-pods.ts";
import { parsePercentage, parseQuantity } from "./quantity.ts";

export const RESERVABLE = ["cpu", "memory", "ephemeral-storage"] as const;
export type Reservable = (typeof RESERVABLE)[number];

const EVICTION_SIGNALS: Partial<Record<Reservable, string>> = {
  memory: "memory.available",
  "ephemeral-storage": "nodefs.available",
};

/** What a node's defaults depend on. */
export interface Host {
  os: Os;
  type: InstanceType | undefined;
  vcpus: number | undefined;
  /** The limit that EKS or Karpenter passes, in place of the AMI's own. */
  imposedPods?: number;
  /** The maps that a flag replaces whole, so that they have no defaults. */
  cleared?: readonly Field[];
}

/** `settings` over what the OS does by itself. A default that the host does not decide is absent. */
export function withOsDefaults(settings: Settings, host: Host): Settings {
  const { os, type, vcpus, imposedPods, cleared = [] } = host;
  const expression = os === "al2023" ? settings.maxPodsExpression : undefined;
  const amiPods =
    type && ((expression && evaluateMaxPods(expression, type)) || addressablePods(type));
  const maxPods = settings.maxPods ?? imposedPods ?? amiPods;
  // Amazon Linux reserves for its own figure, whatever limit the kubelet ends up with.
  const reservedFor = os === "bottlerocket" ? maxPods : amiPods;
  const defaults = {
    maxPods,
    kubeReserved: {
      ...(vcpus !== undefined && { cpu: defaultReservedCpu(vcpus) }),
      ...(reservedFor !== undefined && { memory: defaultReservedMemory(reservedFor) }),
      "ephemeral-storage": DEFAULT_RESERVED_STORAGE,
    },
    // Bottlerocket's are the kubelet's own, which all go once any one is set.
    evictionHard: os === "bottlerocket" && settings.evictionHard ? {} : defaultHardEviction(os),
  };
  return overlay(
    only(defaults, ({ field }) => !cleared.includes(field)),
    settings,
  );
}

export function podLimit(
  { maxPods, podsPerCore }: Settings,
  vcpus: number | undefined,
): number | undefined {
  return maxPods !== undefined && podsPerCore && vcpus
    ? Math.min(maxPods, podsPerCore * vcpus)
    : maxPods;
}

/** How much of `capacity` pods cannot have. */
export function withheld(resource: Reservable, capacity: number, settings: Settings): number {
  const cpus =
    resource === "cpu" && settings.reservedSystemCPUs && countCpus(settings.reservedSystemCPUs);
  if (cpus) return cpus * 1000;
  const amount = (text = ""): number => parseQuantity(resource, text) ?? 0;
  const threshold = settings.evictionHard?.[EVICTION_SIGNALS[resource] ?? ""];
  const percent = parsePercentage(threshold ?? "");
  return (
    amount(settings.kubeReserved?.[resource]) +
    amount(settings.systemReserved?.[resource]) +
    (percent === undefined ? amount(threshold) : share(capacity, percent))
  );
}

/** The settings on which a node's allocatable amount of a resource depends. */
export function settingsDeciding(resource: Reservable | "pods"): SettingId[] {
  const ids = (key: string | undefined, ...names: string[]): SettingId[] =>
    names.map((name) => ({ field: fieldNamed(name), key }));
  const expression = { field: MAX_PODS_EXPRESSION };
  if (resource === "pods") return [...ids(undefined, "maxPods", "podsPerCore"), expression];
  const signal = EVICTION_SIGNALS[resource];
  return [
    ...ids(resource, "kubeReserved", "systemReserved"),
    ...(signal ? ids(signal, "evictionHard") : ids(undefined, "reservedSystemCPUs")),
    ...(resource === "memory" ? [expression] : []),
  ];
}

/** The kubelet keeps percentages as 32-bit floats, and reads 100% as "off". */
function share(capacity: number, percent: number): number {
  return percent === 100 ? 0 : Math.floor(capacity * Math.fround(Math.fround(percent) / 100));
}
