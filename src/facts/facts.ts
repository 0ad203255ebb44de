/** What AWS says about a node's instance, trimmed to what the policy reads. */
import type { Instance } from "@aws-sdk/client-ec2";
import type { StringMap } from "../base/maps.ts";
import type { Why } from "../model/outcome.ts";
import { includesKey, writesTag, type AttachedKind, type Policy } from "../model/policy.ts";
import { isRecordKey, parseTagRecord, recordTag } from "../model/record.ts";
import { pickFields, type Fields } from "../model/shapes.ts";
import { AUTOSCALER_TEMPLATE, listTagTarget } from "../model/tag-lists.ts";
import { autoScalingGroup } from "./sources/auto-scaling-group.ts";
import { ATTACHED_SOURCES } from "./sources/index.ts";
import { INSTANCE_SHAPE } from "./sources/instance.ts";
import type { RelatedSource } from "./sources/source.ts";
import { AUTO_SCALING_GROUP_TAG, clusterOf, tagMap, tagValue, type TagList } from "./tags.ts";

export interface Facts {
  instance?: InstanceFacts;
  /** By the name of the source, for each one that the policy reads. */
  related?: Readonly<Record<string, Reading>>;
  /**
   * Why something that should be readable is not. While there is a gap, nothing is removed and the
   * gate stays. A denied source is no gap: it affects only the rules that read it.
   */
  gap?: Why;
  /** What a failed call threw. */
  error?: unknown;
  /** Read after the rest, for EC2 tags only. A kind that is missing here is unknown. */
  attached?: Partial<Record<AttachedKind, readonly Resource[]>>;
  /** The earlier policy that these facts were read for, if it is not the present one. */
  trimmedFor?: Policy;
}

/** What one source says about one instance. `absent` means that the instance has no such item. */
export type Reading =
  { state: "known"; fields: Fields } | { state: "absent" } | { state: "unknown"; why: Why };

export const ABSENT: Reading = { state: "absent" };

export interface Resource {
  id: string;
  /** Only the tags that the policy reads or writes. */
  tags: StringMap;
  /** How many of all its tags count towards EC2's limit. */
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
  /** The Auto Scaling group's name. */
  group?: string;
  fields: Fields;
  attachedIds?: Record<AttachedKind, string[]>;
}

export function instanceFacts(
  policy: Policy,
  instance: Instance,
  withAttached: boolean,
): InstanceFacts {
  const tags = instance.Tags ?? [];
  const resource = resourceFacts(policy, instance.InstanceId ?? "", tags);
  const wanted = policy.needs.reads.instance ?? new Set();
  const visible = includesKey(wanted, "Tags")
    ? { ...instance, Tags: tags.filter(({ Key = "" }) => !isHiddenTag(policy, Key)) }
    : instance;
  return {
    id: resource.id,
    tags: resource.tags,
    tagCount: resource.tagCount,
    type: instance.InstanceType ?? "",
    zone: instance.Placement?.AvailabilityZone ?? "",
    hostName: instance.PrivateDnsName ?? "",
    lifecycle: instance.InstanceLifecycle,
    // The SDK declares "Windows", but EC2 sends "windows": https://github.com/aws/aws-sdk-go-v2/issues/2588
    isWindows: instance.Platform?.toLowerCase() === "windows",
    isGone: instance.State?.Name === "terminated" || instance.State?.Name === "shutting-down",
    hasSpotRequest: Boolean(instance.SpotInstanceRequestId),
    hasMetadataTags: instance.MetadataOptions?.InstanceMetadataTags === "enabled",
    cluster: clusterOf(tags),
    group: tagValue(tags, AUTO_SCALING_GROUP_TAG),
    fields: pickFields(visible, INSTANCE_SHAPE, wanted),
    attachedIds: withAttached ? attachedIds(instance) : undefined,
  };
}

export function resourceFacts(policy: Policy, id: string, tags: TagList = []): Resource {
  const recorded = parseTagRecord(tagValue(tags, recordTag(policy.owner)));
  const isRecorded = (key: string): boolean => Array.isArray(recorded) && recorded.includes(key);
  return {
    id,
    tags: tagMap(tags.filter(({ Key = "" }) => usesTag(policy, Key) || isRecorded(Key))),
    tagCount: tags.filter(({ Key }) => !Key?.startsWith("aws:")).length,
  };
}

/** The fields of a source's item that the policy reads. */
export function readingOf(policy: Policy, source: RelatedSource, item: object): Reading {
  const tags = source.tagsOf?.(item);
  const wanted = policy.needs.reads[source.name] ?? "all";
  const fields = source.shape ? pickFields({ ...item, tags }, source.shape, wanted) : { tags };
  return { state: "known", fields };
}

export function fieldsFrom({ related }: Facts, source: string): Fields | undefined {
  const reading = related?.[source];
  return reading?.state === "known" ? reading.fields : undefined;
}

/** The Auto Scaling group's tags, if they were read. */
export function groupTagsOf(facts: Facts): StringMap | undefined {
  return fieldsFrom(facts, autoScalingGroup.name)?.tags as StringMap | undefined;
}

/**
 * Rules do not see the tags that rules write, or a label and a tag could feed each other for ever.
 * The config alone decides this, because whoever can tag the instance can forge the record.
 * A copy of a node group's tag depends on no rule, so it stays visible.
 */
export function isHiddenTag({ ec2Tags }: Policy, key: string): boolean {
  return (
    isRecordKey(key) ||
    ec2Tags.some((rule) => !rule.copies && rule.key === key && rule.resources.includes("instance"))
  );
}

/** Whether a rule names this tag, or `from_tags` turns it into a key. */
export function isInputTag({ needs, fromTags }: Policy, key: string): boolean {
  return (
    (needs.reads.tags !== "all" && includesKey(needs.reads.tags, key)) ||
    fromTags.prefixes.some(({ tag }) => key.startsWith(tag)) ||
    (fromTags.lists && listTagTarget(key) !== undefined)
  );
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

function usesTag(policy: Policy, key: string): boolean {
  return (
    policy.needs.reads.tags === "all" ||
    isInputTag(policy, key) ||
    isRecordKey(key) ||
    key.includes(AUTOSCALER_TEMPLATE) ||
    policy.ec2Tags.some((rule) => writesTag(rule, key))
  );
}

function attachedIds(instance: Instance): Record<AttachedKind, string[]> {
  return {
    volumes: ATTACHED_SOURCES.volumes.keysFor(instance),
    network_interfaces: ATTACHED_SOURCES.network_interfaces.keysFor(instance),
  };
}
