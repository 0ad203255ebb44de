/** An offline stand-in for AWS: what the AWS CLI printed. */
import type { Instance, InstanceTypeInfo, SpotInstanceRequest } from "@aws-sdk/client-ec2";
import * as z from "zod";
import type { TagList } from "../../facts/facts.ts";
import type { Lookups } from "../../facts/gather.ts";
import { listOf, readJson, text } from "./snapshot-file.ts";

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
