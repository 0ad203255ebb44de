/** From lookups, live or from a snapshot, to the facts that a policy needs. It never rejects. */
import type { Instance, InstanceTypeInfo, SpotInstanceRequest } from "@aws-sdk/client-ec2";
import { messageOf } from "../base/errors.ts";
import type { StringMap } from "../base/maps.ts";
import type { NodeView } from "../model/node.ts";
import type { AttachedKind, Policy } from "../model/policy.ts";
import type { InstanceRef } from "../model/provider-id.ts";
import { readNodeRecord } from "../model/record.ts";
import { pickFields, ROOT_SHAPES, type Fields } from "../model/shapes.ts";
import { isClaimVolumeTag } from "../model/tag-keys.ts";
import {
  instanceFacts,
  resourceFacts,
  tagMap,
  type Facts,
  type InstanceFacts,
  type Resource,
  type TagList,
} from "./facts.ts";

export interface Subject extends InstanceRef {
  urgent: boolean;
}

/** Each gives nothing where the answer lacks the thing, and rejects where there is no answer. */
export interface Lookups {
  instance(subject: Subject): Promise<Instance | undefined>;
  spotRequest(subject: Subject): Promise<SpotInstanceRequest | "denied" | undefined>;
  instanceType(subject: Subject, type: string): Promise<InstanceTypeInfo | undefined>;
  groupTags(subject: Subject, name: string): Promise<TagList>;
  attachedTags(subject: Subject, kind: AttachedKind, id: string): Promise<TagList>;
}

export interface Request {
  policy: Policy;
  lookups: Lookups;
  subject: Subject;
  attached: readonly AttachedKind[];
  /** Known from an earlier reading, which saves asking for a spot request. */
  isOnDemand?: boolean;
}

// Nodes of one type or group share one copy of its facts.
const sharedTypes = new WeakMap<object, { policy: Policy; fields: Fields }>();
const sharedGroups = new WeakMap<object, StringMap>();

/** The kinds that the policy tags, and those that an earlier one did and that are not clean yet. */
export function attachedKinds(policy: Policy, node: NodeView): AttachedKind[] {
  return [
    ...new Set([...policy.needs.attached, ...readNodeRecord(node, policy.owner).record.tagged]),
  ];
}

export async function gatherFacts({
  policy,
  lookups,
  subject,
  attached,
  isOnDemand,
}: Request): Promise<Facts> {
  const { reads, groupTags } = policy.needs;
  const facts: Facts = {};
  async function ask<Value>(
    what: string,
    answer: Promise<Value | undefined>,
  ): Promise<Value | undefined> {
    try {
      const value = await answer;
      if (value === undefined)
        facts.gap ??= { reason: "not-found", message: `${what} was not found` };
      return value;
    } catch (error) {
      facts.gap = { reason: "lookup-failed", message: messageOf(error) };
      return undefined;
    }
  }

  // Asked beside the instance and not after it, which halves a spot node's wait.
  const earlySpot = reads.spot && !isOnDemand ? lookups.spotRequest(subject) : undefined;
  earlySpot?.catch(() => {});
  const trim = (found: Instance | undefined): InstanceFacts | undefined =>
    found && instanceFacts(policy, found, attached.length > 0);
  const instance = await ask("the instance", lookups.instance(subject).then(trim));
  if (!instance) return facts;
  // EC2 strips a terminated instance of fields, which must not strip the node of labels.
  if (instance.isGone)
    return { gap: { reason: "instance-gone", message: "the instance is terminating" } };
  facts.instance = instance;

  const [spot, type, group] = await Promise.all([
    reads.spot && instance.hasSpotRequest
      ? ask("the spot request", earlySpot ?? lookups.spotRequest(subject))
      : ("none" as const),
    reads.instanceType &&
      ask(`the instance type ${instance.type}`, lookups.instanceType(subject, instance.type)),
    groupTags && instance.group !== undefined
      ? ask(`the Auto Scaling group ${instance.group}`, lookups.groupTags(subject, instance.group))
      : undefined,
  ]);
  facts.spot =
    typeof spot === "object" ? pickFields(spot, ROOT_SHAPES.spot, reads.spot ?? "all") : spot;
  if (type) facts.instanceType = typeFields(policy, type);
  if (group) facts.groupTags = groupTagMap(group);
  return facts;
}

/** Read apart from the rest, so that EC2 tags never delay a node's labels or its gate. */
export async function gatherAttached(
  { policy, lookups, subject, attached: kinds }: Request,
  instance: InstanceFacts,
): Promise<{ attached: Facts["attached"]; error?: unknown }> {
  const attached: Partial<Record<AttachedKind, Resource[]>> = {};
  let failure: unknown;
  const read = async (kind: AttachedKind, id: string): Promise<Resource[]> => {
    const tags = await lookups.attachedTags(subject, kind, id);
    const isOurs = tags && !tags.some(({ Key = "" }) => isClaimVolumeTag(Key));
    return isOurs ? [resourceFacts(policy, id, tags)] : [];
  };
  await Promise.all(
    kinds.map(async (kind) => {
      try {
        const ids = instance.attachedIds?.[kind];
        if (ids) attached[kind] = (await Promise.all(ids.map((id) => read(kind, id)))).flat();
      } catch (error) {
        failure = error;
      }
    }),
  );
  return { attached, error: failure };
}

function typeFields(policy: Policy, info: InstanceTypeInfo): Fields {
  let shared = sharedTypes.get(info);
  if (shared?.policy !== policy) {
    shared = {
      policy,
      fields: pickFields(info, ROOT_SHAPES.instanceType, policy.needs.reads.instanceType ?? "all"),
    };
    sharedTypes.set(info, shared);
  }
  return shared.fields;
}

function groupTagMap(tags: NonNullable<TagList>): StringMap {
  const map = sharedGroups.get(tags) ?? tagMap(tags);
  sharedGroups.set(tags, map);
  return map;
}
