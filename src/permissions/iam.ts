/** The least AWS rights that a policy needs, derived from the same list that decides the calls. */
import { sourcesOf } from "../facts/sources/index.ts";
import { CLUSTER_NAME } from "../model/cluster-name.ts";
import { RESOURCE_KINDS, type Policy, type ResourceKind, type TagRule } from "../model/policy.ts";
import { recordTag } from "../model/record.ts";
import { OWNERSHIP_TAGS, tagKeyProblem } from "../model/tag-keys.ts";

/** For each kind, the type in its ARN and the tags that name its cluster. The policy lets us write none of these tags. */
const TAGGABLE: Readonly<Record<ResourceKind, { type: string; clusterTags: string[] }>> = {
  instance: { type: "instance", clusterTags: ["aws:eks:cluster-name"] },
  volumes: { type: "volume", clusterTags: ["eks:cluster-name", "eks:eks-cluster-name"] },
  network_interfaces: {
    type: "network-interface",
    clusterTags: ["eks:cluster-name", "eks:eks-cluster-name", "cluster.k8s.amazonaws.com/name"],
  },
};

export function iamPolicy(policy: Policy, cluster: string | undefined): object {
  // The name becomes part of a condition's key, where nothing can be escaped.
  if (cluster !== undefined && !CLUSTER_NAME.test(cluster) && needsCluster(policy))
    throw new Error(
      `${JSON.stringify(cluster)} is not an EKS cluster's name: expected up to 100 letters, digits, "-" and "_"`,
    );
  // The Describe actions of EC2 and Auto Scaling cannot be limited to resources.
  const byResource = Map.groupBy(sourcesOf(policy), ({ arns }) => arns?.(cluster ?? "*") ?? "*");
  const describes = [...byResource].map(([Resource, sources]) => ({
    Sid: Resource === "*" ? "Describe" : sources[0]?.action.split(":")[1],
    Effect: "Allow",
    Action: sources.map(({ action }) => action),
    Resource,
  }));
  return {
    Version: "2012-10-17",
    Statement: [
      ...describes,
      ...RESOURCE_KINDS.flatMap((kind) => tagStatements(policy, kind, cluster)),
    ],
  };
}

function needsCluster(policy: Policy): boolean {
  return policy.ec2Tags.length > 0 || sourcesOf(policy).some((source) => source.arns !== undefined);
}

function tagStatements(policy: Policy, kind: ResourceKind, cluster: string | undefined): object[] {
  const rules = policy.ec2Tags.filter(
    ({ key, resources }) => resources.includes(kind) && !tagKeyProblem(key),
  );
  if (rules.length === 0) return [];
  if (cluster === undefined)
    throw new Error(
      "tag writes are limited to one cluster: pass --cluster-name, or set cluster_name in the config",
    );
  const { type, clusterTags } = TAGGABLE[kind];
  // Conditions in one statement must all hold, so each way of belonging takes a statement.
  const memberships = [
    ...clusterTags.map((tag) => ({ [`aws:ResourceTag/${tag}`]: cluster })),
    { [`aws:ResourceTag/kubernetes.io/cluster/${cluster}`]: "owned" },
  ];
  return memberships.map((membership, index) => ({
    Sid: `Tag${type.replace(/(?:^|-)(\w)/g, (_, letter: string) => letter.toUpperCase())}s${index + 1}`,
    Effect: "Allow",
    Action: ["ec2:CreateTags", "ec2:DeleteTags"],
    Resource: `arn:*:ec2:*:*:${type}/*`,
    Condition: {
      StringEquals: membership,
      ...keyConditions(rules, recordTag(policy.owner)),
      // ForAllValues passes a request with no tags, and DeleteTags with none erases them all.
      Null: { "aws:TagKeys": "false" },
    },
  }));
}

function keyConditions(rules: readonly TagRule[], recordKey: string): object {
  const prefixes = rules.flatMap(({ key, copies }) => (copies === "prefix" ? [key] : []));
  const keys = [
    ...rules.flatMap(({ key, copies }) => (copies === "prefix" ? [] : [key])),
    recordKey,
  ];
  const condition = (values: string[]): object => ({ "aws:TagKeys": [...new Set(values)] });
  if (prefixes.length === 0) return { "ForAllValues:StringEquals": condition(keys.map(literal)) };

  const allowed = [...keys.map(noWildcards), ...prefixes.map((key) => `${noWildcards(key)}*`)];
  // A short prefix covers ownership tags too, such as those by which this policy knows the cluster.
  const reserved = OWNERSHIP_TAGS.filter((tag) => prefixes.some((key) => tag.startsWith(key)));
  return {
    "ForAllValues:StringLike": condition(allowed),
    ...(reserved.length > 0 && { "ForAllValues:StringNotLike": condition(reserved) }),
  };
}

/** StringLike would take `*` and `?` for wildcards. */
function noWildcards(text: string): string {
  return literal(text).replace(/[*?]/g, (wildcard) => `\${${wildcard}}`);
}

/** IAM would expand `${...}` as a policy variable. */
function literal(text: string): string {
  return text.replace(/\$(?=\{)/g, () => "${$}");
}
