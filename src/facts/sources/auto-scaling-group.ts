import type { AutoScalingGroup } from "@aws-sdk/client-auto-scaling";
import { AUTO_SCALING_GROUP_TAG, tagMap, tagValue } from "../tags.ts";
import type { RelatedSource } from "./source.ts";

export const autoScalingGroup: RelatedSource<AutoScalingGroup> = {
  name: "autoScalingGroup",
  noun: "Auto Scaling group",
  description: "With `from_tags.group_tags`, the Auto Scaling group's tags become part of `tags`.",
  action: "autoscaling:DescribeAutoScalingGroups",
  command: "aws autoscaling describe-auto-scaling-groups",
  keyFor: ({ Tags }) => tagValue(Tags, AUTO_SCALING_GROUP_TAG),
  batchSize: 50,
  request: (names) => ({ AutoScalingGroupNames: [...names], IncludeInstances: false }),
  list: "AutoScalingGroups",
  marker: "AutoScalingGroupName",
  keyOf: ({ AutoScalingGroupName }) => AutoScalingGroupName,
  tagsOf: ({ Tags }) => tagMap(Tags),
  // An instance takes far longer to boot, so a new node never gets group tags older than its own.
  cache: 10_000,
};
