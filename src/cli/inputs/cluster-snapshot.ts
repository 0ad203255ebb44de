/** An offline stand-in for the cluster: what kubectl printed. */
import * as z from "zod";
import type { KubeNode } from "../../model/node.ts";
import { PodViewer, type KubeDaemonSet, type PodView } from "../../model/pod.ts";
import { claimZones, type PersistentVolume, type VolumeClaim } from "../../plan/claim-zones.ts";
import { Unavailable, type Cluster, type Wanted } from "./cluster.ts";
import { daemonSetSchema, nodeSchema, otherSchema, podSchema } from "./kube-schemas.ts";
import { nodeShrinker } from "./shrink-node.ts";
import { isRegularFile, notOutputOf, readSnapshot, type SnapshotItem } from "./snapshot-file.ts";

const COMMAND = "kubectl get nodes -o json";
const PAGE_SIZE = 200;
const KINDS = [
  "Node",
  "Pod",
  "DaemonSet",
  "PersistentVolume",
  "PersistentVolumeClaim",
  "NodeClaim",
];

// The API's own lists give no kind for their items.
const kindSchema = z.object({
  kind: z.enum(KINDS, `expected one of ${KINDS.join(", ")}`).default("Node"),
});

interface Contents {
  /** Every kind that the file holds, whether or not it was kept. */
  kinds: Set<string>;
  nodes: Map<string, KubeNode>;
  pods: PodView[];
  daemonSets: KubeDaemonSet[];
  /** By `KIND NAMESPACE/NAME`. */
  others: Map<string, z.output<typeof otherSchema> & { kind: string }>;
}

export function openClusterSnapshot(path: string, wanted: Wanted): Cluster {
  let reading: Promise<Contents> | undefined;
  const contents = (): Promise<Contents> => (reading ??= readContents(path, wanted));
  const require = async (kind: string, plural: string): Promise<Contents> => {
    if ((await contents()).kinds.has(kind)) return contents();
    throw new Unavailable(
      `${path} lists no ${plural}; save \`kubectl get nodes,pods,daemonsets -A -o json\``,
    );
  };
  let searching: Promise<KubeNode[]> | undefined;
  const nodesMentioning = async (word: string | undefined): Promise<Iterable<KubeNode>> => {
    const words = wanted.searchFor ?? [];
    if (word !== undefined && words.includes(word) && !reading && (await isRegularFile(path)))
      return (searching ??= search(path, words));
    return (await contents()).nodes.values();
  };
  return {
    async *pages({ withLabel } = {}) {
      const page: KubeNode[] = [];
      for (const node of await nodesMentioning(withLabel)) {
        if (withLabel === undefined || Object.hasOwn(node.metadata.labels ?? {}, withLabel))
          page.push(node);
        if (page.length === PAGE_SIZE) yield page.splice(0);
      }
      yield page;
    },
    async *regions() {},
    async node(name) {
      for (const node of await nodesMentioning(name))
        if (node.metadata.name === name || node.spec?.providerID?.endsWith(`/${name}`)) return node;
      return undefined;
    },
    async *nodeClaims() {
      const claims = [...(await contents()).others.values()].filter(
        ({ kind }) => kind === "NodeClaim",
      );
      if (claims.length === 0)
        throw new Unavailable(
          `${path} lists no NodeClaims; save \`kubectl get nodes,nodeclaims -o json\``,
        );
      yield claims;
    },
    async claimZones(name) {
      const { others } = await contents();
      const claim = others.get(`PersistentVolumeClaim ${name}`) as VolumeClaim | undefined;
      const volume = others.get(`PersistentVolume /${claim?.spec?.volumeName}`) as
        PersistentVolume | undefined;
      return claimZones(name, claim, volume);
    },
    async *pods() {
      yield (await require("Pod", "pods")).pods;
    },
    daemonSets: async () => (await require("DaemonSet", "DaemonSets")).daemonSets,
  };
}

async function readContents(path: string, wanted: Wanted): Promise<Contents> {
  const contents: Contents = {
    kinds: new Set(),
    nodes: new Map(),
    pods: [],
    daemonSets: [],
    others: new Map(),
  };
  const shrink = nodeShrinker();
  const viewer = new PodViewer();
  for await (const item of objectsIn(path)) {
    const { kind } = item.check(kindSchema);
    contents.kinds.add(kind);
    if (kind === "Node") {
      const node = shrink(item.check(nodeSchema));
      contents.nodes.set(node.metadata.name, node);
    } else if (kind === "Pod") {
      const pod = wanted.pods ? viewer.view(item.check(podSchema)) : undefined;
      if (pod) contents.pods.push(pod);
    } else if (kind === "DaemonSet") contents.daemonSets.push(item.check(daemonSetSchema));
    else {
      const other = { ...item.check(otherSchema), kind };
      contents.others.set(
        `${kind} ${other.metadata.namespace ?? ""}/${other.metadata.name}`,
        other,
      );
    }
  }
  const [other] = contents.kinds;
  if (contents.nodes.size === 0 && other)
    throw notOutputOf(path, COMMAND, `it lists no nodes, only other kinds such as ${other}`);
  return contents;
}

/** Parses only the objects that mention one of the `words`. */
async function search(path: string, words: readonly string[]): Promise<KubeNode[]> {
  const [nodes, shrink] = [[] as KubeNode[], nodeShrinker()];
  for await (const item of objectsIn(path)) {
    if (words.some((word) => item.mentions(word)) && item.check(kindSchema).kind === "Node")
      nodes.push(shrink(item.check(nodeSchema)));
  }
  return nodes;
}

async function* objectsIn(path: string): AsyncGenerator<SnapshotItem> {
  for await (const item of readSnapshot(path, COMMAND)) {
    if (item.list === "items" || item.list === "") yield item;
    else if (item.list === undefined && !isEmptiedList(item)) yield item;
  }
}

/** Whether the rest of a document is a list's frame. For one name, kubectl prints the object alone. */
function isEmptiedList(item: SnapshotItem): boolean {
  if (Object(item.value).metadata?.name !== undefined) return false;
  const empty = z.array(z.never("expected an object"), "expected a list");
  const kind = z.enum(["List", "NodeList"], "expected List or NodeList").optional();
  item.check<unknown>(
    Array.isArray(item.value)
      ? empty
      : z.object({ kind, items: empty }, "expected JSON or YAML, not a table"),
  );
  return true;
}
