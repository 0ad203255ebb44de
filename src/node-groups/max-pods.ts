/** How many pods the VPC CNI can give addresses to, and the limits that EKS derives from that. */
import type { InstanceType } from "../facts/instance-types/table.ts";

export interface Networking {
  prefixDelegation?: boolean;
  customNetworking?: boolean;
}

const ADDRESSES_PER_PREFIX = 16;
/** aws-node and kube-proxy use the host's address. */
const HOST_NETWORK_PODS = 2;

/** With no options, this is the figure that the AMIs use. */
export function addressablePods(type: InstanceType, networking: Networking = {}): number {
  const interfaces = type.interfaces - (networking.customNetworking ? 1 : 0);
  const perSlot = networking.prefixDelegation && type.prefixes ? ADDRESSES_PER_PREFIX : 1;
  return interfaces * (type.addressesPerInterface - 1) * perSlot + HOST_NETWORK_PODS;
}

/** What EKS gives a managed group on its default AMI: the least among its types, capped. */
export function managedPods(types: readonly InstanceType[], networking: Networking = {}): number {
  const limits = types.map((type) =>
    Math.min(addressablePods(type, networking), type.vcpus > 30 ? 250 : 110),
  );
  return Math.min(...limits);
}

/** Prefixes give more addresses than a node can run pods, so only then does the cap apply. */
export function maxPods(type: InstanceType, networking: Networking = {}): number {
  return networking.prefixDelegation && type.prefixes
    ? managedPods([type], networking)
    : addressablePods(type, networking);
}
