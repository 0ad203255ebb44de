/** The config and the nodes, for commands that read them once. */
import { loadConfig, readConfig } from "../../config/load.ts";
import type { KubeNode } from "../../model/node.ts";
import type { Policy } from "../../model/policy.ts";
import type { GlobalOptions } from "../definitions/options.ts";
import { printNotice } from "../output/terminal.ts";
import type { Cluster } from "./live-cluster.ts";

export interface NodeOptions extends GlobalOptions {
  nodes?: string;
}

/** `likeRun` is for commands that describe `run`, and so must forgive the typos that it forgives. */
export async function loadPolicy({ config }: GlobalOptions, likeRun = false): Promise<Policy> {
  const path = config || undefined;
  const { policy, warnings } = await loadConfig(path, await readConfig(path), likeRun);
  for (const warning of warnings) printNotice(warning);
  return policy;
}

/** Pages of nodes, from `--nodes FILE` or else the live cluster. */
export async function* readNodes(options: NodeOptions): AsyncGenerator<KubeNode[]> {
  yield* (await openCluster(options)).pages();
}

export async function openCluster(options: NodeOptions): Promise<Cluster> {
  if (options.nodes === undefined)
    return (await import("./live-cluster.ts")).openLiveCluster(options);
  const snapshot = await (await import("./snapshot.ts")).readClusterSnapshot(options.nodes);
  return {
    async *pages() {
      yield snapshot.nodes;
    },
    node: async (name) => snapshot.nodes.find(({ metadata }) => metadata.name === name),
    claimZones: async (claim) => snapshot.claimZones(claim),
  };
}
