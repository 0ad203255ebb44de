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

const clients = new WeakMap<GlobalOptions, Promise<KubeClient>>();

/** One client serves a whole command, since each would run the credential plugin again. */
export function connect(options: GlobalOptions): Promise<KubeClient> {
  const client = clients.get(options) ?? KubeClient.connect(options);
  clients.set(options, client);
  return client;
}

export async function openLiveCluster(
  options: GlobalOptions,
): Promise<Cluster & { client: KubeClient }> {
  const client = await connect(options);
  return {
    client,
    async *pages() {
      for await (const { items } of listNodes(client)) yield items;
    },
    node: (name) => getNode(client, name),
    claimZones: (claim) => readClaimZones(client, claim),
  };
}
