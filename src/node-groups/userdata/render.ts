/** Turns a node group into user data, or says why a node could not boot with it. */
import type { InstanceType } from "../../facts/instance-types/table.ts";
import type { Policy } from "../../model/policy.ts";
import { checkCluster, type Cluster } from "../cluster.ts";
import { checkFit } from "../fit.ts";
import type { Networking } from "../max-pods.ts";
import type { NodeGroup } from "../schema.ts";
import { completeSettings, overlay, requestedSettings, type Settings } from "../group-settings.ts";
import { al2Part } from "./al2.ts";
import { bottlerocketToml } from "./bottlerocket.ts";
import { inspect, MAX_USER_DATA_BYTES, type Inspection, type UserData } from "./inspect.ts";
import { checkMergeable, mergeWarnings, withoutOurParts } from "./merge.ts";
import { formatMultipart, type Part } from "../boot/mime.ts";
import { nodeadmParts } from "./nodeadm.ts";

/** Room for what EKS appends to a managed group's user data, which is mostly the cluster's CA. */
const EKS_ADDITION_BYTES = 3000;

export interface RenderInput {
  group: NodeGroup;
  /** The group's `instance_types`. */
  types: readonly InstanceType[];
  policy: Pick<Policy, "gate" | "fromTags" | "pins" | "nodeSelector">;
  networking?: Networking;
  /** Required when `needsCluster` says so. */
  cluster?: Cluster;
  existing?: UserData;
}

export interface Rendered {
  text: string;
  /** The MIME parts of `text`; none on Bottlerocket. */
  parts: readonly Part[];
  settings: Settings;
  warnings: string[];
}

/** Whether neither EKS nor the existing user data tells the node where its cluster is. */
export function needsCluster(group: NodeGroup, existing: UserData = { parts: [] }): boolean {
  return group.kind !== "managed" && !inspect(withoutOurParts(existing)).hasClusterDetails;
}

export function renderUserData(input: RenderInput): Rendered {
  const { group, types, cluster, networking = {} } = input;
  const existing = withoutOurParts(input.existing ?? { parts: [] });
  const found = inspect(existing);
  checkMergeable(group, existing, found);
  if (cluster) checkCluster(cluster);
  else if (needsCluster(group, existing)) {
    throw new Error(`a ${group.kind} group needs its cluster's details`);
  }

  const inherited = overlay(...found.configured, ...found.flagged);
  const settings = overlay(
    // A later list of taints replaces an earlier one. On AL2 the script joins them at boot.
    { taints: group.os === "al2" ? [] : inherited.taints },
    completeSettings(group, types, inherited),
    { taints: group.gate ? [{ key: input.policy.gate.taint, effect: "NoSchedule" }] : [] },
  );
  const warnings = [
    ...checkFit(group, overlay(inherited, settings), types, networking),
    ...mergeWarnings(inherited, requestedSettings(group), settings),
  ];

  const onBottlerocket = group.os === "bottlerocket";
  const parts = onBottlerocket ? [] : amazonLinuxParts(input, settings, existing, found);
  const text = onBottlerocket
    ? bottlerocketToml(settings, cluster, existing.toml)
    : formatMultipart(parts);
  return { text, parts, settings, warnings: [...warnings, ...checkSize(group, text)] };
}

function amazonLinuxParts(
  { group, cluster, policy }: RenderInput,
  settings: Settings,
  existing: UserData,
  found: Inspection,
): Part[] {
  const tagRules = group.tags_at_boot
    ? {
        allow: policy.fromTags.allow,
        reservedLabels: [...policy.pins, ...policy.nodeSelector].map(({ key }) => key),
        gateTaint: policy.gate.taint,
      }
    : undefined;
  if (group.os === "al2023") {
    const earlierFlags = overlay(...found.flagged);
    return [...existing.parts, ...nodeadmParts({ settings, cluster, tagRules, earlierFlags })];
  }
  return found.bootstrapCalls > 0
    ? [al2Part({ settings, cluster: undefined, tagRules, position: "first" }), ...existing.parts]
    : [...existing.parts, al2Part({ settings, cluster, tagRules, position: "last" })];
}

function checkSize({ kind }: NodeGroup, text: string): string[] {
  const bytes = Buffer.byteLength(text);
  const size = `the user data is ${bytes} bytes, and EC2 accepts ${MAX_USER_DATA_BYTES}`;
  if (bytes > MAX_USER_DATA_BYTES) throw new Error(size);
  return kind === "managed" && bytes + EKS_ADDITION_BYTES > MAX_USER_DATA_BYTES
    ? [`${size}; what EKS adds to it may not fit`]
    : [];
}
