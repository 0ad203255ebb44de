import { retry } from "../../base/retry.ts";
import { hasCode, KubeClient } from "../../kube/client.ts";
import { first, list, type ListOptions, type Resource } from "../../kube/list-watch.ts";
import { NODE_WITH_CAPACITY } from "../../kube/node-protobuf.ts";
import { getNode, NODES } from "../../kube/nodes.ts";
import { POD } from "../../kube/pod-protobuf.ts";
import { readClaimZones } from "../../kube/volume-claims.ts";
import { REGION_LABEL } from "../../model/keys.ts";
import { NODE_CLAIMS, type KubeNodeClaim } from "../../model/node-claim.ts";
import { viewNode, type KubeNode } from "../../model/node.ts";
import { PodViewer, type KubeDaemonSet, type KubePod } from "../../model/pod.ts";
import type { GlobalOptions } from "../definitions/options.ts";
import { Unavailable, type Cluster } from "./cluster.ts";

// Larger pages cost the API server less CPU in all, and cost us more memory.
const PODS: Resource = { plural: "pods", path: "/api/v1/pods", protobuf: POD, pageSize: 1000 };
const DAEMON_SETS: Resource = { plural: "daemonsets", path: "/apis/apps/v1/daemonsets" };

/** A kubelet can invent regions, and each costs two calls. */
const MAX_REGIONS = 4;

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
    pages: ({ withLabel } = {}) =>
      listPages<KubeNode>(
        client,
        { ...NODES, protobuf: NODE_WITH_CAPACITY },
        // Only `explain` selects by label, and it writes nothing.
        { labelSelector: withLabel, fromCache: withLabel !== undefined },
      ),
    regions: () => regionsOf(client),
    node: (name) => retry(() => getNode(client, name)),
    async *nodeClaims() {
      try {
        yield* listPages<KubeNodeClaim>(client, NODE_CLAIMS);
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

/** Asks for one node at a time, each from a region not yet seen, so that the fleet is never listed. */
async function* regionsOf(client: KubeClient): AsyncGenerator<string | undefined> {
  const seen: string[] = [];
  while (seen.length < MAX_REGIONS) {
    const labelSelector =
      seen.length > 0 ? `${REGION_LABEL},${REGION_LABEL} notin (${seen.join()})` : undefined;
    const node = await first<KubeNode>(client, NODES, labelSelector);
    if (!node) return;
    const { instance, labels } = viewNode(node);
    if (typeof instance === "object") yield instance.region;
    seen.push(labels[REGION_LABEL] ?? "");
  }
}

async function* listIfAllowed<Item>(
  client: KubeClient,
  resource: Resource,
): AsyncGenerator<Item[]> {
  try {
    yield* listPages<Item>(client, resource);
  } catch (error) {
    if (!hasCode(error, 403)) throw error;
    throw new Unavailable(`you may not list ${resource.plural} in all namespaces`, {
      cause: error,
    });
  }
}

async function* listPages<Item>(
  client: KubeClient,
  resource: Resource,
  options?: ListOptions,
): AsyncGenerator<Item[]> {
  for await (const { items } of list<Item>(client, resource, options)) yield items;
}
