import { expect, it } from "vitest";
import { policyOf } from "../../test/support/planning.ts";
import { iamPolicy } from "./iam.ts";

async function keyConditions(patterns) {
  const policy = await policyOf({ ec2_tags: [{ from_node_group: patterns }] });
  const {
    StringEquals: _,
    Null,
    ...keys
  } = iamPolicy(policy, "prod")["Statement"].at(-1).Condition;
  expect(Null).toEqual({ "aws:TagKeys": "false" });
  return Object.fromEntries(Object.entries(keys).map(([test, on]) => [test, on["aws:TagKeys"]]));
}

it("limits tag writes to the patterns, and keeps other wildcards as text", async () => {
  expect(await keyConditions(["who?", "cost${x}/*"])).toEqual({
    "ForAllValues:StringLike": ["who${?}", "eks-node-labeler:managed", "cost${$}{x}/*"],
  });
});

it("leaves the tags that name the cluster out of a prefix that covers them", async () => {
  expect((await keyConditions(["kubernetes*", "ek*"]))["ForAllValues:StringNotLike"]).toEqual([
    "kubernetes.io/cluster/*",
    "eks:*",
    "eksctl.cluster.k8s.io/*",
    "kubernetes.io/created-for/*",
  ]);
});

it("refuses a cluster name that would widen the node groups' ARN", async () => {
  const policy = await policyOf({ labels: [{ name: "a", expr: "nodeGroup.version" }] });
  expect(() => iamPolicy(policy, "prod/*")).toThrow("not an EKS cluster's name");
});
