/** The cluster as commands read it: once, live or from a file. */
import type { KubeNodeClaim } from "../../model/node-claim.ts";
import type { KubeNode } from "../../model/node.ts";
import type { KubeDaemonSet, PodView } from "../../model/pod.ts";
import type { ClaimZones } from "../../plan/pins.ts";
import type { GlobalOptions } from "../definitions/options.ts";

export interface NodeOptions extends GlobalOptions {
  nodes?: string;
}

/** The objects cannot be had. The message says how to provide them. */
export class Unavailable extends Error {}

export interface Cluster {
  pages(options?: { withLabel?: string }): AsyncGenerator<KubeNode[], void>;
  /** The regions that the nodes' labels name. A file gives none, since it answers to an instance's id. */
  regions(): AsyncGenerator<string | undefined>;
  /** A file also answers to an instance's id. */
  node(name: string): Promise<KubeNode | undefined>;
  claimZones(claim: string): Promise<ClaimZones>;
  /** This may throw `Unavailable`. */
  nodeClaims(): AsyncGenerator<KubeNodeClaim[]>;
  /** This and `daemonSets` may throw `Unavailable`. */
  pods(): AsyncGenerator<PodView[]>;
  daemonSets(): Promise<KubeDaemonSet[]>;
}

/** Standard input can be read only once, so a command says beforehand what a file must give it. */
export interface Wanted {
  pods?: boolean;
  /** Files are searched for these names, ids and labels, and read in full only if that is not enough. */
  searchFor?: readonly string[];
}

/** Pages of nodes, from `--nodes FILE` or else the live cluster. */
export async function* readNodes(options: NodeOptions): AsyncGenerator<KubeNode[]> {
  yield* (await openCluster(options)).pages();
}

export async function openCluster(options: NodeOptions, wanted: Wanted = {}): Promise<Cluster> {
  return options.nodes === undefined
    ? (await import("./live-cluster.ts")).openLiveCluster(options)
    : (await import("./cluster-snapshot.ts")).openClusterSnapshot(options.nodes, wanted);
}
