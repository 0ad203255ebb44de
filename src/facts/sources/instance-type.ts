import type { InstanceTypeInfo } from "@aws-sdk/client-ec2";
import type { RelatedSource } from "./source.ts";

export const instanceType: RelatedSource<InstanceTypeInfo> = {
  name: "instanceType",
  noun: "instance type",
  shape: "InstanceTypeInfo",
  description: "The instance's type: its processors, memory, GPUs and network limits.",
  action: "ec2:DescribeInstanceTypes",
  command: "aws ec2 describe-instance-types",
  keyFor: ({ InstanceType }) => InstanceType,
  batchSize: 100,
  request: (names) => ({ InstanceTypes: [...names] }),
  list: "InstanceTypes",
  marker: "VCpuInfo",
  keyOf: ({ InstanceType }) => InstanceType,
  failsBy: "key",
  cache: "forever",
};
