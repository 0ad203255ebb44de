/** The hint tags that one Auto Scaling group needs, so that it can scale up from zero. */
import type { AutoScalingGroup } from "@aws-sdk/client-auto-scaling";
import type { Instance } from "@aws-sdk/client-ec2";
import { compareText } from "../base/compare-text.ts";
import { own, without, type StringMap } from "../base/maps.ts";
import { groupTagsOf } from "../facts/facts.ts";
import { AUTO_SCALING_GROUP_TAG, tagMap } from "../facts/tags.ts";
import { splitTaintId } from "../model/changes.ts";
import { hintTagKey, readHintTag } from "../model/hint-tags.ts";
import { CAPACITY_TYPE_LABEL, NODE_GROUP_LABEL } from "../model/keys.ts";
import { includesKey, type Policy } from "../model/policy.ts";
import { tagKeyProblem } from "../model/tag-keys.ts";
import type { Surveyed } from "./fleet.ts";
import { tallyKeys, type KeyTally } from "./hints-keys.ts";
import { traitsOf, type Trait } from "./hints-traits.ts";

const MAX_VARIANTS = 1000;
const NODE_GROUP_TAG = "eks:nodegroup-name";

/** A group as Auto Scaling describes it, and a made-up node for each kind that it can launch. */
export interface DescribedGroup {
  description: AutoScalingGroup;
  variants: readonly Surveyed[];
}

export interface GroupHint {
  group: string;
  /** Every hint tag that the rules call for, whether or not the group has it. */
  tags: StringMap;
  /** Those of `tags` that the group lacks, or has with another value. */
  lacking: StringMap;
  /** False where the group's minimum size keeps a node running, which makes hints needless. */
  canBeEmpty: boolean;
  leftOut: LeftOut[];
  warnings: string[];
}

export interface LeftOut extends Pick<KeyTally, "target" | "key"> {
  why: "varies" | "needs-a-node" | "too-long";
}

/** What a group may choose for an instance. An empty list means that its launch template decides. */
type Choices = Record<"type" | "capacity" | "zone" | "subnet", readonly string[] | "any">;

function choicesOf(group: AutoScalingGroup): Choices {
  const mixed = group.MixedInstancesPolicy;
  const overrides = mixed?.LaunchTemplate?.Overrides ?? [];
  const { OnDemandBaseCapacity: base = 0, OnDemandPercentageAboveBaseCapacity: percent = 100 } =
    mixed?.InstancesDistribution ?? {};
  return {
    type: overrides.some(({ InstanceRequirements }) => InstanceRequirements)
      ? "any"
      : overrides.flatMap(({ InstanceType }) => InstanceType ?? []),
    capacity: mixed
      ? [...(base > 0 || percent > 0 ? ["on-demand"] : []), ...(percent < 100 ? ["spot"] : [])]
      : [],
    zone: group.AvailabilityZones ?? [],
    subnet: (group.VPCZoneIdentifier ?? "").split(",").flatMap((id) => id.trim() || []),
  };
}

/**
 * A made-up instance for each combination that the group can launch and the rules can tell apart.
 * What the description does not say is taken from `member`, one of the group's running nodes.
 */
export function launchVariants(
  { needs: { reads } }: Policy,
  group: AutoScalingGroup,
  member: Surveyed | undefined,
): Instance[] {
  const choices = choicesOf(group);
  const running = member?.facts.instance;
  const valuesOf = (trait: keyof Choices, isRead = true): readonly (string | undefined)[] => {
    const values = choices[trait];
    if (values === "any" || values.length === 0) return [undefined];
    return isRead ? values : values.slice(0, 1);
  };
  const readsSubnet = reads.subnet !== undefined || includesKey(reads.instance, "SubnetId");
  const Tags = Object.entries({
    ...running?.tags,
    ...tagMap(group.Tags?.filter(({ PropagateAtLaunch }) => PropagateAtLaunch !== false)),
    [AUTO_SCALING_GROUP_TAG]: group.AutoScalingGroupName ?? "",
  }).map(([Key, Value]) => ({ Key, Value }));

  const variants = valuesOf("type").flatMap((type = running?.type) =>
    valuesOf("capacity").flatMap((capacity = running?.lifecycle) =>
      valuesOf("zone", includesKey(reads.instance, "Placement")).flatMap((AvailabilityZone) =>
        valuesOf("subnet", readsSubnet).map((SubnetId) => ({
          InstanceId: "i-00000000000000000",
          InstanceType: type,
          InstanceLifecycle: capacity === "on-demand" ? undefined : capacity,
          Placement: { AvailabilityZone },
          SubnetId,
          Tags,
        })),
      ),
    ),
  );
  return variants.length > MAX_VARIANTS ? [] : (variants as Instance[]);
}

/** Without `described`, the running nodes are taken to show every type and capacity there is. */
export function groupHint(
  policy: Policy,
  group: string,
  members: readonly Surveyed[],
  described: DescribedGroup | undefined,
): GroupHint {
  const [member] = members;
  const onGroup = described ? tagMap(described.description.Tags) : tagsSeenFrom(member);
  const isManagedGroup =
    NODE_GROUP_TAG in onGroup || (member !== undefined && NODE_GROUP_LABEL in member.node.labels);
  const variants = described?.variants ?? [];
  const [running, possible] = [tallyKeys(policy, members), tallyKeys(policy, variants)];
  const choices = described && choicesOf(described.description);
  const launchTags = variants[0]?.facts.instance?.tags;

  const runningNodesShow = (trait: Trait): boolean => {
    if (!member || trait === "instance") return false;
    if (trait === "launch" || trait === "architecture") return true;
    if (!choices) return trait === "type" || trait === "capacity";
    return choices[trait] !== "any" && choices[trait].length <= 1;
  };
  const variantsShow = (trait: Trait): boolean => {
    if (!choices || trait === "instance" || trait === "launch" || trait === "architecture")
      return false;
    const isKnownFromMember = member !== undefined && (trait === "type" || trait === "capacity");
    return choices[trait] !== "any" && (choices[trait].length > 0 || isKnownFromMember);
  };

  const tags: Record<string, string> = {};
  const leftOut: LeftOut[] = [];
  for (const [id, { target, key }] of candidateKeys(policy, running, possible, !member)) {
    // EKS sets this label on a managed group's nodes itself.
    if (isManagedGroup && key === CAPACITY_TYPE_LABEL) continue;
    const traits = [...traitsOf(policy, target, key, launchTags)];
    const variantsDecide = variants.length > 0 && traits.every(variantsShow);
    const witnesses = [...(member ? [running] : []), ...(variantsDecide ? [possible] : [])];
    const seen = witnesses.map((tallies) => tallies.get(id));
    if (witnesses.length > 0 && seen.every((tally) => !tally)) continue;

    const value = seen[0]?.value;
    const isCertain = variantsDecide || (member !== undefined && traits.every(runningNodesShow));
    if (!isCertain || value === undefined || seen.some((tally) => tally?.value !== value)) {
      const needsNode = witnesses.length === 0 && !traits.includes("instance");
      leftOut.push({ target, key, why: needsNode ? "needs-a-node" : "varies" });
      continue;
    }
    const { key: name, effect } = target === "taint" ? splitTaintId(key) : { key, effect: "" };
    const tag = hintTagKey(target, name);
    if (tagKeyProblem(tag)) leftOut.push({ target, key, why: "too-long" });
    // A tag holds one effect. They come by name, so one that keeps pods off comes first.
    else tags[tag] ??= effect ? `${value}:${effect}` : value;
  }

  const lacking = without(tags, (tag) => own(onGroup, tag) === tags[tag]);
  const warnings = misspeltHints(
    group,
    without(onGroup, (tag) => Object.hasOwn(tags, tag)),
  );
  const canBeEmpty = !described?.description.MinSize;
  return { group, tags, lacking, canBeEmpty, leftOut, warnings };
}

/** An empty group also lists the config's keys that its made-up nodes could not work out. */
function candidateKeys(
  policy: Policy,
  running: ReadonlyMap<string, KeyTally>,
  possible: ReadonlyMap<string, KeyTally>,
  isEmpty: boolean,
): [string, Pick<KeyTally, "target" | "key">][] {
  const configured = (["label", "taint"] as const).flatMap((target) =>
    policy[`${target}s`].flatMap(({ key, suffix }) =>
      isEmpty && !suffix ? [[`${target} ${key}`, { target, key }] as const] : [],
    ),
  );
  return [...new Map([...configured, ...possible, ...running])].sort(([a], [b]) =>
    compareText(a, b),
  );
}

/** Where the group was not read, an instance's copies of its tags are the best evidence. */
function tagsSeenFrom(member: Surveyed | undefined): StringMap {
  return (member && (groupTagsOf(member.facts) ?? member.facts.instance?.tags)) ?? {};
}

function misspeltHints(group: string, tags: StringMap): string[] {
  return Object.entries(tags).flatMap(([tag, value]) => {
    const hint = readHintTag("label", tag, value) ?? readHintTag("taint", tag, value);
    const flaw = hint?.problem ? `tag ${tag}: ${hint.problem}` : hint?.misspelling;
    return flaw ? [`on the group ${group}, ${flaw}`] : [];
  });
}

/** By the tags with which EKS, and people by convention, tie a group to a cluster. */
export function belongsTo(cluster: string, { Tags }: AutoScalingGroup): boolean {
  const tags = tagMap(Tags);
  return (
    own(tags, "eks:cluster-name") === cluster ||
    ["kubernetes.io/cluster/", "k8s.io/cluster-autoscaler/"].some((prefix) =>
      Object.hasOwn(tags, prefix + cluster),
    )
  );
}
