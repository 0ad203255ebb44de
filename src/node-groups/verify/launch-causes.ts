/**
 * Why nodes differ, from how they were launched. User data may hold secrets, so every sentence here
 * is built from the config, the Node, AWS's identifiers and line numbers.
 */
import { readBoot, type Boot } from "../boot/boot.ts";
import { checkDelivery, type Delivery } from "../boot/delivery.ts";
import { isError } from "../boot/findings.ts";
import { describeOrigin } from "../boot/source.ts";
import type { Os } from "../defaults.ts";
import { MAX_PODS, TAINTS } from "../kubelet/fields.ts";
import { nameOf, valueIn, type Setting } from "../kubelet/settings.ts";
import { attachTemplate, moduleAssignment } from "../remedies.ts";
import type { NodeGroup } from "../schema.ts";
import { deliver, type Cause } from "./causes.ts";
import { bearsOn, isUnreported, type Check } from "./checks.ts";
import type { Judgement } from "./expectations.ts";

export interface TemplateVersion {
  number: number;
  userData: Buffer;
}

/** What AWS says about how one instance was launched. */
export interface LaunchEvidence {
  instanceId: string;
  /** With whatever EKS added to it. */
  userData: Buffer;
  /** Absent for an instance that is in no managed group. */
  nodeGroup?: { name: string; hasTaints: boolean; diskSize?: number };
  template?: {
    id: string;
    /** The version that the instance came from, where that is known. */
    launched: number | undefined;
    /** The version that the managed group names now; for any other, the same as `launched`. */
    attached: TemplateVersion | undefined;
    latest: TemplateVersion | undefined;
  };
}

export function causesFromLaunch(
  group: NodeGroup,
  required: readonly Setting[],
  { os, checks }: Judgement,
  evidence: LaunchEvidence,
): Cause[] {
  const differing = checks.filter(
    ({ ok, subject }) => !ok && (subject.kind === "amount" || subject.kind === "key"),
  );
  if (differing.length === 0 || differing.some(isUnreported)) return [];
  const { instanceId, nodeGroup, template } = evidence;
  if (nodeGroup && !template) {
    const { name } = group;
    return [
      {
        code: "no-launch-template",
        message: `Node group ${nodeGroup.name} has no launch template, so its user data was never delivered.`,
        fix: `${attachTemplate(os, nodeGroup.diskSize, undefined)} In the same change, make the output of \`user-data ${name}\` the template's user data. With that module, run \`user-data ${name} -o json > ${name}.json\`, remove any hook that sets the kubelet's flags, and set ${moduleAssignment(name, os)}. \`lint\` checks the plan.`,
      },
    ];
  }

  const wanted = required.filter((setting) => bearsOn(differing, setting));
  const readTemplate = ({ userData }: TemplateVersion): Boot =>
    readBoot(userData, { os, eks: group.kind === "managed" ? {} : undefined });
  const boot = readBoot(evidence.userData, { os });
  const deliveries = checkDelivery(boot, wanted);
  const carries = (version: TemplateVersion): boolean =>
    wanted.length > 0 &&
    checkDelivery(readTemplate(version), wanted).every(({ result }) => result === "delivered");
  const outdated = newerVersion(
    evidence,
    carries,
    deliveries.some(({ result }) => result === "missing"),
  );
  if (outdated) return [outdated];

  // These nodes have joined, so they found their cluster somehow.
  const findings = boot.findings.filter(
    (finding) => isError(finding) && finding.code !== "no-cluster",
  );
  const fromEks = eksOverrides(
    group,
    differing,
    boot,
    evidence,
    template?.attached && readTemplate(template.attached),
  );
  const isExplained = ({ setting, result }: Delivery): boolean =>
    findings.some(({ lost }) => lost && valueIn(lost, setting) !== undefined) ||
    (result === "overridden" &&
      fromEks.length > 0 &&
      [MAX_PODS.field, TAINTS].includes(setting.field));
  const causes = [
    ...findings.map(({ code, origin, message, fix }) => ({
      code,
      message: `${instanceId}${origin ? `, user data ${describeOrigin(origin)}` : ""}: ${message}`,
      fix,
    })),
    ...undelivered(
      group,
      instanceId,
      deliveries.filter((delivery) => !isExplained(delivery)),
    ),
    ...fromEks,
  ];
  if (causes.length > 0) return causes;
  const unasked = notInConfig(group, differing, boot, instanceId);
  return [unasked ?? (wanted.length > 0 ? overridden(instanceId, os) : setElsewhere(instanceId))];
}

function undelivered(
  group: NodeGroup,
  instanceId: string,
  deliveries: readonly Delivery[],
): Cause[] {
  const causeFor = (
    result: Delivery["result"],
    cause: (names: string, where: string) => Cause,
  ): Cause[] => {
    const some = deliveries.filter((delivery) => delivery.result === result);
    const names = some.map(({ setting }) => nameOf(setting)).join(", ");
    return some[0] ? [cause(names, describeOrigin(some[0].origin ?? {}))] : [];
  };
  return [
    ...causeFor("missing", (names) => ({
      code: "settings-missing",
      message: `The user data of ${instanceId} lacks ${names}: ${names.includes(", ") ? "they were" : "it was"} never delivered.`,
      fix: deliver(group),
    })),
    ...causeFor("overridden", (names, where) => ({
      code: "overridden",
      message: `The user data of ${instanceId} states ${names}, and overrides that at ${where}.`,
      fix: "Remove the value that is not meant, and replace the nodes.",
    })),
    ...causeFor("cannot-tell", (names, where) => ({
      code: "cannot-tell",
      message: `In the user data of ${instanceId}, what becomes of ${names} depends on what ${where} does at boot.`,
      fix: "On that node, read /var/log/cloud-init-output.log and the flags in `systemctl status kubelet`.",
    })),
  ];
}

function newerVersion(
  { nodeGroup, template }: LaunchEvidence,
  carries: (version: TemplateVersion) => boolean,
  instanceLacksSettings: boolean,
): Cause | undefined {
  if (!template) return undefined;
  const { id, launched, attached, latest } = template;
  const behind = launched === undefined ? instanceLacksSettings : launched !== attached?.number;
  if (attached && behind && carries(attached)) {
    return {
      code: "old-template-version",
      message: `The nodes came from ${launched ? `version ${launched}` : "an earlier version"} of launch template ${id}; the settings are in version ${attached.number}, which the group now uses.`,
      fix: "Let the group's update finish, or replace the nodes: user data runs only at launch.",
    };
  }
  if (!latest || !instanceLacksSettings || latest.number === attached?.number || !carries(latest))
    return undefined;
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
  { ledger }: Boot,
  { nodeGroup }: LaunchEvidence,
  template: Boot | undefined,
): Cause[] {
  if (!nodeGroup) return [];
  const causes: Cause[] = [];
  const shown = differing.find(
    ({ subject }) => subject.kind === "amount" && subject.resource === "pods",
  )?.actual;
  const isShown = ({ field, value }: Setting): boolean =>
    field === MAX_PODS.field && value === Number(shown);
  const winner = ledger.effective().find(isShown);
  if (winner && !template?.ledger.stated().some(isShown)) {
    const field = group.os === "bottlerocket" ? `max-pods = ${shown}` : `maxPods: ${shown}`;
    causes.push({
      code: "eks-max-pods",
      message: `EKS added its own ${winner.channel === "flag" ? `--max-pods=${shown} flag` : `"${field}"`} to the user data, and that won.`,
      fix: `The output of \`user-data ${group.name}\` is written to beat it. If that is what the nodes have, name an AMI in the launch template and set "kind: custom_ami", so that EKS adds nothing.`,
    });
  }
  if (
    nodeGroup.hasTaints &&
    differing.some(({ subject }) => subject.kind === "key" && subject.setting.field === TAINTS)
  ) {
    causes.push({
      code: "eks-taints",
      message: `Node group ${nodeGroup.name} has taints in the EKS API, whose flag can replace the one in user data.`,
      fix: "Keep all of the group's taints in one place: in its config, or in the EKS API.",
    });
  }
  return causes;
}

function notInConfig(
  { settings }: NodeGroup,
  differing: readonly Check[],
  { ledger }: Boot,
  instanceId: string,
): Cause | undefined {
  const unasked = ledger
    .effective()
    .filter((step) => bearsOn(differing, step) && valueIn(settings, step) === undefined);
  // Defaults that `user-data` spells out explain nothing, so these two are named first.
  const decisive = unasked.filter(({ field }) =>
    ["maxPodsExpression", "reservedSystemCPUs"].includes(field.name),
  );
  const isAsked = ledger
    .effective()
    .some((step) => bearsOn(differing, step) && valueIn(settings, step) !== undefined);
  const named = decisive.length > 0 || isAsked ? decisive : unasked;
  if (named.length === 0) return undefined;
  const list = named.map((step) => `${nameOf(step)} (${describeOrigin(step.origin)})`).join(", ");
  return {
    code: "not-in-config",
    message: `The user data of ${instanceId} sets ${list}, which the config does not state.`,
    fix: "Add that under the group's kubelet, or remove it from the user data.",
  };
}

function setElsewhere(instanceId: string): Cause {
  return {
    code: "not-in-config",
    message: `The config leaves what differs at its default, so the AMI of ${instanceId}, or a script, sets it.`,
    fix: "Add that setting to the group, or remove it from the node.",
  };
}

function overridden(instanceId: string, os: Os): Cause {
  const look =
    os === "bottlerocket"
      ? "run `apiclient get settings.kubernetes`"
      : "read /var/log/cloud-init-output.log and the flags in `systemctl status kubelet`";
  return {
    code: "overridden",
    message: `The user data of ${instanceId} delivers the settings, so a command in it failed, or something changed them later.`,
    fix: `On that node, ${look}.`,
  };
}
