import { KubeClient } from "../../kube/client.ts";
import { getNode, listNodes } from "../../kube/nodes.ts";
import { readClaimZones } from "../../kube/volume-claims.ts";
import type { KubeNode } from "../../model/node.ts";
import type { ClaimZones } from "../../plan/pins.ts";
import type { GlobalOptions } from "../definitions/options.ts";

export interface Cluster {
  pages(): AsyncGenerator<KubeNode[]>;
  node(name: string): Promise<KubeNode | undefined>;
  claimZones(claim: string): Promise<ClaimZones>;
}

export async function openLiveCluster(
  options: GlobalOptions,
): Promise<Cluster & { client: KubeClient }> {
  const client = await KubeClient.connect(options);
  return {
    client,
    async *pages() {
      for await (const { items } of listNodes(client)) yield items;
    },
    node: (name) => getNode(client, name),
    claimZones: (claim) => readClaimZones(client, claim),
  };
}
