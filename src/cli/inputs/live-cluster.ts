import { retry } from "../../base/retry.ts";
import { hasCode, KubeClient } from "../../kube/client.ts";
import { listPages, type Listing } from "../../kube/list.ts";
import { getNode } from "../../kube/nodes.ts";
import { readClaimZones } from "../../kube/volume-claims.ts";
import { NODE_CLAIMS, type KubeNodeClaim } from "../../model/node-claim.ts";
import type { KubeNode } from "../../model/node.ts";
import { PodViewer, type KubeDaemonSet, type KubePod } from "../../model/pod.ts";
import type { GlobalOptions } from "../definitions/options.ts";
import { Unavailable, type Cluster } from "./cluster.ts";

// EC2 takes 200 values in one filter, so a page of nodes makes one full call.
const NODES: Listing = { resource: "nodes", path: "/api/v1/nodes", pageSize: 200 };
const PODS: Listing = { resource: "pods", path: "/api/v1/pods", pageSize: 500 };
const DAEMON_SETS: Listing = {
  resource: "daemonsets",
  path: "/apis/apps/v1/daemonsets",
  pageSize: 500,
};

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
    pages: ({ withLabel, pageSize = NODES.pageSize } = {}) =>
      listPages<KubeNode>(client, { ...NODES, labelSelector: withLabel, pageSize }),
    node: (name) => retry(() => getNode(client, name)),
    async *nodeClaims() {
      const listing = { resource: NODE_CLAIMS.plural, path: NODE_CLAIMS.path, pageSize: 500 };
      try {
        yield* listPages<KubeNodeClaim>(client, listing);
      } catch (error) {
        throw hasCode(error, 403, 404) ? new Unavailable(error.message, { cause: error }) : error;
      }
    },
    claimZones: (claim) => retry(() => readClaimZones(client, claim)),
    async *pods() {
      const viewer = new PodViewer();
      for await (const page of listIfAllowed<KubePod>(client, PODS))
        yield page.flatMap((pod) => viewer.view(pod) ?? []);
    },
    async daemonSets() {
      const all: KubeDaemonSet[] = [];
      for await (const page of listIfAllowed<KubeDaemonSet>(client, DAEMON_SETS)) all.push(...page);
      return all;
    },
  };
}

async function* listIfAllowed<Item>(client: KubeClient, listing: Listing): AsyncGenerator<Item[]> {
  try {
    yield* listPages<Item>(client, listing);
  } catch (error) {
    if (!hasCode(error, 403)) throw error;
    throw new Unavailable(`you may not list ${listing.resource} in all namespaces`, {
      cause: error,
    });
  }
}
