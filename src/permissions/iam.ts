/** The least AWS rights that a policy needs, derived from the same list that decides the calls. */
import { sourcesOf } from "../facts/sources/index.ts";
import { RESOURCE_KINDS, type Policy, type ResourceKind } from "../model/policy.ts";
import { recordTag } from "../model/record.ts";
import { tagKeyProblem } from "../model/tag-keys.ts";

/** For each kind: its ARN's type, and the tags by which it is known to be a cluster's. We can write none. */
const TAGGABLE: Readonly<Record<ResourceKind, { type: string; clusterTags: string[] }>> = {
  instance: { type: "instance", clusterTags: ["aws:eks:cluster-name"] },
  volumes: { type: "volume", clusterTags: ["eks:cluster-name", "eks:eks-cluster-name"] },
  network_interfaces: {
    type: "network-interface",
    clusterTags: ["eks:cluster-name", "eks:eks-cluster-name", "cluster.k8s.amazonaws.com/name"],
  },
};

/** EKS's own rule. The name becomes part of a condition's key, where nothing can be escaped. */
const CLUSTER_NAME = /^[0-9A-Za-z][\w-]{0,99}$/;

export function iamPolicy(policy: Policy, cluster: string | undefined): object {
  const actions = sourcesOf(policy).map(({ action }) => action);
  // Describe actions of EC2 and Auto Scaling cannot be limited to resources.
  const describe = { Sid: "Describe", Effect: "Allow", Action: actions, Resource: "*" };
  return {
    Version: "2012-10-17",
    Statement: [
      describe,
      ...RESOURCE_KINDS.flatMap((kind) => tagStatements(policy, kind, cluster)),
    ],
  };
}

function tagStatements(policy: Policy, kind: ResourceKind, cluster: string | undefined): object[] {
  const keys = policy.ec2Tags
    .filter(({ key, resources }) => resources.includes(kind) && !tagKeyProblem(key))
    .map(({ key }) => key);
  if (keys.length === 0) return [];
  if (cluster === undefined)
    throw new Error(
      "tag writes are limited to one cluster: pass --cluster-name, or set cluster_name in the config",
    );
  if (!CLUSTER_NAME.test(cluster))
    throw new Error(
      `${JSON.stringify(cluster)} is not an EKS cluster's name: expected up to 100 letters, digits, "-" and "_"`,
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
      "ForAllValues:StringEquals": {
        "aws:TagKeys": [...new Set([...keys, recordTag(policy.owner)])].map(literal),
      },
      // ForAllValues passes a request with no tags, and DeleteTags with none erases them all.
      Null: { "aws:TagKeys": "false" },
    },
  }));
}

/** IAM would expand `${...}` as a policy variable. */
function literal(text: string): string {
  return text.replace(/\$(?=\{)/g, () => "${$}");
}
