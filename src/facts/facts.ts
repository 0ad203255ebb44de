/** What AWS says about a node's instance, trimmed to what the policy reads. */
import type { Instance } from "@aws-sdk/client-ec2";
import { own, type StringMap } from "../base/maps.ts";
import type { Why } from "../model/outcome.ts";
import { includesKey, type AttachedKind, type Policy } from "../model/policy.ts";
import { isRecordKey, parseTagRecord, recordTag } from "../model/record.ts";
import { pickFields, type Fields } from "../model/shapes.ts";
import { AUTOSCALER_TEMPLATE, listTagTarget } from "../model/tag-lists.ts";

/** A part that is needed and absent is unknown, and `gap` says why. */
export interface Facts {
  instance?: InstanceFacts;
  /** `denied`: the right to describe spot requests is optional, so its lack is no gap. */
  spot?: Fields | "none" | "denied";
  instanceType?: Fields;
  groupTags?: StringMap;
  gap?: Why;
  /** Read after the rest, for EC2 tags only. A kind that is absent is unknown. */
  attached?: Partial<Record<AttachedKind, readonly Resource[]>>;
}

export interface Resource {
  id: string;
  /** Only those that the policy reads or writes. */
  tags: StringMap;
  /** Of all tags that count towards EC2's limit. */
  tagCount: number;
}

export interface InstanceFacts extends Resource {
  type: string;
  zone: string;
  hostName: string;
  lifecycle?: string;
  isWindows: boolean;
  isGone: boolean;
  hasSpotRequest: boolean;
  hasMetadataTags: boolean;
  cluster?: string;
  group?: string;
  fields: Fields;
  attachedIds?: Record<AttachedKind, string[]>;
}

export type TagList = readonly { Key?: string; Value?: string }[] | undefined;

const CLUSTER_NAME_TAGS = ["aws:eks:cluster-name", "eks:cluster-name", "eks:eks-cluster-name"];
const CLUSTER_MEMBER_PREFIX = "kubernetes.io/cluster/";

export function instanceFacts(
  policy: Policy,
  instance: Instance,
  withAttached: boolean,
): InstanceFacts {
  const tags = instance.Tags ?? [];
  const tag = (key: string): string | undefined => tags.find(({ Key }) => Key === key)?.Value;
  const membership = tags.find(({ Key }) => Key?.startsWith(CLUSTER_MEMBER_PREFIX))?.Key;
  const resource = resourceFacts(policy, instance.InstanceId ?? "", tags);
  const wanted = policy.needs.reads.instance ?? new Set();
  const hidden = writtenTagKeys(policy, resource.tags);
  const visible = includesKey(wanted, "Tags")
    ? { ...instance, Tags: tags.filter(({ Key = "" }) => !hidden(Key)) }
    : instance;
  return {
    id: resource.id,
    tags: resource.tags,
    tagCount: resource.tagCount,
    type: instance.InstanceType ?? "",
    zone: instance.Placement?.AvailabilityZone ?? "",
    hostName: instance.PrivateDnsName ?? "",
    lifecycle: instance.InstanceLifecycle,
    // The SDK declares "Windows", and EC2 sends "windows".
    isWindows: instance.Platform?.toLowerCase() === "windows",
    isGone: instance.State?.Name === "terminated" || instance.State?.Name === "shutting-down",
    hasSpotRequest: Boolean(instance.SpotInstanceRequestId),
    hasMetadataTags: instance.MetadataOptions?.InstanceMetadataTags === "enabled",
    cluster:
      CLUSTER_NAME_TAGS.map(tag).find(Boolean) ?? membership?.slice(CLUSTER_MEMBER_PREFIX.length),
    group: tag("aws:autoscaling:groupName"),
    fields: pickFields(visible, "Instance", wanted),
    attachedIds: withAttached ? attachedIds(instance) : undefined,
  };
}

export function resourceFacts(policy: Policy, id: string, tags: TagList = []): Resource {
  const recorded = recordedTagKeys(policy, tagMap(tags, isRecordKey));
  return {
    id,
    tags: tagMap(tags, (key) => usesTag(policy, key) || recorded.includes(key)),
    tagCount: tags.filter(({ Key }) => !Key?.startsWith("aws:")).length,
  };
}

/** Sorted by key, because EC2's order varies and a later tag can override an earlier one. */
export function tagMap(tags: TagList = [], keep: (key: string) => boolean = () => true): StringMap {
  const pairs = tags.flatMap(({ Key = "", Value = "" }) =>
    keep(Key) ? [[Key, Value] as const] : [],
  );
  return Object.fromEntries(pairs.sort(([a], [b]) => (a < b ? -1 : 1)));
}

/** Rules do not see the tags that we write, or a label and a tag could feed each other for ever. */
export function writtenTagKeys(policy: Policy, tags: StringMap): (key: string) => boolean {
  const recorded = recordedTagKeys(policy, tags);
  return (key) =>
    isRecordKey(key) ||
    recorded.includes(key) ||
    policy.ec2Tags.some((rule) => rule.key === key && rule.resources.includes("instance"));
}

export function capacityTypeOf({ lifecycle }: InstanceFacts): string {
  if (lifecycle === "spot") return "SPOT";
  return lifecycle === "capacity-block" ? "CAPACITY_BLOCK" : "ON_DEMAND";
}

/** A kubelet can claim any providerID, but its name is tied to its credentials. */
export function isNodeOf(instance: InstanceFacts, nodeName: string): boolean {
  // A VPC's DHCP options can replace the domain, so only the host is compared.
  const host = nodeName.split(".", 1)[0];
  return host !== "" && (host === instance.id || host === instance.hostName.split(".", 1)[0]);
}

function recordedTagKeys(policy: Policy, tags: StringMap): readonly string[] {
  const keys = parseTagRecord(own(tags, recordTag(policy.owner)));
  return typeof keys === "string" ? [] : keys;
}

function usesTag({ needs, fromTags, ec2Tags }: Policy, key: string): boolean {
  return (
    includesKey(needs.reads.tags, key) ||
    isRecordKey(key) ||
    key.startsWith(AUTOSCALER_TEMPLATE) ||
    ec2Tags.some((rule) => rule.key === key) ||
    fromTags.prefixes.some(({ tag }) => key.startsWith(tag)) ||
    (fromTags.lists && listTagTarget(key) !== undefined)
  );
}

function attachedIds(instance: Instance): Record<AttachedKind, string[]> {
  return {
    // A volume that outlives the instance is someone's data, not part of the node.
    volumes: (instance.BlockDeviceMappings ?? []).flatMap(({ Ebs }) =>
      Ebs?.DeleteOnTermination && Ebs.VolumeId ? [Ebs.VolumeId] : [],
    ),
    network_interfaces: (instance.NetworkInterfaces ?? []).flatMap(
      (eni) => eni.NetworkInterfaceId ?? [],
    ),
  };
}
