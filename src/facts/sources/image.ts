import type { Image } from "@aws-sdk/client-ec2";
import { tagMap } from "../tags.ts";
import { byFilter, MAX_FILTER_VALUES, type RelatedSource } from "./source.ts";

export const image: RelatedSource<Image> = {
  name: "image",
  noun: "image",
  shape: "Image",
  description: "The AMI that the instance was launched from.",
  action: "ec2:DescribeImages",
  command: "aws ec2 describe-images --include-deprecated --include-disabled --image-ids ID...",
  keyFor: ({ ImageId }) => ImageId,
  batchSize: MAX_FILTER_VALUES,
  // Nodes go on running after their image is deprecated, disabled or deregistered.
  request: (ids) => ({
    ...byFilter("image-id", ids),
    IncludeDeprecated: true,
    IncludeDisabled: true,
  }),
  mayVanish: true,
  list: "Images",
  marker: "ImageType",
  keyOf: ({ ImageId }) => ImageId,
  tagsOf: ({ Tags }) => tagMap(Tags),
  cache: "resync",
};
