import { expect, it } from "vitest";
import { isOwnershipTag, tagKeyProblem } from "./tag-keys.ts";

it.each([
  ["kubernetes.io/cluster/prod", true],
  ["KubernetesCluster", true],
  ["eks:nodegroup-name", true],
  ["alpha.eksctl.io/nodegroup-name", true],
  ["eksctl.cluster.k8s.io/v1alpha1/cluster-name", true],
  ["k8s.io/cluster-autoscaler/enabled", true],
  ["karpenter.sh/nodepool", true],
  ["karpenter.k8s.aws/ec2nodeclass", true],
  ["spotinst:aws:ec2:group:id", true],
  ["node.k8s.amazonaws.com/no_manage", true],
  ["vpcresources.k8s.aws/owner", true],
  ["ebs.csi.aws.com/cluster", true],
  ["CSIVolumeName", true],
  ["kubernetes.io/created-for/pvc/name", true],
  ["eks-node-labeler:managed.other", true],
  ["Name", false],
  ["KubernetesClusterOwner", false],
  ["eks/label/team", false],
])("whether %s says who owns a resource: %s", (key, expected) => {
  expect(isOwnershipTag(key)).toBe(expected);
});

it.each([
  ["AWS:mine", "reserved"],
  ["a\u0007b", "control character"],
  ["a\ud800", "control character"],
  ["k".repeat(129), "the limit is 128"],
])("refuses the key %j", (key, cause) => {
  expect(tagKeyProblem(key)).toContain(cause);
});

it("takes a key of 128 characters, with spaces and accents", () => {
  expect(tagKeyProblem("coût total ".padEnd(128, "x"))).toBeUndefined();
});
