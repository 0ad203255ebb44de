/** The table of sources. A new one is registered here, and its SDK command in aws/sdk/. */
import type { AttachedKind, Policy } from "../../model/policy.ts";
import type { FieldType } from "../../model/shapes.ts";
import { autoScalingGroup } from "./auto-scaling-group.ts";
import { image } from "./image.ts";
import { instanceType } from "./instance-type.ts";
import { instance, INSTANCE_SHAPE } from "./instance.ts";
import { networkInterfaces } from "./network-interfaces.ts";
import { nodeGroup } from "./node-group.ts";
import type { AttachedSource, RelatedSource, Source } from "./source.ts";
import { spot } from "./spot.ts";
import { subnet } from "./subnet.ts";
import { volumes } from "./volumes.ts";

export const RELATED_SOURCES: readonly RelatedSource[] = [
  spot,
  instanceType,
  subnet,
  image,
  nodeGroup,
  autoScalingGroup,
];

export const ATTACHED_SOURCES: Readonly<Record<AttachedKind, AttachedSource>> = {
  volumes,
  network_interfaces: networkInterfaces,
};

export const SOURCES: readonly Source[] = [
  instance,
  ...RELATED_SOURCES,
  ...Object.values(ATTACHED_SOURCES),
];

/** The CEL variables that hold what AWS describes, each with its shape. */
export const VARIABLE_SHAPES: Readonly<Record<string, FieldType>> = Object.fromEntries([
  [instance.name, INSTANCE_SHAPE],
  ...RELATED_SOURCES.flatMap(({ name, shape }) => (shape ? [[name, shape]] : [])),
]);

export function relatedSourcesOf({ needs }: Policy): RelatedSource[] {
  return RELATED_SOURCES.filter(({ name }) => needs.reads[name] !== undefined);
}

/** Every source that the policy calls, and so every right to describe that it needs. */
export function sourcesOf(policy: Policy): Source[] {
  const attached = policy.needs.attached.map((kind) => ATTACHED_SOURCES[kind]);
  return [instance, ...relatedSourcesOf(policy), ...attached];
}

/** Whether the policy depends on the instance's tags, which can appear some time after its launch. */
export function dependsOnInstanceTags(policy: Policy): boolean {
  const { tags, cluster, instance: fields } = policy.needs.reads;
  return (
    (tags ?? cluster) !== undefined ||
    fields === "all" ||
    fields?.has("Tags") === true ||
    relatedSourcesOf(policy).some(({ isKeyedByTags }) => isKeyedByTags)
  );
}

/** Whether the policy depends on anything that can change while an instance runs. */
export function dependsOnChangingFacts(policy: Policy): boolean {
  return (
    dependsOnInstanceTags(policy) ||
    policy.ec2Tags.length > 0 ||
    relatedSourcesOf(policy).some(({ cache }) => cache === "resync")
  );
}
