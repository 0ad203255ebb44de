/** The kubelet's arithmetic: allocatable is capacity less both reservations and hard eviction. */
import {
  DEFAULT_RESERVED_STORAGE,
  defaultHardEviction,
  defaultReservedCpu,
  defaultReservedMemory,
  type Os,
} from "./defaults.ts";
import { parsePercentage, parseQuantity } from "./quantity.ts";
import { overlay, type Settings } from "./group-settings.ts";

export const RESERVABLE = ["cpu", "memory", "ephemeral-storage"] as const;
export type Reservable = (typeof RESERVABLE)[number];

export const EVICTION_SIGNALS: Partial<Record<Reservable, string>> = {
  memory: "memory.available",
  "ephemeral-storage": "nodefs.available",
};

/** `settings` over what the OS does by itself on a node with these vCPUs and this pod limit. */
export function withOsDefaults(settings: Settings, os: Os, vcpus: number, pods: number): Settings {
  const kube_reserved = {
    cpu: defaultReservedCpu(vcpus),
    memory: defaultReservedMemory(pods),
    "ephemeral-storage": DEFAULT_RESERVED_STORAGE,
  };
  return overlay({ kube_reserved, eviction_hard: defaultHardEviction(os) }, settings);
}

/** How much of `capacity` pods cannot have. */
export function withheld(resource: Reservable, capacity: number, settings: Settings): number {
  const amount = (text = ""): number => parseQuantity(resource, text) ?? 0;
  const threshold = settings.eviction_hard?.[EVICTION_SIGNALS[resource] ?? ""];
  const percent = parsePercentage(threshold ?? "");
  return (
    amount(settings.kube_reserved?.[resource]) +
    amount(settings.system_reserved?.[resource]) +
    (percent === undefined ? amount(threshold) : share(capacity, percent))
  );
}

/** The kubelet keeps percentages as 32-bit floats, and reads 100% as "off". */
function share(capacity: number, percent: number): number {
  return percent === 100 ? 0 : Math.floor(capacity * Math.fround(Math.fround(percent) / 100));
}
