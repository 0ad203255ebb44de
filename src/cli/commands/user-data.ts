import { messageOf } from "../../base/errors.ts";
import { readText } from "../../base/read-text.ts";
import { withheld } from "../../node-groups/allocatable.ts";
import type { Cluster } from "../../node-groups/cluster.ts";
import type { Networking } from "../../node-groups/max-pods.ts";
import type { NodeGroup } from "../../node-groups/schema.ts";
import {
  inspect,
  MAX_USER_DATA_BYTES,
  parseUserData,
  type UserData,
} from "../../node-groups/userdata/inspect.ts";
import { decodedBody } from "../../node-groups/boot/mime.ts";
import { needsCluster, renderUserData, type Rendered } from "../../node-groups/userdata/render.ts";
import type { GlobalOptions, OutputOptions } from "../definitions/options.ts";
import { openConfig } from "../inputs/config.ts";
import { findGroup, requireTypes } from "../inputs/node-group-lookups.ts";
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
  const existing = options.merge === undefined ? undefined : await readExisting(options.merge);
  const types = await requireTypes(group.instance_types, options.region);
  const cluster = needsCluster(group, existing)
    ? await clusterDetails(options.clusterName ?? policy.clusterName, options)
    : undefined;
  const rendered = renderUserData({ group, types, policy, networking: options, cluster, existing });

  for (const warning of rendered.warnings) printNotice(`warning: ${warning}`);
  if (!cluster && (options.clusterEndpoint || options.clusterCa || options.serviceCidr)) {
    const source =
      group.kind === "managed"
        ? 'with "kind: managed" EKS adds them'
        : "the merged user data has its own";
    printNotice(`warning: the cluster's details are not used: ${source}`);
  }
  if (options.output === "json") printJson(forTerraform(group, rendered));
  else process.stdout.write(options.base64 ? `${base64(rendered.text)}\n` : rendered.text);
}

async function readExisting(path: string): Promise<UserData> {
  // The allowance is for what a merge drops: carriage returns, comments and our earlier parts.
  const text = await readText(path, 4 * MAX_USER_DATA_BYTES);
  try {
    const data = parseUserData(text);
    inspect(data);
    return data;
  } catch (error) {
    const hint = /^[\r\nA-Za-z0-9+/=]{40,}$/.test(text) ? "; if it is base64, decode it first" : "";
    throw new Error(`cannot merge into ${path}: ${messageOf(error)}${hint}`, { cause: error });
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
    new Error(`eks:DescribeCluster ${reason}; to work without it, pass ${absent.join(", ")}`);
  let described: Partial<Cluster> = {};
  if (absent.length > 0) {
    const { describeCluster } = await import("../../aws/describe-cluster.ts");
    described = await describeCluster(name, options.region).catch((error: unknown) => {
      throw failure(`failed: ${messageOf(error)}`);
    });
  }
  const endpoint = options.clusterEndpoint?.trim() || described.endpoint;
  // `base64` wraps its output.
  const certificateAuthority =
    options.clusterCa?.replace(/\s/g, "") || described.certificateAuthority;
  const serviceCidr = options.serviceCidr?.trim() || described.serviceCidr;
  if (!endpoint || !certificateAuthority || !serviceCidr) {
    throw failure(
      `gave only part of ${name}'s details, as it does while a cluster is being created`,
    );
  }
  return { name, endpoint, certificateAuthority, serviceCidr };
}

/** What terraform/modules/node-group takes, with the parts that terraform-aws-modules/eks takes. */
function forTerraform(group: NodeGroup, { text, parts, settings }: Rendered): object {
  return {
    name: group.name,
    os: group.os,
    kind: group.kind,
    instance_types: group.instance_types,
    reserved_storage_bytes: withheld("ephemeral-storage", 0, settings),
    user_data: text,
    user_data_base64: base64(text),
    parts: parts.map((part) => ({ content_type: part.type, content: decodedBody(part) })),
  };
}

function base64(text: string): string {
  return Buffer.from(text).toString("base64");
}
