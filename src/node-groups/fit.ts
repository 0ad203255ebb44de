/** Whether a group's settings fit its instance types. */
import type { InstanceType } from "../facts/instance-types/table.ts";
import { withheld, withOsDefaults } from "./allocatable.ts";
import { addressablePods, managedPods, type Networking } from "./max-pods.ts";
import { MI } from "./quantity.ts";
import type { NodeGroup } from "./schema.ts";
import type { Settings } from "./group-settings.ts";

/** The hypervisor and kernel take up to this much of a type's memory before the kubelet sees it. */
const MEMORY_OVERHEAD = 0.075;

/** Throws if a type would have nothing left for pods, and returns warnings otherwise. */
export function checkFit(
  group: NodeGroup,
  settings: Settings,
  types: readonly InstanceType[],
  networking: Networking,
): string[] {
  const { max_pods, kube_reserved, system_reserved, eviction_hard } = settings;
  if (!kube_reserved && !system_reserved && !eviction_hard) return [];
  if (types.length === 0) {
    return ["with no instance_types, nothing checks that the pods and reservations fit a node"];
  }
  return types.flatMap((type) => {
    const followsEks = group.os === "bottlerocket" && group.kind === "managed";
    const pods = max_pods ?? (followsEks ? managedPods(types, networking) : addressablePods(type));
    refuseStarvation(type, withOsDefaults(settings, group.os, type.vcpus, pods));
    const addresses = addressablePods(type, networking);
    if (max_pods === undefined || max_pods <= addresses) return [];
    const remedy =
      type.prefixes && !networking.prefixDelegation
        ? "; if the VPC CNI uses prefix delegation, pass --prefix-delegation"
        : "";
    return `max_pods is ${max_pods}, but ${type.name} has addresses for ${addresses} pods, and the rest would not start${remedy}`;
  });
}

function refuseStarvation({ name, vcpus, memoryMiB }: InstanceType, settings: Settings): void {
  const cpu = withheld("cpu", vcpus * 1000, settings);
  if (cpu >= vcpus * 1000) {
    throw new Error(
      `reserving ${cpu}m of CPU leaves nothing for pods on ${name}, which has ${vcpus} vCPUs`,
    );
  }
  const usableMiB = Math.floor(memoryMiB * (1 - MEMORY_OVERHEAD));
  const reservedMiB = Math.ceil(withheld("memory", usableMiB * MI, settings) / MI);
  if (reservedMiB >= usableMiB) {
    throw new Error(
      `reserving ${reservedMiB}Mi of memory (kube_reserved ${settings.kube_reserved?.memory}, plus system_reserved and eviction_hard) leaves nothing for pods on ${name}, which has ${memoryMiB}Mi, about ${usableMiB}Mi of it usable`,
    );
  }
}
