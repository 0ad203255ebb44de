import type { Instance, Reservation } from "@aws-sdk/client-ec2";
import { byFilter, MAX_FILTER_VALUES, type Source } from "./source.ts";

export const INSTANCE_SHAPE = "Instance";

export const instance: Source<Instance> = {
  name: "instance",
  noun: "instance",
  description: "The node's EC2 instance. It is always read.",
  action: "ec2:DescribeInstances",
  command: "aws ec2 describe-instances --include-managed-resources",
  batchSize: MAX_FILTER_VALUES,
  // EC2 can hide Auto Mode's instances unless it is asked for them:
  // https://aws.amazon.com/about-aws/whats-new/2026/04/ec2-managed-resource-visibility/
  request: (ids) => ({ ...byFilter("instance-id", ids), IncludeManagedResources: true }),
  list: "Reservations",
  unwrap: ({ Instances = [] }: Reservation) => Instances,
  marker: "AmiLaunchIndex",
  keyOf: ({ InstanceId }) => InstanceId,
  failsBy: "zone",
};
