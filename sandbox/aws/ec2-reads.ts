import type * as Ec2 from "@aws-sdk/client-ec2";
import { ACCOUNT_ID } from "./account.ts";
import { paginate, select, type Context, type Kind, type Selection } from "./query.ts";
import { AwsError } from "./wire.ts";

function notFound(code: string, noun: string): (ids: string[]) => AwsError {
  return (ids) =>
    new AwsError(
      code,
      ids.length === 1
        ? `The ${noun} '${ids[0]}' does not exist`
        : `The ${noun}s '${ids.join(", ")}' do not exist`,
    );
}

export const INSTANCES: Kind<Ec2.Instance> = {
  all: (account) => account.instances,
  zone: (instance) => instance.Placement?.AvailabilityZone,
  tags: (instance) => instance.Tags,
  filters: {
    "instance-id": (instance) => instance.InstanceId,
    "instance-type": (instance) => instance.InstanceType,
    "instance-state-name": (instance) => instance.State?.Name,
    "availability-zone": (instance) => instance.Placement?.AvailabilityZone,
    "private-dns-name": (instance) => instance.PrivateDnsName,
  },
  notFound: notFound("InvalidInstanceID.NotFound", "instance ID"),
};

export const VOLUMES: Kind<Ec2.Volume> = {
  all: (account) => account.volumes,
  zone: (volume) => volume.AvailabilityZone,
  tags: (volume) => volume.Tags,
  filters: {
    "volume-id": (volume) => volume.VolumeId,
    "attachment.instance-id": (volume) => volume.Attachments?.map((a) => a.InstanceId),
    "attachment.delete-on-termination": (volume) =>
      volume.Attachments?.map((a) => a.DeleteOnTermination),
  },
  notFound: notFound("InvalidVolume.NotFound", "volume"),
};

export const NETWORK_INTERFACES: Kind<Ec2.NetworkInterface> = {
  all: (account) => account.networkInterfaces,
  zone: (eni) => eni.AvailabilityZone,
  tags: (eni) => eni.TagSet,
  filters: {
    "network-interface-id": (eni) => eni.NetworkInterfaceId,
    "attachment.instance-id": (eni) => eni.Attachment?.InstanceId,
    "attachment.delete-on-termination": (eni) => eni.Attachment?.DeleteOnTermination,
  },
  notFound: notFound("InvalidNetworkInterfaceID.NotFound", "networkInterface ID"),
};

const SPOT_REQUESTS: Kind<Ec2.SpotInstanceRequest> = {
  all: (account) => account.spotRequests,
  zone: (request) => request.LaunchedAvailabilityZone,
  tags: (request) => request.Tags,
  filters: {
    "instance-id": (request) => request.InstanceId,
    "spot-instance-request-id": (request) => request.SpotInstanceRequestId,
    state: (request) => request.State,
  },
  notFound: notFound("InvalidSpotInstanceRequestID.NotFound", "spot instance request ID"),
};

const INSTANCE_TYPES: Kind<Ec2.InstanceTypeInfo> = {
  all: (account) => account.instanceTypes,
  filters: { "instance-type": (type) => type.InstanceType },
  notFound: (names) =>
    new AwsError(
      "InvalidInstanceType",
      `The following supplied instance types do not exist: [${names.join(", ")}]`,
    ),
};

const SUBNETS: Kind<Ec2.Subnet> = {
  all: (account) => account.subnets,
  zone: (subnet) => subnet.AvailabilityZone,
  tags: (subnet) => subnet.Tags,
  filters: { "subnet-id": (subnet) => subnet.SubnetId },
  notFound: notFound("InvalidSubnetID.NotFound", "subnet ID"),
};

const IMAGES: Kind<Ec2.Image> = {
  all: (account) => account.images,
  tags: (image) => image.Tags,
  filters: { "image-id": (image) => image.ImageId },
  notFound: notFound("InvalidAMIID.NotFound", "image id"),
};

function describe<T extends object>(
  kind: Kind<T>,
  ids: string[] | undefined,
  input: Selection & { MaxResults?: number; NextToken?: string },
  context: Context,
  maxPage = 1000,
): [T[], string | undefined] {
  const { MaxResults, NextToken } = input;
  if (ids?.length && MaxResults !== undefined) {
    throw new AwsError("InvalidParameterCombination", "Ids cannot be used with maxResults");
  }
  if (MaxResults !== undefined && (MaxResults < 5 || MaxResults > maxPage)) {
    throw new AwsError("InvalidParameterValue", `maxResults must be between 5 and ${maxPage}`);
  }
  if (ids && ids.length > maxPage) {
    throw new AwsError("InvalidParameterValue", `At most ${maxPage} ids may be given`);
  }
  return paginate(select(kind, ids, input, context), NextToken, MaxResults, context);
}

export const EC2_READS = {
  DescribeInstances(
    input: Ec2.DescribeInstancesRequest,
    context: Context,
  ): Ec2.DescribeInstancesResult {
    const malformed = input.InstanceIds?.find((id) => !/^i-[0-9a-f]+$/.test(id));
    if (malformed !== undefined) {
      throw new AwsError("InvalidInstanceID.Malformed", `Invalid id: "${malformed}"`);
    }
    const [instances, NextToken] = describe(INSTANCES, input.InstanceIds, input, context);
    const Reservations = instances.map((instance) => ({
      ReservationId: instance.InstanceId?.replace("i-", "r-"),
      OwnerId: ACCOUNT_ID,
      Groups: [],
      Instances: [instance],
    }));
    return { Reservations, NextToken };
  },

  DescribeSpotInstanceRequests(
    input: Ec2.DescribeSpotInstanceRequestsRequest,
    context: Context,
  ): Ec2.DescribeSpotInstanceRequestsResult {
    const ids = input.SpotInstanceRequestIds;
    const [SpotInstanceRequests, NextToken] = describe(SPOT_REQUESTS, ids, input, context);
    return { SpotInstanceRequests, NextToken };
  },

  DescribeInstanceTypes(
    input: Ec2.DescribeInstanceTypesRequest,
    context: Context,
  ): Ec2.DescribeInstanceTypesResult {
    const names = input.InstanceTypes;
    const [InstanceTypes, NextToken] = describe(INSTANCE_TYPES, names, input, context, 100);
    return { InstanceTypes, NextToken };
  },

  DescribeSubnets(input: Ec2.DescribeSubnetsRequest, context: Context): Ec2.DescribeSubnetsResult {
    const [Subnets, NextToken] = describe(SUBNETS, input.SubnetIds, input, context);
    return { Subnets, NextToken };
  },

  DescribeImages(input: Ec2.DescribeImagesRequest, context: Context): Ec2.DescribeImagesResult {
    const [images, NextToken] = describe(IMAGES, input.ImageIds, input, context);
    const Images = images.filter(
      ({ State, DeprecationTime = "" }) =>
        (input.IncludeDisabled || State !== "disabled") &&
        (input.IncludeDeprecated || !(Date.parse(DeprecationTime) < Date.now())),
    );
    return { Images, NextToken };
  },

  DescribeVolumes(input: Ec2.DescribeVolumesRequest, context: Context): Ec2.DescribeVolumesResult {
    const [Volumes, NextToken] = describe(VOLUMES, input.VolumeIds, input, context);
    return { Volumes, NextToken };
  },

  DescribeNetworkInterfaces(
    input: Ec2.DescribeNetworkInterfacesRequest,
    context: Context,
  ): Ec2.DescribeNetworkInterfacesResult {
    const ids = input.NetworkInterfaceIds;
    const [NetworkInterfaces, NextToken] = describe(NETWORK_INTERFACES, ids, input, context);
    return { NetworkInterfaces, NextToken };
  },
};
