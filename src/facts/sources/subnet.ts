import type { Subnet } from "@aws-sdk/client-ec2";
import { tagMap } from "../tags.ts";
import { byFilter, MAX_FILTER_VALUES, type RelatedSource } from "./source.ts";

export const subnet: RelatedSource<Subnet> = {
  name: "subnet",
  noun: "subnet",
  shape: "Subnet",
  description: "The subnet of the instance's primary network interface.",
  action: "ec2:DescribeSubnets",
  command: "aws ec2 describe-subnets",
  keyFor: ({ SubnetId }) => SubnetId,
  batchSize: MAX_FILTER_VALUES,
  request: (ids) => byFilter("subnet-id", ids),
  list: "Subnets",
  marker: "DefaultForAz",
  keyOf: ({ SubnetId }) => SubnetId,
  tagsOf: ({ Tags }) => tagMap(Tags),
  failsBy: "zone",
  cache: "resync",
};
