/**
 * Why nodes differ, and what to do. User data may hold secrets, so every sentence here is built
 * from the config, the Node and AWS's identifiers, and none from the user data's text.
 */
import { RESERVABLE } from "../allocatable.ts";
import { OS_NAMES } from "../defaults.ts";
import type { NodeGroup } from "../schema.ts";
import type { Settings } from "../group-settings.ts";
import type { Inspection } from "../userdata/inspect.ts";
import { otherOsFormat } from "../userdata/merge.ts";
import { TAGS_FAILED_TAINT } from "../userdata/tags-at-boot.ts";
import { lacks, readDelivered, settingsBehind } from "./delivery.ts";
import type { Check, Judgement } from "./expectations.ts";

export interface Cause {
  code:
    | "ami-defaults"
    | "wrong-os"
    | "tags-failed"
    | "no-status"
    | "no-launch-template"
    | "old-template-version"
    | "settings-missing"
    | "wrong-format"
    | "bootstrap-twice"
    | "eks-max-pods"
    | "eks-taints"
    | "not-in-config"
    | "overridden";
  message: string;
  fix: string;
}

export interface TemplateVersion {
  number: number;
  userData: string;
}

/** What AWS says about how one instance was launched. */
export interface LaunchEvidence {
  instanceId: string;
  /** With whatever EKS added to it. */
  userData: string;
  /** Absent for a self-managed instance. */
  nodeGroup?: { name: string; hasTaints: boolean };
  template?: {
    id: string;
    /** The version that the instance came from, where that is known. */
    launched: number | undefined;
    /** The version that the managed group names now; for any other, the same as `launched`. */
    attached: TemplateVersion | undefined;
    latest: TemplateVersion | undefined;
  };
}

export function causesFromNode(group: NodeGroup, { os, checks, runsDefaults }: Judgement): Cause[] {
  const differing = checks.filter(({ ok }) => !ok);
  const amounts = differing.filter(({ name }) => isAmount(name));
  const causes: Cause[] = [];
  if (os !== group.os) {
    causes.push({
      code: "wrong-os",
      message: `The nodes run ${OS_NAMES[os]}, and the group's user data is for ${OS_NAMES[group.os]}.`,
      fix: `Set "os: ${os}" and generate the user data again, or change the group's AMI.`,
    });
  }
  if (differing.some(isUnreported)) {
    causes.push({
      code: "no-status",
      message: "The nodes have not reported what they can allocate.",
      fix: "Wait for their kubelets to start. A --nodes file must include each node's status.",
    });
  } else if (runsDefaults && amounts.length > 0) {
    causes.push({
      code: "ami-defaults",
      message:
        "The nodes run the AMI's defaults: none of the group's kubelet settings took effect.",
      fix: deliver(group),
    });
  }
  if (differing.some(isTagsFailure)) {
    causes.push({
      code: "tags-failed",
      message: "At boot the nodes could not read their tags, or a taint in them was refused.",
      fix: "Read /var/log/cloud-init-output.log on a node, correct the tag or the node role, and replace the nodes. AL2023 needs AMI v20251023 or later.",
    });
  }
  return causes;
}

export function causesFromLaunch(
  group: NodeGroup,
  settings: Settings,
  { os, checks }: Judgement,
  evidence: LaunchEvidence,
): Cause[] {
  const differing = checks.filter(
    (check) => !check.ok && !isTagsFailure(check) && check.name !== "os",
  );
  if (differing.length === 0 || differing.some(isUnreported)) return [];
  const { instanceId, nodeGroup, template } = evidence;
  if (nodeGroup && !template) {
    return [
      {
        code: "no-launch-template",
        message: `Node group ${nodeGroup.name} has no launch template, so its user data was never delivered.`,
        fix: "Replace the group with one that has a launch template; EKS cannot add one later. With terraform-aws-modules/eks, remove use_custom_launch_template = false and create_launch_template = false.",
      },
    ];
  }

  const wanted = settingsBehind(differing, group, settings);
  const launched = readDelivered(evidence.userData);
  const missing = lacks(launched.found, wanted);
  const outdated = wanted.size > 0 && newerVersion(evidence, wanted, missing.length > 0);
  if (outdated) return [outdated];

  const causes: Cause[] = [];
  const format = launched.problem ?? otherOsFormat(os, launched.data, launched.found);
  if (format) {
    causes.push({
      code: "wrong-format",
      message: `The user data of ${instanceId} ${format}, which does not work on ${OS_NAMES[os]}.`,
      fix: `Remove that. ${deliver(group)}`,
    });
  }
  const calls = launched.found.bootstrapCalls;
  if (os === "al2" ? calls > 1 : os === "al2023" && launched.found.callsNodeadm) {
    causes.push({
      code: "bootstrap-twice",
      message:
        os === "al2"
          ? `The user data of ${instanceId} calls bootstrap.sh ${calls} times. The first call starts the kubelet, and the others change nothing.`
          : `The user data of ${instanceId} runs \`nodeadm init\`, which the AMI runs too.`,
      fix: `Remove your own call${os === "al2" ? "s, those in Terraform's pre and post hooks included" : ""}. ${deliver(group)}`,
    });
  }
  if (missing.length > 0) {
    causes.push({
      code: "settings-missing",
      message: `The user data of ${instanceId} lacks ${missing.join(", ")}: ${missing.length > 1 ? "they were" : "it was"} never delivered.`,
      fix: deliver(group),
    });
  }
  causes.push(...eksOverrides(group, differing, launched.found, evidence));
  if (causes.length > 0) return causes;
  return [wanted.size === 0 ? notInConfig(instanceId) : overridden(instanceId, os)];
}

/** "The AMI's defaults" is a symptom. Once its cause is known, that cause's fix is the one to follow. */
export function withLaunchCauses(
  fromNode: readonly Cause[],
  fromLaunch: readonly Cause[],
): Cause[] {
  const fix = fromLaunch[0]?.fix;
  const explained = fromNode.map((cause) =>
    fix && cause.code === "ami-defaults" ? { ...cause, fix } : cause,
  );
  return [...explained, ...fromLaunch];
}

function newerVersion(
  { nodeGroup, template }: LaunchEvidence,
  wanted: ReadonlyMap<string, string>,
  instanceLacksSettings: boolean,
): Cause | undefined {
  if (!template) return undefined;
  const { id, launched, attached, latest } = template;
  const carries = (version: TemplateVersion): boolean =>
    lacks(readDelivered(version.userData).found, wanted).length === 0;
  const behind = launched === undefined ? instanceLacksSettings : launched !== attached?.number;
  if (attached && behind && carries(attached)) {
    return {
      code: "old-template-version",
      message: `The nodes came from ${launched ? `version ${launched}` : "an earlier version"} of launch template ${id}; the settings are in version ${attached.number}, which the group now uses.`,
      fix: "Let the group's update finish, or replace the nodes: user data runs only at launch.",
    };
  }
  if (!latest || !instanceLacksSettings || latest.number === attached?.number || !carries(latest)) {
    return undefined;
  }
  return {
    code: "old-template-version",
    message: `The ${nodeGroup ? "group uses" : "nodes came from"} version ${attached?.number ?? launched} of launch template ${id}; the settings are in version ${latest.number}.`,
    fix: nodeGroup
      ? `Update node group ${nodeGroup.name} to version ${latest.number}, which replaces its nodes.`
      : `Point the Auto Scaling group at version ${latest.number} and start an instance refresh.`,
  };
}

/** What is in the instance's user data and not in the template's is what EKS added. */
function eksOverrides(
  group: NodeGroup,
  differing: readonly Check[],
  launched: Inspection,
  { nodeGroup, template }: LaunchEvidence,
): Cause[] {
  if (!nodeGroup) return [];
  const causes: Cause[] = [];
  const pods = differing.find(({ name }) => name === "pods")?.actual;
  const setsPods = (layers: readonly Settings[]): boolean =>
    layers.some(({ max_pods }) => String(max_pods) === pods);
  const theirs = readDelivered(template?.attached?.userData ?? "").found;
  const field = group.os === "bottlerocket" ? `max-pods = ${pods}` : `maxPods: ${pods}`;
  const winner = setsPods(launched.flagged)
    ? `--max-pods=${pods} flag`
    : setsPods(launched.configured) && `"${field}"`;
  if (winner && !setsPods([...theirs.flagged, ...theirs.configured])) {
    causes.push({
      code: "eks-max-pods",
      message: `EKS added its own ${winner} to the user data, and that won.`,
      fix: `The output of \`user-data ${group.name}\` is written to beat it. If that is what the nodes have, name an AMI in the launch template and set "kind: custom_ami", so that EKS adds nothing.`,
    });
  }
  if (nodeGroup.hasTaints && differing.some(({ name }) => name.startsWith("taint "))) {
    causes.push({
      code: "eks-taints",
      message: `Node group ${nodeGroup.name} has taints in the EKS API, whose flag can replace the one in user data.`,
      fix: "Keep all of the group's taints in one place: in its config, or in the EKS API.",
    });
  }
  return causes;
}

function notInConfig(instanceId: string): Cause {
  return {
    code: "not-in-config",
    message: `The config leaves what differs at its default, so the user data or AMI of ${instanceId} sets it.`,
    fix: "Add that setting to the group, or remove it from the user data.",
  };
}

function overridden(instanceId: string, os: NodeGroup["os"]): Cause {
  const look =
    os === "bottlerocket"
      ? "run `apiclient get settings.kubernetes`"
      : "read /var/log/cloud-init-output.log and the flags in `systemctl status kubelet`";
  return {
    code: "overridden",
    message: `The user data of ${instanceId} has the settings, so they were overridden, removed later, or set in a way that has no effect.`,
    fix: `On that node, ${look}.`,
  };
}

function deliver({ name }: NodeGroup): string {
  return `Put the output of \`user-data ${name}\` in the group's launch template, and replace the nodes.`;
}

function isAmount(name: string): boolean {
  return name === "pods" || RESERVABLE.some((resource) => resource === name);
}

function isUnreported({ name, actual }: Check): boolean {
  return isAmount(name) && actual === null;
}

function isTagsFailure({ name }: Check): boolean {
  return name.startsWith(`taint ${TAGS_FAILED_TAINT.key}:`);
}
