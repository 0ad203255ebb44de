import type { NetworkInterface } from "@aws-sdk/client-ec2";
import { byFilter, MAX_FILTER_VALUES, type AttachedSource } from "./source.ts";

export const networkInterfaces: AttachedSource<NetworkInterface> = {
  name: "network_interfaces",
  noun: "network interface",
  description: "The tags of the network interfaces that `ec2_tags` writes to.",
  action: "ec2:DescribeNetworkInterfaces",
  command: "aws ec2 describe-network-interfaces --include-managed-resources",
  keysFor: ({ NetworkInterfaces = [] }) =>
    NetworkInterfaces.flatMap(({ NetworkInterfaceId }) => NetworkInterfaceId ?? []),
  batchSize: MAX_FILTER_VALUES,
  request: (ids) => ({ ...byFilter("network-interface-id", ids), IncludeManagedResources: true }),
  list: "NetworkInterfaces",
  marker: "NetworkInterfaceId",
  keyOf: ({ NetworkInterfaceId }) => NetworkInterfaceId,
  tagListOf: ({ TagSet }) => TagSet,
  failsBy: "zone",
};
