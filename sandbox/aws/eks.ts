/** The one call of EKS that the controller makes. EKS speaks REST, with JSON bodies. */
import type * as Eks from "@aws-sdk/client-eks";
import type { Context } from "./query.ts";
import { AwsError } from "./wire.ts";

export const EKS = {
  DescribeNodegroup(
    { clusterName, nodegroupName = "" }: Eks.DescribeNodegroupRequest,
    { account }: Context,
  ): Eks.DescribeNodegroupResponse {
    const nodegroup = account.nodeGroups.get(nodegroupName);
    if (nodegroup?.clusterName === clusterName) return { nodegroup };
    const message = `No node group found for name: ${nodegroupName}.`;
    throw new AwsError("ResourceNotFoundException", message, 404);
  },
};

/** The action of any other request is its path, for which there is no handler. */
export function decodeEksRequest(path: string): { action: string; params: object } {
  const names = /^\/clusters\/([^/]+)\/node-groups\/([^/?]+)$/.exec(path)?.slice(1);
  const [clusterName, nodegroupName] = names?.map(decodeURIComponent) ?? [];
  return { action: names ? "DescribeNodegroup" : path, params: { clusterName, nodegroupName } };
}

/** Times are seconds since the epoch. */
export function encodeEksResponse(output: object): string {
  return JSON.stringify(output, function (this: Record<string, unknown>, key, value: unknown) {
    const original = this[key];
    return original instanceof Date ? original.getTime() / 1000 : value;
  });
}
