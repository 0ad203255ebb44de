/** Offline stand-ins for the cluster and for AWS: the JSON that kubectl and the AWS CLI print. */
import type { Instance, InstanceTypeInfo, SpotInstanceRequest } from "@aws-sdk/client-ec2";
import * as z from "zod";
import { toDotPath } from "zod/v4/core";
import { messageOf } from "../../base/errors.ts";
import { readText } from "../../base/read-text.ts";
import type { TagList } from "../../facts/facts.ts";
import type { Lookups } from "../../facts/gather.ts";
import type { KubeNode } from "../../model/node.ts";
import { EFFECTS } from "../../model/taints.ts";
import { claimZones, type PersistentVolume, type VolumeClaim } from "../../plan/claim-zones.ts";
import type { ClaimZones } from "../../plan/pins.ts";

// Just under the longest string that Node.js can hold.
const MAX_SNAPSHOT_BYTES = 500 * 1024 * 1024;

const KINDS = ["Node", "PersistentVolume", "PersistentVolumeClaim"] as const;

const text = z.string().optional();
const time = z.string().nullish();
const strings = z.record(z.string(), z.string()).optional();
const listOf = <Item extends z.ZodType>(item: Item): z.ZodOptional<z.ZodArray<Item>> =>
  z.array(item).optional();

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

const tags = listOf(z.object({ Key: z.string(), Value: text }));
const describeResult = z
  .object({
    Reservations: listOf(
      z.object({ Instances: z.array(z.looseObject({ InstanceId: z.string(), Tags: tags })) }),
    ),
    SpotInstanceRequests: listOf(z.looseObject({ InstanceId: text })),
    InstanceTypes: listOf(z.looseObject({ InstanceType: z.string() })),
    AutoScalingGroups: listOf(z.object({ AutoScalingGroupName: z.string(), Tags: tags })),
    Volumes: listOf(z.object({ VolumeId: z.string(), Tags: tags })),
    NetworkInterfaces: listOf(z.object({ NetworkInterfaceId: z.string(), TagSet: tags })),
  })
  .refine((result) => Object.keys(result).length > 0, "it has no Reservations; leave out --query");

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

export async function readAwsSnapshot(paths: readonly string[]): Promise<Lookups> {
  const instances = new Map<string, Instance>();
  const spotRequests = new Map<string, SpotInstanceRequest>();
  const types = new Map<string, InstanceTypeInfo>();
  const groups = new Map<string, TagList>();
  const attached = new Map<string, TagList>();
  for (const path of paths) {
    const result = await readJson(path, describeResult, "aws ec2 describe-instances --output json");
    for (const item of result.Reservations?.flatMap(({ Instances }) => Instances) ?? [])
      instances.set(item.InstanceId, item);
    for (const item of result.SpotInstanceRequests ?? [])
      spotRequests.set(item.InstanceId ?? "", item);
    for (const item of result.InstanceTypes ?? [])
      types.set(item.InstanceType, item as InstanceTypeInfo);
    for (const item of result.AutoScalingGroups ?? [])
      groups.set(item.AutoScalingGroupName, item.Tags ?? []);
    for (const item of result.Volumes ?? []) attached.set(item.VolumeId, item.Tags ?? []);
    for (const item of result.NetworkInterfaces ?? [])
      attached.set(item.NetworkInterfaceId, item.TagSet ?? []);
  }
  return {
    instance: async ({ id }) => instances.get(id),
    spotRequest: async ({ id }) => spotRequests.get(id),
    instanceType: async (_, type) => types.get(type),
    groupTags: async (_, name) => groups.get(name),
    attachedTags: async (_subject, _kind, id) => attached.get(id),
  };
}

async function readJson<Result>(
  path: string,
  schema: z.ZodType<Result>,
  command: string,
): Promise<Result> {
  const content = await readText(path, MAX_SNAPSHOT_BYTES);
  try {
    return schema.parse(JSON.parse(content));
  } catch (error) {
    const [issue] = error instanceof z.ZodError ? error.issues : [];
    const cause = issue
      ? [toDotPath(issue.path), issue.message].filter(Boolean).join(": ")
      : messageOf(error);
    throw new Error(`${path} is not the output of \`${command}\`: ${cause}`, { cause: error });
  }
}
