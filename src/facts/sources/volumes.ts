import type { Volume } from "@aws-sdk/client-ec2";
import { byFilter, MAX_FILTER_VALUES, type AttachedSource } from "./source.ts";

export const volumes: AttachedSource<Volume> = {
  name: "volumes",
  noun: "volume",
  description: "The tags of the volumes that `ec2_tags` writes to.",
  action: "ec2:DescribeVolumes",
  command: "aws ec2 describe-volumes --include-managed-resources",
  // A volume that outlives the instance is someone's data, not part of the node.
  keysFor: ({ BlockDeviceMappings = [] }) =>
    BlockDeviceMappings.flatMap(({ Ebs }) =>
      Ebs?.DeleteOnTermination && Ebs.VolumeId ? [Ebs.VolumeId] : [],
    ),
  batchSize: MAX_FILTER_VALUES,
  request: (ids) => ({ ...byFilter("volume-id", ids), IncludeManagedResources: true }),
  list: "Volumes",
  marker: "VolumeId",
  keyOf: ({ VolumeId }) => VolumeId,
  tagListOf: ({ Tags }) => Tags,
  failsBy: "zone",
};
