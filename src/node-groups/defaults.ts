/**
 * What each OS reserves when user data says nothing.
 * https://github.com/awslabs/amazon-eks-ami/blob/main/nodeadm/internal/kubelet/config.go
 */
import type { StringMap } from "../base/maps.ts";
import type { NodeGroup } from "./schema.ts";

export type Os = NodeGroup["os"];

export type Kind = NodeGroup["kind"];

export const OS_NAMES: Record<Os, string> = {
  al2023: "Amazon Linux 2023",
  al2: "Amazon Linux 2",
  bottlerocket: "Bottlerocket",
};

export const DEFAULT_RESERVED_STORAGE = "1Gi";

/** 6% of the first core, 1% of the second, 0.5% of the next two and 0.25% of the rest. */
export function defaultReservedCpu(vcpus: number): string {
  if (vcpus < 2) return "60m";
  return `${vcpus <= 4 ? 60 + 5 * vcpus : 80 + Math.floor((vcpus - 4) * 2.5)}m`;
}

/** `defaultReservedCpu` as shell arithmetic on the variable `vcpus`. */
export const DEFAULT_RESERVED_CPU_IN_SHELL =
  "$((vcpus < 2 ? 60 : vcpus <= 4 ? 60 + 5 * vcpus : 80 + (vcpus - 4) * 5 / 2))m";

export function defaultReservedMemory(pods: number): string {
  return `${11 * pods + 255}Mi`;
}

export function defaultHardEviction(os: Os): StringMap {
  return {
    "memory.available": "100Mi",
    "nodefs.available": "10%",
    "nodefs.inodesFree": "5%",
    // Bottlerocket sets no thresholds, so the kubelet's own apply.
    ...(os === "bottlerocket" && { "imagefs.available": "15%", "imagefs.inodesFree": "5%" }),
  };
}
