/** Whether settings fit an instance type. */
import { architectureOf } from "../facts/instance-types/name.ts";
import type { InstanceType } from "../facts/instance-types/table.ts";
import { podLimit, withheld } from "./allocatable.ts";
import type { Settings } from "./kubelet/settings.ts";
import { addressablePods, type Networking } from "./max-pods.ts";
import { MI } from "./quantity.ts";

/** The hypervisor and kernel take up to this much of a type's memory before the kubelet sees it. */
const MEMORY_OVERHEAD = 0.075;

export interface Misfit {
  /** Whether no pod can run at all. */
  isFatal: boolean;
  message: string;
  fix: string;
}

/** `settings` include the OS's defaults. */
export function checkReservations(
  { name, vcpus, memoryMiB }: InstanceType,
  settings: Settings,
): Misfit[] {
  const fix = "Lower the reservations, or use a larger type.";
  const cpu = withheld("cpu", 0, settings);
  if (vcpus && cpu >= vcpus * 1000) {
    const message = `reserving ${cpu}m of CPU leaves nothing for pods on ${name}, which has ${vcpus} vCPUs`;
    return [{ isFatal: true, message, fix }];
  }
  if (!memoryMiB) return [];
  const usableMiB = Math.floor(memoryMiB * (1 - MEMORY_OVERHEAD));
  const reservedMiB = Math.ceil(withheld("memory", usableMiB * MI, settings) / MI);
  if (reservedMiB < usableMiB)
    return checkMemoryLeft(name, usableMiB * MI, (usableMiB - reservedMiB) * MI);
  const message = `reserving ${reservedMiB}Mi of memory (kube_reserved ${settings.kubeReserved?.memory}, plus system_reserved and eviction_hard) leaves nothing for pods on ${name}, which has ${memoryMiB}Mi, about ${usableMiB}Mi of it usable`;
  return [{ isFatal: true, message, fix }];
}

/** A high pod limit can starve a small node: https://github.com/bottlerocket-os/bottlerocket/issues/4472 */
export function checkMemoryLeft(name: string, capacity: number, left: number): Misfit[] {
  if (left >= capacity / 2) return [];
  const message = `reservations leave pods only ${Math.floor(left / MI)}Mi of the ${Math.floor(capacity / MI)}Mi of memory on ${name}`;
  const fix =
    "By default each allowed pod reserves 11Mi. Lower max_pods, set kube_reserved.memory, or use a larger type.";
  return [{ isFatal: false, message, fix }];
}

export function checkAddresses(
  type: InstanceType,
  settings: Settings,
  networking: Networking,
): Misfit[] {
  const [pods = 0, addresses] = [podLimit(settings, type.vcpus), addressablePods(type, networking)];
  if (pods <= addresses) return [];
  const message = `max_pods is ${pods}, but ${type.name} has addresses for ${addresses} pods, and the rest would not start`;
  const fix =
    type.prefixes && !networking.prefixDelegation
      ? "Lower it, or pass --prefix-delegation or --ipv6 if the VPC CNI uses one of them."
      : "Lower it.";
  return [{ isFatal: false, message, fix }];
}

/** An AMI is built for one architecture, and a managed group has one AMI. */
export function checkArchitectures(names: readonly string[], amiType?: string): Misfit[] {
  const [first = ""] = names;
  const wanted = amiType ? (amiType.includes("ARM") ? "arm64" : "x86_64") : architectureOf(first);
  const odd = names.find((name) => architectureOf(name) !== wanted);
  if (odd === undefined) return [];
  const message = `${odd} is ${architectureOf(odd)} and ${amiType ?? first} is ${wanted}, so one AMI cannot serve both`;
  return [
    {
      isFatal: true,
      message,
      fix: "Give each architecture a group of its own, with an AMI for it.",
    },
  ];
}

export function asSentence(clause: string): string {
  return `${clause.replace(/^(?![\w-]*[._\d])./, (letter) => letter.toUpperCase())}.`;
}
