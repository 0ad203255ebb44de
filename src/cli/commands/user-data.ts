import { messageOf } from "../../base/errors.ts";
import { readBytes } from "../../base/read-text.ts";
import { architectureOf } from "../../facts/instance-types/name.ts";
import { withheld } from "../../node-groups/allocatable.ts";
import {
  MAX_USER_DATA_BYTES,
  parseUserData,
  type UserData,
} from "../../node-groups/boot/user-data.ts";
import type { Cluster } from "../../node-groups/cluster.ts";
import type { Networking } from "../../node-groups/max-pods.ts";
import type { NodeGroup } from "../../node-groups/schema.ts";
import { eksModuleInputs, moduleParts } from "../../node-groups/userdata/eks-module.ts";
import { karpenterKubelet } from "../../node-groups/userdata/karpenter.ts";
import { needsCluster, renderUserData, type Rendered } from "../../node-groups/userdata/render.ts";
import type { GlobalOptions, OutputOptions } from "../definitions/options.ts";
import { openConfig } from "../inputs/config.ts";
import { findGroup, requireTypes } from "../inputs/node-group-lookups.ts";
import { userDataIn } from "../inputs/node-group-user-data.ts";
import { printJson, printNotice } from "../output/terminal.ts";

export interface UserDataOptions extends GlobalOptions, OutputOptions, Networking {
  base64?: boolean;
  merge?: string;
  clusterName?: string;
  clusterEndpoint?: string;
  clusterCa?: string;
  serviceCidr?: string;
  region?: string;
}

export async function userData(name: string, options: UserDataOptions): Promise<void> {
  const { policy, nodeGroups } = await openConfig(options);
  const group = findGroup(nodeGroups, name);
  if (group.kind === "karpenter" && options.base64) {
    throw new Error("--base64 does not apply to Karpenter, whose settings go in its manifests");
  }
  const existing = options.merge === undefined ? undefined : await readExisting(options.merge);
  const types = await requireTypes(group.instance_types, options.region);
  const cluster = needsCluster(group, existing)
    ? await clusterDetails(options.clusterName ?? policy.clusterName, options)
    : undefined;
  const rendered = renderUserData({ group, types, policy, networking: options, cluster, existing });

  for (const warning of rendered.warnings) printNotice(`warning: ${warning}`);
  if (!cluster && (options.clusterEndpoint || options.clusterCa || options.serviceCidr)) {
    const source =
      group.kind === "managed" || group.kind === "karpenter"
        ? `with "kind: ${group.kind}" ${group.kind === "managed" ? "EKS" : "Karpenter"} adds them`
        : "the merged user data has its own";
    printNotice(`warning: the cluster's details are not used: ${source}`);
  }
  if (options.output === "json") printJson(asJson(group, rendered));
  else process.stdout.write(options.base64 ? `${base64(rendered.text)}\n` : rendered.text);
}

async function readExisting(path: string): Promise<UserData> {
  // The allowance is for what a merge drops: base64, carriage returns, comments and our earlier parts.
  const bytes = userDataIn(path, await readBytes(path, 4 * MAX_USER_DATA_BYTES));
  try {
    return parseUserData(bytes);
  } catch (error) {
    throw new Error(`cannot merge into ${path}: ${messageOf(error)}`, { cause: error });
  }
}

/** Flags first, and DescribeCluster for whatever they leave out. */
async function clusterDetails(
  name: string | undefined,
  options: UserDataOptions,
): Promise<Cluster> {
  if (!name) {
    throw new Error(
      "this group's user data must name its cluster: pass --cluster-name, or set cluster_name",
    );
  }
  const given = [options.clusterEndpoint, options.clusterCa, options.serviceCidr];
  const absent = ["--cluster-endpoint", "--cluster-ca", "--service-cidr"].filter(
    (_, index) => !given[index],
  );
  const failure = (reason: string): Error =>
    new Error(`${reason}; to work without it, pass ${absent.join(", ")}`);
  let described: Partial<Cluster> = {};
  if (absent.length > 0) {
    const { describeCluster } = await import("../../aws/describe-cluster.ts");
    described = await describeCluster(name, options.region).catch((error: unknown) => {
      throw failure(messageOf(error));
    });
  }
  const endpoint = options.clusterEndpoint?.trim() || described.endpoint;
  // `base64` wraps its output.
  const certificateAuthority =
    options.clusterCa?.replace(/\s/g, "") || described.certificateAuthority;
  const serviceCidr = options.serviceCidr?.trim() || described.serviceCidr;
  if (!endpoint || !certificateAuthority || !serviceCidr) {
    throw failure(
      `eks:DescribeCluster gave only part of ${name}'s details, as it does while a cluster is being created`,
    );
  }
  return { name, endpoint, certificateAuthority, serviceCidr };
}

/** What terraform/modules/node-group takes, with the inputs of terraform-aws-modules/eks. */
function asJson(group: NodeGroup, rendered: Rendered): object {
  const { name, os, kind, instance_types } = group;
  const { text, parts, settings } = rendered;
  if (kind === "karpenter")
    return { name, os, kind, kubelet: karpenterKubelet(settings), manifests: text };
  const architectures = [...new Set(instance_types.map(architectureOf))];
  return {
    name,
    os,
    kind,
    instance_types,
    architecture: architectures.length === 1 ? architectures[0] : null,
    reserved_storage_bytes: withheld("ephemeral-storage", 0, settings),
    user_data: text,
    user_data_base64: base64(text),
    parts: parts.map(moduleParts),
    eks_module: eksModuleInputs(os, rendered),
  };
}

function base64(text: string): string {
  return Buffer.from(text).toString("base64");
}
