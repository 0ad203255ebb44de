import { DescribeClusterCommand, EKSClient } from "@aws-sdk/client-eks";
import type { Cluster } from "../node-groups/cluster.ts";
import { callAws, commandClientConfig } from "./describe-call.ts";

/** A cluster that is still being created lacks some of these. */
export async function describeCluster(
  name: string,
  region: string | undefined,
): Promise<Partial<Cluster>> {
  const eks = new EKSClient(commandClientConfig(region));
  const { cluster } = await callAws("eks:DescribeCluster", () =>
    eks.send(new DescribeClusterCommand({ name })),
  ).finally(() => eks.destroy());
  const network = cluster?.kubernetesNetworkConfig;
  return {
    endpoint: cluster?.endpoint,
    certificateAuthority: cluster?.certificateAuthority?.data,
    serviceCidr: network?.ipFamily === "ipv6" ? network.serviceIpv6Cidr : network?.serviceIpv4Cidr,
  };
}
