/** The cluster's Auto Scaling groups, live or from a snapshot, those without a node included. */
import type { AutoScalingGroup } from "@aws-sdk/client-auto-scaling";
import * as z from "zod";
import { messageOf } from "../../base/errors.ts";
import { groupKnown } from "../../base/maps.ts";
import { retry } from "../../base/retry.ts";
import { deniedSources, gatherFacts, type Lookups } from "../../facts/gather.ts";
import { autoScalingGroup } from "../../facts/sources/auto-scaling-group.ts";
import { instance as instanceSource } from "../../facts/sources/instance.ts";
import type { Source } from "../../facts/sources/source.ts";
import { viewNode } from "../../model/node.ts";
import type { Policy } from "../../model/policy.ts";
import type { Surveyed } from "../../plan/fleet.ts";
import { belongsTo, launchVariants, type DescribedGroup } from "../../plan/hints-groups.ts";
import { listOf, notOutputOf, text } from "./snapshot-file.ts";

export interface ScalingGroups {
  described: Map<string, DescribedGroup>;
  /** Why some group may be missing from `described`, or incomplete. */
  errors: string[];
  warnings: string[];
}

interface Listed {
  description: AutoScalingGroup;
  region: string | undefined;
}

const amount = z.number().optional();
const groupSchema = z.object({
  AutoScalingGroupName: z.string(),
  MinSize: amount,
  AvailabilityZones: listOf(z.string()),
  VPCZoneIdentifier: text,
  Tags: listOf(
    z.object({ Key: z.string(), Value: text, PropagateAtLaunch: z.boolean().optional() }),
  ),
  MixedInstancesPolicy: z
    .object({
      LaunchTemplate: z
        .object({
          Overrides: listOf(
            z.object({ InstanceType: text, InstanceRequirements: z.unknown().optional() }),
          ),
        })
        .optional(),
      InstancesDistribution: z
        .object({ OnDemandBaseCapacity: amount, OnDemandPercentageAboveBaseCapacity: amount })
        .optional(),
    })
    .optional(),
});

export async function readScalingGroups(
  policy: Policy,
  fleet: readonly Surveyed[],
  lookups: Lookups,
): Promise<ScalingGroups> {
  const result: ScalingGroups = { described: new Map(), errors: [], warnings: [] };
  const known = fleet.filter(({ facts }) => facts.instance && !facts.gap);
  const members = groupKnown(known, ({ facts }) => facts.instance?.group);
  const cluster = policy.clusterName ?? commonest(known, ({ facts }) => facts.instance?.cluster);
  const region = commonest(known, ({ node }) =>
    typeof node.instance === "string" ? undefined : node.instance.region,
  );
  let descriptions: AutoScalingGroup[];
  try {
    descriptions = lookups.all?.(autoScalingGroup).map(checkGroup) ?? (await listGroups(region));
  } catch (error) {
    return { ...result, errors: [messageOf(error)] };
  }

  const empty: string[] = [];
  for (const description of descriptions) {
    const name = description.AutoScalingGroupName ?? "";
    const [member] = members.get(name) ?? [];
    if (!member && (cluster === undefined || !belongsTo(cluster, description))) continue;
    if (!member && policy.nodeSelector.length > 0) empty.push(name);
    else {
      const variants = await readVariants(policy, lookups, { description, region }, member);
      result.described.set(name, { description, variants });
      const gaps = variants.flatMap(({ facts }) => facts.gap ?? deniedSources(facts));
      result.errors.push(...new Set(gaps.map(({ message }) => message)));
    }
  }
  const missing = [...members.keys()].find((name) => !result.described.has(name));
  if (missing !== undefined) {
    const remedy = lookups.all
      ? `; give --instances the output of \`${autoScalingGroup.command}\``
      : "";
    result.errors.push(`the Auto Scaling group ${missing} was not found${remedy}`);
  }
  if (cluster === undefined) {
    // With no node either, nothing at all has been checked.
    (known.length > 0 ? result.warnings : result.errors).push(
      "no instance names the cluster, so its empty groups cannot be found; set cluster_name",
    );
  }
  if (empty.length > 0) {
    result.warnings.push(
      `${empty.join(", ")}: no node matches node_selector, so it is not known whether the rules apply`,
    );
  }
  return result;
}

/** The rules see each made-up instance with the real facts of its type, subnet and node group. */
function readVariants(
  policy: Policy,
  lookups: Lookups,
  { description, region }: Listed,
  member: Surveyed | undefined,
): Promise<Surveyed[]> {
  return Promise.all(
    launchVariants(policy, description, member).map(async (instance): Promise<Surveyed> => {
      const madeUp = new Map<Source, object>([
        [instanceSource, instance],
        [autoScalingGroup, description],
      ]);
      const get: Lookups["get"] = async (source, key, subject, trim) =>
        madeUp.has(source)
          ? trim(madeUp.get(source) as never)
          : lookups.get(source, key, subject, trim);
      const name = instance.InstanceId ?? "";
      const subject = { id: name, zone: "", region, urgent: false };
      const facts = await gatherFacts({ policy, lookups: { get }, subject, attached: [] });
      const metadata = { name, creationTimestamp: new Date(0).toISOString() };
      return { node: viewNode({ metadata, spec: { providerID: `aws:///${name}` } }), facts };
    }),
  );
}

async function listGroups(region: string | undefined): Promise<AutoScalingGroup[]> {
  const api = new (await import("../../aws/api.ts")).RegionApi(region, {});
  // A request that names no group lists them all, so the key is not used.
  const every = {
    ...autoScalingGroup,
    request: () => ({ IncludeInstances: false, MaxRecords: 100 }),
  };
  try {
    return [...(await retry(() => api.describe(every, [""], async () => {}))).values()];
  } finally {
    api.close();
  }
}

function checkGroup(item: unknown): AutoScalingGroup {
  const { data, error } = groupSchema.safeParse(item);
  if (data) return data as AutoScalingGroup;
  const cause = error.issues.map(({ path, message }) => `${path.join(".")}: ${message}`).join("; ");
  throw notOutputOf("--instances", autoScalingGroup.command, cause);
}

/** One node that names another cluster's instance must not decide the answer. */
function commonest(
  fleet: readonly Surveyed[],
  valueOf: (member: Surveyed) => string | undefined,
): string | undefined {
  return [...groupKnown(fleet, valueOf)].sort(([, a], [, b]) => b.length - a.length)[0]?.[0];
}
