/** What a node needs to find its cluster when EKS does not add it to the user data. */
import * as z from "zod";
import { CLUSTER_NAME } from "../model/cluster-name.ts";

export interface Cluster {
  name: string;
  endpoint: string;
  /** PEM, in base64. */
  certificateAuthority: string;
  serviceCidr: string;
}

/** Refuses details that no node could join with. What passes is safe inside shell quotes. */
export function checkCluster({ name, endpoint, certificateAuthority, serviceCidr }: Cluster): void {
  if (!CLUSTER_NAME.test(name)) {
    throw new Error(`bad cluster name ${JSON.stringify(name)}: expected letters, digits, - and _`);
  }
  if (!/^https:\/\/[A-Za-z0-9.-]+(?::\d+)?\/?$/.test(endpoint)) {
    throw new Error(`bad cluster endpoint ${JSON.stringify(endpoint)}: expected https://HOST`);
  }
  if (!certificateAuthority || !z.base64().safeParse(certificateAuthority).success) {
    throw new Error(
      "bad cluster certificate authority: expected base64, as in certificateAuthority.data of `aws eks describe-cluster`",
    );
  }
  const cidr = isIpv6(serviceCidr) ? z.cidrv6().includes("::/") : z.cidrv4();
  if (!cidr.safeParse(serviceCidr).success) {
    throw new Error(
      `bad service CIDR ${JSON.stringify(serviceCidr)}: expected a range such as 172.20.0.0/16 or fd00:1::/108`,
    );
  }
}

export function isIpv6(cidr: string): boolean {
  return cidr.includes(":");
}

/** EKS gives CoreDNS the tenth address of the service range. */
export function dnsAddress(serviceCidr: string): string {
  return isIpv6(serviceCidr)
    ? serviceCidr.replace(/\/\d+$/, "a")
    : serviceCidr.replace(/\d+\/\d+$/, "10");
}
