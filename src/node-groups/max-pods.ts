/**
 * How many pods the VPC CNI can give addresses to, and the limits that EKS derives from that.
 * https://github.com/awslabs/amazon-eks-ami/blob/al2/templates/al2/runtime/max-pods-calculator.sh
 */
import type { InstanceType } from "../facts/instance-types/table.ts";

export interface Networking {
  prefixDelegation?: boolean;
  customNetworking?: boolean;
  /** Security groups for pods are on, so one interface is the trunk. */
  trunkInterface?: boolean;
  ipv6?: boolean;
}

const ADDRESSES_PER_PREFIX = 16;
/** aws-node and kube-proxy use the host's address. */
const HOST_NETWORK_PODS = 2;

/** With no options, this is the figure that the AMIs use. */
export function addressablePods(type: InstanceType, networking: Networking = {}): number {
  // One IPv6 prefix holds more addresses than any node has pods.
  if (networking.ipv6 && type.prefixes) return Infinity;
  // https://github.com/aws/amazon-vpc-cni-k8s/issues/3238
  const hasTrunk = networking.trunkInterface && type.trunking !== false;
  const interfaces = type.interfaces - (networking.customNetworking ? 1 : 0) - (hasTrunk ? 1 : 0);
  const perSlot = networking.prefixDelegation && type.prefixes ? ADDRESSES_PER_PREFIX : 1;
  return Math.max(0, interfaces) * (type.addressesPerInterface - 1) * perSlot + HOST_NETWORK_PODS;
}

/** What EKS gives a managed group on its default AMI: the least among its types, capped. */
export function managedPods(types: readonly InstanceType[], networking: Networking = {}): number {
  return Math.min(...types.map((type) => Math.min(addressablePods(type, networking), capOf(type))));
}

/** Prefixes give more addresses than a node can run pods, so only then does the cap apply. */
export function maxPods(type: InstanceType, networking: Networking = {}): number {
  return (networking.prefixDelegation || networking.ipv6) && type.prefixes
    ? managedPods([type], networking)
    : addressablePods(type, networking);
}

/** Where the table has no size, the name gives it: from 8xlarge up, a type has over 30 vCPUs. */
function capOf({ name, vcpus }: InstanceType): number {
  const isLarge = vcpus ? vcpus > 30 : /\.(metal|([89]|\d{2,})xlarge)/.test(name);
  return isLarge ? 250 : 110;
}
