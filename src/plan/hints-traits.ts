/** What a key's value depends on, which decides whether it can be promised for a future node. */
import type { StringMap } from "../base/maps.ts";
import type { HintTarget } from "../model/hint-tags.ts";
import {
  CAPACITY_TYPE_LABEL,
  INSTANCE_TYPE_LABEL,
  isUnder,
  NODE_GROUP_LABEL,
  REGION_LABEL,
  ZONE_LABELS,
} from "../model/keys.ts";
import { ruleMayWrite, type Keys, type Policy, type Rule } from "../model/policy.ts";

/**
 * | Trait                        | Is the same on                                                 |
 * | ---------------------------- | -------------------------------------------------------------- |
 * | launch                       | all nodes of a group or pool, but only a running node shows it |
 * | architecture                 | all nodes of a group, but not of a Karpenter pool              |
 * | type, capacity, zone, subnet | all nodes of a group that is limited to one                    |
 * | instance                     | no two nodes for certain. The AMI counts here, as it changes   |
 */
export type Trait =
  "launch" | "architecture" | "type" | "capacity" | "zone" | "subnet" | "instance";

const INSTANCE_FIELDS: Readonly<Record<string, Trait>> = {
  InstanceType: "type",
  InstanceLifecycle: "capacity",
  Placement: "zone",
  SubnetId: "subnet",
  Architecture: "architecture",
  IamInstanceProfile: "launch",
  KeyName: "launch",
  MetadataOptions: "launch",
  Platform: "launch",
  PlatformDetails: "launch",
  SecurityGroups: "launch",
  VpcId: "launch",
};

const PER_INSTANCE_TAG = /^(Name$|aws:ec2|karpenter\.sh\/nodeclaim$|eks:kubernetes-node-claim)/;

/** The traits that the config's rules for one key read. `knownTags` need no running node. */
export function traitsOf(
  policy: Policy,
  target: HintTarget,
  key: string,
  knownTags: StringMap = {},
): Set<Trait> {
  const ofRules = (rules: readonly Rule[], wanted: string, seesOurLabels: boolean): Trait[] =>
    rules
      .filter((rule) => ruleMayWrite(rule, wanted))
      .flatMap(({ reads }) => Object.entries(reads) as [string, Keys][])
      .flatMap(([source, keys]): Trait[] => {
        if (source === "cluster" || source === "nodeGroup") return [];
        if (source === "instanceType") return ["type"];
        if (source === "subnet") return ["subnet"];
        if (keys === "all") return ["instance"];
        const names = [...keys];
        if (source === "instance") return instanceTraits(names);
        if (source === "tags") return names.flatMap((name) => tagTraits(name, knownTags));
        if (source === "nodeInfo") return names.map(nodeInfoTrait);
        if (source !== "labels") return ["instance"];
        return names.flatMap((name) => [
          ...labelTraits(name),
          ...(seesOurLabels ? ofRules(policy.labels, name, false) : []),
        ]);
      });
  return new Set(
    target === "taint"
      ? ofRules(policy.taints, key, true)
      : [
          ...ofRules(policy.labels, key, false),
          ...(key === CAPACITY_TYPE_LABEL ? ["capacity" as const] : []),
        ],
  );
}

function instanceTraits(fields: readonly string[]): Trait[] {
  // `capacityType` and `instance.pod-eni-capable` read the instance without naming a field.
  if (fields.length === 0) return ["capacity", "type"];
  return fields.map((field) => INSTANCE_FIELDS[field] ?? "instance");
}

function tagTraits(key: string, knownTags: StringMap): Trait[] {
  if (Object.hasOwn(knownTags, key)) return [];
  return [PER_INSTANCE_TAG.test(key) ? "instance" : "launch"];
}

function nodeInfoTrait(field: string): Trait {
  if (field === "architecture") return "architecture";
  return field === "operatingSystem" ? "launch" : "instance";
}

function labelTraits(key: string): Trait[] {
  if (key === NODE_GROUP_LABEL || key === REGION_LABEL) return ["launch"];
  if (ZONE_LABELS.includes(key)) return ["launch", "zone"];
  if (key === INSTANCE_TYPE_LABEL) return ["launch", "type"];
  if (key === CAPACITY_TYPE_LABEL || key === "karpenter.sh/capacity-type")
    return ["launch", "capacity"];
  if (key === "kubernetes.io/arch") return ["architecture"];
  if (key === "kubernetes.io/os" || key === "eks.amazonaws.com/compute-type") return ["launch"];
  const describesInstance =
    key.startsWith("kubernetes.io/") ||
    isUnder(key, ["beta.kubernetes.io", "k8s.aws", "eks.amazonaws.com"]);
  return [describesInstance ? "instance" : "launch"];
}
