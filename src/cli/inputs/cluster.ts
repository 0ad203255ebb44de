/** The nodes, for commands that read them once. */
import type { KubeNode } from "../../model/node.ts";
import type { GlobalOptions } from "../definitions/options.ts";
import type { Cluster } from "./live-cluster.ts";

export interface NodeOptions extends GlobalOptions {
  nodes?: string;
}

/** Pages of nodes, from `--nodes FILE` or else the live cluster. */
export async function* readNodes(options: NodeOptions): AsyncGenerator<KubeNode[]> {
  yield* (await openCluster(options)).pages();
}

export async function openCluster(options: NodeOptions): Promise<Cluster> {
  if (options.nodes === undefined)
    return (await import("./live-cluster.ts")).openLiveCluster(options);
  const snapshot = await (await import("./cluster-snapshot.ts")).readClusterSnapshot(options.nodes);
  return {
    async *pages() {
      yield snapshot.nodes;
    },
    node: async (name) => snapshot.nodes.find(({ metadata }) => metadata.name === name),
    claimZones: async (claim) => snapshot.claimZones(claim),
  };
}
