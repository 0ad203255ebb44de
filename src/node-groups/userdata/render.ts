/** Turns a node group into user data, or says why a node could not boot with it. */
import type { InstanceType } from "../../facts/instance-types/table.ts";
import type { Policy } from "../../model/policy.ts";
import { followBoot, readBoot, type Boot, type Launch } from "../boot/boot.ts";
import { formatMultipart, type Part } from "../boot/mime.ts";
import type { Origin } from "../boot/source.ts";
import { MAX_USER_DATA_BYTES, type UserData } from "../boot/user-data.ts";
import { checkCluster, isIpv6, type Cluster } from "../cluster.ts";
import { checkAddresses, checkArchitectures, checkReservations } from "../fit.ts";
import { completeSettings, gateSettings, settingsOnHost } from "../group-settings.ts";
import { listSettings, overlay, type Settings } from "../kubelet/settings.ts";
import { evaluateMaxPods, expressionProblem } from "../max-pods-expression.ts";
import { managedPods, type Networking } from "../max-pods.ts";
import type { NodeGroup } from "../schema.ts";
import { al2Part } from "./al2.ts";
import { bottlerocketToml } from "./bottlerocket.ts";
import {
  checkKarpenterWins,
  karpenterManifests,
  karpenterWarnings,
  leftForUserData,
} from "./karpenter.ts";
import { checkMergeable, checkOutput, mergeWarnings, withoutOurParts } from "./merge.ts";
import { nodeadmParts } from "./nodeadm.ts";

/** Room for what EKS appends to a managed group's user data, which is mostly the cluster's CA. */
const EKS_ADDITION_BYTES = 3000;
const NO_USER_DATA: UserData = { parts: [] };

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

export interface Written {
  /** The user data, or for Karpenter, the parts of its manifests. */
  text: string;
  /** The MIME parts of the user data; none on Bottlerocket. */
  parts: readonly Part[];
}

export interface Rendered extends Written {
  /** The same for a caller that adds the cluster's details. Absent if the merged file has them. */
  withoutCluster?: Written;
  settings: Settings;
  warnings: string[];
}

/** Whether nothing else tells the node where its cluster is: EKS, Karpenter or the existing user data. */
export function needsCluster(group: NodeGroup, existing = NO_USER_DATA): boolean {
  return followBoot(withoutOurParts(existing), launchOf(group)).namesCluster !== true;
}

export function renderUserData(input: RenderInput): Rendered {
  const { group, types, cluster, policy } = input;
  const existing = withoutOurParts(input.existing ?? NO_USER_DATA);
  const before = followBoot(existing, launchOf(group));
  checkMergeable(before);
  if (cluster) checkCluster(cluster);
  else if (before.namesCluster !== true)
    throw new Error(`a ${group.kind} group needs its cluster's details`);

  const inherited = before.ledger.settings(({ origin }) => !origin.isEks);
  const settings = overlay(
    // A later list of taints replaces an earlier one.
    { taints: inherited.taints },
    completeSettings(group, types, inherited),
    gateSettings(group, policy.gate.taint),
  );
  checkExpression(group, types, overlay(inherited, settings));
  const warnings = [
    ...checkFit(input, overlay(inherited, settings)),
    ...mergeWarnings(inherited, group.settings, settings),
  ];

  const isKarpenter = group.kind === "karpenter";
  const written = isKarpenter ? leftForUserData(settings) : settings;
  const { text, parts } = write(input, written, existing, before);
  warnings.push(...checkSize(group, text));

  const place = (origin: Origin | undefined): Origin | undefined => {
    const index = existing.parts.findIndex((part) => part === parts[(origin?.part ?? 0) - 1]);
    return index < 0
      ? undefined
      : { ...origin, part: existing.isMultipart ? index + 1 : undefined };
  };
  warnings.push(
    ...checkOutput(readBoot(Buffer.from(text), launchOf(group)), listSettings(written), place),
  );
  if (!isKarpenter) {
    const isPossible = cluster !== undefined || group.kind === "managed";
    const withoutCluster = isPossible
      ? write({ ...input, cluster: undefined }, written, existing, before)
      : undefined;
    return { text, parts, withoutCluster, settings, warnings };
  }

  checkKarpenterWins(group, before);
  const hasUserData = input.existing !== undefined || Object.keys(written).length > 0;
  return {
    text: karpenterManifests(settings, hasUserData ? text : undefined, policy.gate.taint),
    parts,
    settings,
    warnings: [...warnings, ...karpenterWarnings(group, settings)],
  };
}

/** Karpenter adds the cluster's details and a pod limit after the user's parts, much as EKS does. */
function launchOf({ os, kind }: NodeGroup): Launch {
  return { os, eks: kind === "managed" || kind === "karpenter" ? {} : undefined };
}

function write(
  { group, cluster, policy }: RenderInput,
  settings: Settings,
  existing: UserData,
  before: Boot,
): Written {
  if (group.os === "bottlerocket") {
    return { text: bottlerocketToml(settings, cluster, existing.toml), parts: [] };
  }
  const tagRules = group.tags_at_boot
    ? {
        allow: policy.fromTags.allow,
        reservedLabels: [...policy.pins, ...policy.nodeSelector].map(({ key }) => key),
        gateTaint: policy.gate.taint,
      }
    : undefined;
  const ours =
    group.os === "al2023"
      ? nodeadmParts({ settings, cluster, tagRules, inherited: before.ledger })
      : [al2Part({ settings, cluster, tagRules })];
  const parts = [...existing.parts, ...ours];
  return { text: formatMultipart(parts), parts };
}

function checkExpression(
  { kind, settings }: NodeGroup,
  types: readonly InstanceType[],
  { maxPods }: Settings,
): void {
  const expression = settings.maxPodsExpression;
  if (expression === undefined) return;
  const unfit = types.find((type) => evaluateMaxPods(expression, type) === undefined);
  const problem =
    expressionProblem(expression) ?? (unfit && `it gives no positive number for ${unfit.name}`);
  if (problem) throw new Error(`bad max_pods_expression: ${problem}`);
  if (kind === "managed" && maxPods === undefined) {
    throw new Error(
      'EKS sets one pod limit for a managed group, which beats max_pods_expression; list instance_types for which it gives one number, or name an AMI and set "kind: custom_ami"',
    );
  }
  if (
    maxPods !== undefined &&
    (types.length === 0 || types.some((type) => evaluateMaxPods(expression, type) !== maxPods))
  ) {
    throw new Error(
      "the user data to merge into sets a pod limit, which beats max_pods_expression; remove it there",
    );
  }
}

/** Throws if a type would have nothing left for pods, and returns warnings otherwise. */
function checkFit(
  { group, types, cluster, networking: stated = {} }: RenderInput,
  settings: Settings,
): string[] {
  const { os, kind } = group;
  const networking = { ...stated, ipv6: stated.ipv6 || isIpv6(cluster?.serviceCidr ?? "") };
  const setsLimit = settings.maxPods !== undefined || settings.maxPodsExpression !== undefined;
  if (types.length === 0) {
    const reserves = settings.kubeReserved ?? settings.systemReserved ?? settings.evictionHard;
    return reserves && kind !== "karpenter"
      ? ["with no instance_types, nothing checks that the pods and reservations fit a node"]
      : [];
  }
  const imposedPods = kind === "managed" ? managedPods(types, networking) : undefined;
  const misfits = [
    ...(kind === "managed" || kind === "custom_ami"
      ? checkArchitectures(group.instance_types)
      : []),
    ...types.flatMap((type) => {
      const effective = settingsOnHost(group, settings, {
        os,
        type,
        vcpus: type.vcpus,
        imposedPods,
      });
      return [
        ...checkReservations(type, effective),
        ...(setsLimit ? checkAddresses(type, effective, networking) : []),
      ];
    }),
  ];
  const fatal = misfits.find(({ isFatal }) => isFatal);
  if (fatal) throw new Error(`${fatal.message}. ${fatal.fix}`);
  return misfits.map(({ message, fix }) => `${message}. ${fix}`);
}

function checkSize({ kind }: NodeGroup, text: string): string[] {
  const bytes = Buffer.byteLength(text);
  const size = `the user data is ${bytes} bytes, and EC2 accepts ${MAX_USER_DATA_BYTES}`;
  if (bytes > MAX_USER_DATA_BYTES) throw new Error(size);
  return kind === "managed" && bytes + EKS_ADDITION_BYTES > MAX_USER_DATA_BYTES
    ? [`${size}; what EKS adds to it may not fit`]
    : [];
}
