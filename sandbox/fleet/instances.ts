import type * as Ec2 from "@aws-sdk/client-ec2";
import { ACCOUNT_ID, regionOf, tagList, type Account, type TagChanges } from "../aws/account.ts";

export const CLUSTER_NAME = "sandbox";
const DEFAULT_NODE_GROUP = "workers";

export interface InstanceSpec {
  /** Default: `us-east-1a`. */
  zone?: string;
  /** Default: `m6i.2xlarge`. */
  type?: string;
  spot?: boolean;
  /** Default: `workers`. */
  nodeGroup?: string;
  /** The Auto Scaling group. Default: `eks-NODEGROUP`. Null: none, as under Karpenter. */
  group?: string | null;
  /** Laid over the group's tags and those of a managed node. Null leaves a tag out. */
  tags?: TagChanges;
  /** Laid over the instance, field by field. `Placement` is merged one level deeper. */
  instance?: Partial<Ec2.Instance>;
}

export type RunningInstance = Ec2.Instance & { InstanceId: string; PrivateDnsName: string };

const LAUNCH_TIME = new Date("2026-01-15T08:30:00Z");
const VPC_ID = "vpc-0a1b2c3d4e5f60718";
const SECURITY_GROUP = { GroupId: "sg-0f1e2d3c4b5a69788", GroupName: "eks-cluster-sg-sandbox" };

/** Never reset, so that no id comes back in a later test. */
let serial = 0;

function newId(prefix: string): string {
  return `${prefix}-0${(++serial).toString(16).padStart(16, "0")}`;
}

let addresses = 0;

function newAddress(zone: string): { PrivateIpAddress: string; PrivateDnsName: string } {
  const n = ++addresses;
  const address = `10.${(n >> 16) & 255}.${(n >> 8) & 255}.${n & 255}`;
  const region = regionOf(zone);
  const domain = region === "us-east-1" ? "ec2.internal" : `${region}.compute.internal`;
  return {
    PrivateIpAddress: address,
    PrivateDnsName: `ip-${address.replaceAll(".", "-")}.${domain}`,
  };
}

/** Adds an instance like one of a managed node group, with its volume, interfaces and group. */
export function launchInstance(account: Account, spec: InstanceSpec = {}): RunningInstance {
  const { zone = "us-east-1a", type = "m6i.2xlarge", nodeGroup = DEFAULT_NODE_GROUP } = spec;
  const { group = `eks-${nodeGroup}` } = spec;
  const InstanceId = spec.instance?.InstanceId ?? newId("i");
  const typeInfo = account.instanceTypes.get(type);
  if (group !== null) addGroup(account, group, zone);
  const instance: RunningInstance = {
    InstanceId,
    ...newAddress(zone),
    ImageId: "ami-0c1d2e3f4a5b69870",
    InstanceType: type as Ec2._InstanceType,
    Architecture: typeInfo?.ProcessorInfo?.SupportedArchitectures?.[0] ?? "x86_64",
    CpuOptions: {
      CoreCount: typeInfo?.VCpuInfo?.DefaultCores ?? 4,
      ThreadsPerCore: typeInfo?.VCpuInfo?.DefaultThreadsPerCore ?? 2,
    },
    State: { Code: 16, Name: "running" },
    StateTransitionReason: "",
    LaunchTime: LAUNCH_TIME,
    AmiLaunchIndex: 0,
    ClientToken: `fleet-${InstanceId}`,
    PublicDnsName: "",
    ProductCodes: [],
    Monitoring: { State: "disabled" },
    VpcId: VPC_ID,
    SubnetId: `subnet-0${Buffer.from(zone).toString("hex").slice(-16)}`,
    SecurityGroups: [{ ...SECURITY_GROUP }],
    SourceDestCheck: true,
    IamInstanceProfile: {
      Arn: `arn:aws:iam::${ACCOUNT_ID}:instance-profile/eks-${nodeGroup}`,
      Id: "AIPASANDBOXEXAMPLE123",
    },
    RootDeviceName: "/dev/xvda",
    RootDeviceType: "ebs",
    EbsOptimized: true,
    EnaSupport: true,
    Hypervisor: "xen",
    VirtualizationType: "hvm",
    CurrentInstanceBootMode: "uefi",
    PlatformDetails: "Linux/UNIX",
    UsageOperation: "RunInstances",
    UsageOperationUpdateTime: LAUNCH_TIME,
    CapacityReservationSpecification: { CapacityReservationPreference: "open" },
    HibernationOptions: { Configured: false },
    EnclaveOptions: { Enabled: false },
    MaintenanceOptions: { AutoRecovery: "default" },
    MetadataOptions: {
      State: "applied",
      HttpTokens: "required",
      HttpPutResponseHopLimit: 2,
      HttpEndpoint: "enabled",
      HttpProtocolIpv6: "disabled",
      InstanceMetadataTags: "disabled",
    },
    PrivateDnsNameOptions: {
      HostnameType: "ip-name",
      EnableResourceNameDnsARecord: false,
      EnableResourceNameDnsAAAARecord: false,
    },
    Tags: tagList({
      "aws:autoscaling:groupName": group,
      "aws:ec2launchtemplate:id": "lt-0123456789abcdef0",
      "aws:ec2launchtemplate:version": "1",
      "aws:eks:cluster-name": CLUSTER_NAME,
      "eks:cluster-name": CLUSTER_NAME,
      "eks:nodegroup-name": nodeGroup,
      [`kubernetes.io/cluster/${CLUSTER_NAME}`]: "owned",
      "k8s.io/cluster-autoscaler/enabled": "true",
      ...(group !== null && account.tags(group)),
      ...spec.tags,
    }),
    ...spec.instance,
    Placement: {
      AvailabilityZone: zone,
      GroupName: "",
      Tenancy: "default",
      ...spec.instance?.Placement,
    },
  };
  account.instances.set(InstanceId, instance);
  addRelated(account, instance, nodeGroup);
  if (!instance.BlockDeviceMappings) attachVolume(account, instance, { deleteOnTermination: true });
  if (!instance.NetworkInterfaces) {
    attachInterface(account, instance);
    attachInterface(account, instance, { "node.k8s.amazonaws.com/instance_id": InstanceId });
  }
  if (spec.spot) addSpotRequest(account, instance);
  return instance;
}

/** Adds the instance's subnet, image and managed node group, unless the account has them. */
function addRelated(account: Account, instance: Ec2.Instance, nodegroupName: string): void {
  const { SubnetId, ImageId, Placement } = instance;
  if (SubnetId && !account.subnets.has(SubnetId)) {
    account.subnets.set(SubnetId, {
      SubnetId,
      VpcId: VPC_ID,
      AvailabilityZone: Placement?.AvailabilityZone,
      CidrBlock: `10.${account.subnets.size % 256}.0.0/16`,
      DefaultForAz: false,
      State: "available",
      Tags: tagList({ Tier: "private" }),
    });
  }
  if (ImageId && !account.images.has(ImageId)) {
    account.images.set(ImageId, {
      ImageId,
      Name: "amazon-eks-node-al2023-x86_64-standard-1.34-v20260115",
      ImageType: "machine",
      State: "available",
    });
  }
  if (!account.nodeGroups.has(nodegroupName)) {
    account.nodeGroups.set(nodegroupName, {
      clusterName: CLUSTER_NAME,
      nodegroupName,
      releaseVersion: "1.34.2-20260115",
      createdAt: LAUNCH_TIME,
      status: "ACTIVE",
      tags: {},
    });
  }
}

/** Attaches a volume and returns its id. By default it outlives the instance, as a claim's does. */
export function attachVolume(
  account: Account,
  instance: Ec2.Instance,
  { deleteOnTermination = false, tags = {} as TagChanges } = {},
): string {
  const VolumeId = newId("vol");
  const mappings = (instance.BlockDeviceMappings ??= []);
  const Device = `/dev/xvd${String.fromCharCode(97 + mappings.length)}`;
  const attachment = {
    VolumeId,
    AttachTime: LAUNCH_TIME,
    DeleteOnTermination: deleteOnTermination,
  };
  mappings.push({ DeviceName: Device, Ebs: { ...attachment, Status: "attached" } });
  account.volumes.set(VolumeId, {
    VolumeId,
    AvailabilityZone: instance.Placement?.AvailabilityZone,
    Size: 100,
    VolumeType: "gp3",
    Iops: 3000,
    Encrypted: true,
    State: "in-use",
    CreateTime: LAUNCH_TIME,
    Attachments: [{ ...attachment, Device, InstanceId: instance.InstanceId, State: "attached" }],
    Operator: instance.Operator,
    Tags: tagList(tags),
  });
  return VolumeId;
}

/** Attaches a network interface, as the VPC CNI would, and returns its id. */
export function attachInterface(
  account: Account,
  instance: Ec2.Instance,
  tags: TagChanges = {},
): string {
  const NetworkInterfaceId = newId("eni");
  const interfaces = (instance.NetworkInterfaces ??= []);
  const zone = instance.Placement?.AvailabilityZone ?? "";
  const isFirst = interfaces.length === 0;
  const { PrivateIpAddress, PrivateDnsName } = isFirst ? instance : newAddress(zone);
  const eni = {
    NetworkInterfaceId,
    PrivateIpAddress,
    PrivateDnsName,
    Description: isFirst ? "" : `aws-K8S-${instance.InstanceId}`,
    InterfaceType: "interface" as const,
    MacAddress: `02:${NetworkInterfaceId.slice(-10).replace(/..\B/g, "$&:")}`,
    OwnerId: ACCOUNT_ID,
    VpcId: VPC_ID,
    SubnetId: instance.SubnetId,
    Status: "in-use",
    SourceDestCheck: true,
    Groups: [{ ...SECURITY_GROUP }],
    PrivateIpAddresses: [
      { PrivateIpAddress, PrivateDnsName, Primary: true },
      ...Array.from({ length: 5 }, () => ({ ...newAddress(zone), Primary: false })),
    ],
    Attachment: {
      AttachmentId: newId("eni-attach"),
      AttachTime: LAUNCH_TIME,
      DeleteOnTermination: true,
      DeviceIndex: interfaces.length,
      NetworkCardIndex: 0,
      Status: "attached",
    },
  } satisfies Ec2.InstanceNetworkInterface;
  interfaces.push(eni);
  account.networkInterfaces.set(NetworkInterfaceId, {
    ...eni,
    AvailabilityZone: zone,
    Attachment: { ...eni.Attachment, InstanceId: instance.InstanceId },
    Operator: instance.Operator,
    TagSet: tagList(tags),
  });
  return NetworkInterfaceId;
}

/** Forgets an instance and what dies with it. */
export function terminateInstance(account: Account, instance: RunningInstance): void {
  account.instances.delete(instance.InstanceId);
  account.spotRequests.delete(instance.SpotInstanceRequestId ?? "");
  for (const { Ebs } of instance.BlockDeviceMappings ?? []) {
    if (Ebs?.DeleteOnTermination) account.volumes.delete(Ebs.VolumeId ?? "");
  }
  for (const { NetworkInterfaceId = "" } of instance.NetworkInterfaces ?? []) {
    account.networkInterfaces.delete(NetworkInterfaceId);
  }
}

function addSpotRequest(account: Account, instance: RunningInstance): void {
  const id = `sir-${instance.InstanceId.slice(-8)}`;
  instance.InstanceLifecycle = "spot";
  instance.SpotInstanceRequestId = id;
  account.spotRequests.set(id, {
    SpotInstanceRequestId: id,
    InstanceId: instance.InstanceId,
    SpotPrice: "0.384000",
    Type: "one-time",
    State: "active",
    Status: {
      Code: "fulfilled",
      Message: "Your spot request is fulfilled.",
      UpdateTime: LAUNCH_TIME,
    },
    CreateTime: LAUNCH_TIME,
    ProductDescription: "Linux/UNIX",
    InstanceInterruptionBehavior: "terminate",
    LaunchedAvailabilityZone: instance.Placement?.AvailabilityZone,
    LaunchSpecification: {
      ImageId: instance.ImageId,
      InstanceType: instance.InstanceType,
      SubnetId: instance.SubnetId,
      SecurityGroups: instance.SecurityGroups,
      Placement: { AvailabilityZone: instance.Placement?.AvailabilityZone, Tenancy: "default" },
      Monitoring: { Enabled: false },
    },
    Tags: [],
  });
}

/** Adds an Auto Scaling group, unless it exists. It stays in the region of its first zone. */
export function addGroup(account: Account, name: string, zone = "us-east-1a"): void {
  if (account.groups.has(name)) return;
  account.groups.set(name, {
    AutoScalingGroupName: name,
    AvailabilityZones: [zone],
    MinSize: 0,
    MaxSize: 100,
    DesiredCapacity: 1,
    DefaultCooldown: 300,
    HealthCheckType: "EC2",
    CreatedTime: LAUNCH_TIME,
    Tags: [],
  });
}
