import type { SpotInstanceRequest } from "@aws-sdk/client-ec2";
import { byFilter, MAX_FILTER_VALUES, type RelatedSource } from "./source.ts";

export const spot: RelatedSource<SpotInstanceRequest> = {
  name: "spot",
  noun: "spot request",
  shape: "SpotInstanceRequest",
  description: "The instance's spot request. It is absent on an on-demand instance.",
  action: "ec2:DescribeSpotInstanceRequests",
  command: "aws ec2 describe-spot-instance-requests",
  // The key is the instance's id, so that the call need not wait for the instance.
  keyFor: ({ InstanceId, SpotInstanceRequestId }) =>
    SpotInstanceRequestId ? InstanceId : undefined,
  batchSize: MAX_FILTER_VALUES,
  request: (ids) => byFilter("instance-id", ids),
  list: "SpotInstanceRequests",
  marker: "SpotPrice",
  keyOf: ({ InstanceId }) => InstanceId,
  failsBy: "zone",
};
