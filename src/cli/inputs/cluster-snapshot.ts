/** An offline stand-in for the cluster: what kubectl printed. */
import * as z from "zod";
import type { KubeNode } from "../../model/node.ts";
import { EFFECTS } from "../../model/taints.ts";
import { claimZones, type PersistentVolume, type VolumeClaim } from "../../plan/claim-zones.ts";
import type { ClaimZones } from "../../plan/pins.ts";
import { listOf, readJson, text } from "./snapshot-file.ts";

const KINDS = ["Node", "PersistentVolume", "PersistentVolumeClaim"] as const;

const time = z.string().nullish();
const strings = z.record(z.string(), z.string()).optional();
const kubeObject = z.object({
  kind: z.enum(KINDS, `expected one of ${KINDS.join(", ")}`).default("Node"),
  metadata: z.object({
    name: z.string(),
    namespace: text,
    uid: text,
    // A node with no such time is taken to be still registering, which a listed one is not.
    creationTimestamp: time.transform((typed) => typed ?? new Date(0).toISOString()),
    deletionTimestamp: text,
    labels: strings,
    annotations: strings,
  }),
  spec: z
    .looseObject({
      providerID: text,
      unschedulable: z.boolean().optional(),
      taints: listOf(z.object({ key: z.string(), value: text, effect: z.enum(EFFECTS) })),
    })
    .optional(),
  status: z
    .object({
      conditions: listOf(
        z.object({ type: z.string(), status: z.string(), lastTransitionTime: time }),
      ),
      capacity: strings,
      allocatable: strings,
      nodeInfo: z.object({ osImage: text, kubeletVersion: text }).optional(),
    })
    .optional(),
});

export interface ClusterSnapshot {
  nodes: KubeNode[];
  claimZones(name: string): ClaimZones;
}

export async function readClusterSnapshot(path: string): Promise<ClusterSnapshot> {
  // For one name, kubectl prints the object alone.
  const asList = (json: unknown): unknown =>
    Object(json).metadata?.name === undefined ? json : { items: [json] };
  const schema = z.preprocess(asList, z.object({ items: z.array(kubeObject) }));
  const { items } = await readJson(path, schema, "kubectl get nodes -o json");
  const ofKind = (wanted: string): typeof items => items.filter(({ kind }) => kind === wanted);
  const nodes = ofKind("Node");
  if (nodes.length === 0 && items.length > 0)
    throw new Error(`${path} lists no nodes, only other kinds such as ${items[0]?.kind}`);
  return {
    nodes,
    claimZones(name: string): ClaimZones {
      const claims = ofKind("PersistentVolumeClaim") as VolumeClaim[];
      const claim = claims.find(
        ({ metadata }) => `${metadata.namespace}/${metadata.name}` === name,
      );
      const volume = (ofKind("PersistentVolume") as PersistentVolume[]).find(
        ({ metadata }) => metadata.name === claim?.spec?.volumeName,
      );
      return claimZones(name, claim, volume);
    },
  };
}
