import type { Nodegroup } from "@aws-sdk/client-eks";
import { clusterOf, tagList, tagMap, tagValue } from "../tags.ts";
import type { RelatedSource } from "./source.ts";

// Whoever can tag the instance chooses both names, and they become part of a URL.
const KEY = /^[0-9A-Za-z][\w-]{0,99}\/[0-9A-Za-z][\w-]{0,99}$/;

/** A key is `CLUSTER/GROUP`. */
export const nodeGroup: RelatedSource<Nodegroup> = {
  name: "nodeGroup",
  noun: "node group",
  shape: "Nodegroup",
  description: "The instance's EKS managed node group. It is absent on any other node.",
  action: "eks:DescribeNodegroup",
  arns: (cluster) => `arn:*:eks:*:*:nodegroup/${cluster}/*/*`,
  command: "aws eks describe-nodegroup --cluster-name CLUSTER --nodegroup-name GROUP",
  // The node's label names the group too, but a kubelet can edit that.
  keyFor({ Tags }, { clusterName }) {
    const group = tagValue(Tags, "eks:nodegroup-name") ?? "";
    const key = `${clusterOf(Tags) ?? clusterName ?? ""}/${group}`;
    return KEY.test(key) ? key : undefined;
  },
  isKeyedByTags: true,
  batchSize: 1,
  request([key]) {
    const [clusterName, nodegroupName] = key.split("/");
    return { clusterName, nodegroupName };
  },
  // A tag can name a group that does not exist, and that must not stop the node's other rules.
  mayVanish: true,
  list: "nodegroup",
  marker: "nodegroupName",
  keyOf: ({ clusterName, nodegroupName }) => `${clusterName}/${nodegroupName}`,
  tagsOf: ({ tags = {} }) => tagMap(tagList(tags)),
  cache: "resync",
};
