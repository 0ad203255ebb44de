import { DescribeClusterCommand, EKSClient } from "@aws-sdk/client-eks";
import type { Cluster } from "../node-groups/cluster.ts";
import { clientConfig } from "./clients.ts";

/** A cluster that is still being created lacks some of these. */
export async function describeCluster(
  name: string,
  region: string | undefined,
): Promise<Partial<Cluster>> {
  const eks = new EKSClient(clientConfig(region));
  const { cluster } = await eks
    .send(new DescribeClusterCommand({ name }))
    .finally(() => eks.destroy());
  const network = cluster?.kubernetesNetworkConfig;
  return {
    endpoint: cluster?.endpoint,
    certificateAuthority: cluster?.certificateAuthority?.data,
    serviceCidr: network?.ipFamily === "ipv6" ? network.serviceIpv6Cidr : network?.serviceIpv4Cidr,
  };
}
