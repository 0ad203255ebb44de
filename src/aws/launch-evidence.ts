/** Reads how a node's instance was launched, for `verify`. Every call is read-only. */
import {
  DescribeInstanceAttributeCommand,
  DescribeInstancesCommand,
  DescribeLaunchTemplateVersionsCommand,
  EC2Client,
} from "@aws-sdk/client-ec2";
import { DescribeNodegroupCommand, EKSClient } from "@aws-sdk/client-eks";
import { messageOf } from "../base/errors.ts";
import { NODE_GROUP_LABEL } from "../model/keys.ts";
import type { KubeNode } from "../model/node.ts";
import { locateInstance } from "../model/provider-id.ts";
import type { Kind } from "../node-groups/defaults.ts";
import type { LaunchEvidence, TemplateVersion } from "../node-groups/verify/launch-causes.ts";
import { TEMPLATE_VERSION_LABEL } from "../node-groups/verify/report.ts";
import { callAws, commandClientConfig } from "./describe-call.ts";

export interface EvidenceQuery {
  node: KubeNode;
  kind: Kind;
  clusterName: string | undefined;
}

export interface Gathered {
  evidence: LaunchEvidence;
  /** Why the node group or its launch template could not be read. The rest still holds. */
  gap?: string;
}

export async function gatherEvidence(query: EvidenceQuery): Promise<Gathered> {
  const { metadata, spec } = query.node;
  const instance = locateInstance(spec?.providerID, metadata.labels ?? {});
  if (typeof instance === "string") throw new Error(`${metadata.name} names no EC2 instance`);
  const InstanceId = instance.id;
  const ec2 = new EC2Client(commandClientConfig(instance.region));
  const eks = new EKSClient(commandClientConfig(instance.region));
  try {
    const [described, attribute] = await Promise.all([
      callAws("ec2:DescribeInstances", () =>
        ec2.send(new DescribeInstancesCommand({ InstanceIds: [InstanceId] })),
      ),
      callAws("ec2:DescribeInstanceAttribute", () =>
        ec2.send(new DescribeInstanceAttributeCommand({ InstanceId, Attribute: "userData" })),
      ),
    ]);
    const tags = described.Reservations?.[0]?.Instances?.[0]?.Tags ?? [];
    const tag = (key: string): string | undefined => tags.find(({ Key }) => Key === key)?.Value;
    const evidence = { instanceId: InstanceId, userData: decode(attribute.UserData?.Value) };
    // Karpenter deletes its launch templates soon after it has used them.
    if (query.kind === "karpenter") return { evidence };
    try {
      const origin =
        query.kind !== "self_managed"
          ? await managedOrigin(ec2, eks, query, tag)
          : await selfManagedOrigin(ec2, tag);
      return { evidence: { ...evidence, ...origin } };
    } catch (error) {
      return { evidence, gap: messageOf(error) };
    }
  } finally {
    ec2.destroy();
    eks.destroy();
  }
}

type Origin = Pick<LaunchEvidence, "nodeGroup" | "template">;
type TagReader = (key: string) => string | undefined;

/** The instance's own template tags name EKS's merged copy, so the user's comes from EKS. */
async function managedOrigin(
  ec2: EC2Client,
  eks: EKSClient,
  { node: { metadata }, ...query }: EvidenceQuery,
  tag: TagReader,
): Promise<Origin> {
  const clusterName = tag("eks:cluster-name") ?? query.clusterName;
  const nodegroupName = tag("eks:nodegroup-name") ?? metadata.labels?.[NODE_GROUP_LABEL];
  if (!nodegroupName)
    throw new Error('the instance is in no managed group; set "kind: self_managed"');
  if (!clusterName) throw new Error('the instance\'s tags name no cluster; set "cluster_name"');
  const { nodegroup } = await callAws("eks:DescribeNodegroup", () =>
    eks.send(new DescribeNodegroupCommand({ clusterName, nodegroupName })),
  );
  if (!nodegroup) throw new Error("eks:DescribeNodegroup: the answer has no node group");
  const nodeGroup = {
    name: nodegroupName,
    hasTaints: Boolean(nodegroup.taints?.length),
    diskSize: nodegroup.diskSize,
  };
  const { id, version = "$Default" } = nodegroup.launchTemplate ?? {};
  if (!id) return { nodeGroup };
  const launched = Number(metadata.labels?.[TEMPLATE_VERSION_LABEL]) || undefined;
  return { nodeGroup, template: { id, launched, ...(await versionsOf(ec2, id, version)) } };
}

async function selfManagedOrigin(ec2: EC2Client, tag: TagReader): Promise<Origin> {
  const id = tag("aws:ec2launchtemplate:id");
  const version = tag("aws:ec2launchtemplate:version");
  if (!id || !version) return {};
  return { template: { id, launched: Number(version), ...(await versionsOf(ec2, id, version)) } };
}

async function versionsOf(
  ec2: EC2Client,
  LaunchTemplateId: string,
  attachedVersion: string,
): Promise<Record<"attached" | "latest", TemplateVersion | undefined>> {
  const read = async (version: string): Promise<TemplateVersion | undefined> => {
    const command = new DescribeLaunchTemplateVersionsCommand({
      LaunchTemplateId,
      Versions: [version],
    });
    const reply = await callAws("ec2:DescribeLaunchTemplateVersions", () => ec2.send(command));
    const { VersionNumber, LaunchTemplateData } = reply.LaunchTemplateVersions?.[0] ?? {};
    if (VersionNumber === undefined) return undefined;
    return { number: VersionNumber, userData: decode(LaunchTemplateData?.UserData) };
  };
  const [attached, latest] = await Promise.all([read(attachedVersion), read("$Latest")]);
  return { attached, latest };
}

function decode(base64 = ""): Buffer {
  return Buffer.from(base64, "base64");
}
