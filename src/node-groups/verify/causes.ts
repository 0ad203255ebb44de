/** Why nodes differ, as far as their Node objects tell, and what to do. */
import type { KubeNode } from "../../model/node.ts";
import type { FindingCode } from "../boot/findings.ts";
import { OS_NAMES } from "../defaults.ts";
import { NODE_POOL_LABEL, type NodeGroup } from "../schema.ts";
import { isUnreported } from "./checks.ts";
import type { Judgement } from "./expectations.ts";

export interface Cause {
  code:
    | FindingCode
    | "ami-defaults"
    | "wrong-os"
    | "wrong-kind"
    | "tags-failed"
    | "no-status"
    | "no-launch-template"
    | "old-template-version"
    | "settings-missing"
    | "not-in-config";
  message: string;
  fix: string;
}

export function causesFromNode(
  group: NodeGroup,
  { os, checks, runsDefaults }: Judgement,
  node: KubeNode,
): Cause[] {
  const differing = checks.filter(({ ok }) => !ok);
  const amountsDiffer = differing.some(({ subject }) => subject.kind === "amount");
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
  } else if (
    amountsDiffer &&
    group.kind !== "karpenter" &&
    node.metadata.labels?.[NODE_POOL_LABEL]
  ) {
    causes.push({
      code: "wrong-kind",
      message:
        "Karpenter launched these nodes, and its pod limits and reservations are not a node group's.",
      fix: 'Set "kind: karpenter".',
    });
  } else if (amountsDiffer && runsDefaults) {
    causes.push({
      code: "ami-defaults",
      message:
        "The nodes run the AMI's defaults: none of the group's kubelet settings took effect.",
      fix: deliver(group),
    });
  }
  if (differing.some(({ subject }) => subject.kind === "tags-failed")) {
    causes.push({
      code: "tags-failed",
      message: "At boot the nodes could not read their tags, or a taint in them was refused.",
      fix: "Read /var/log/cloud-init-output.log on a node, correct the tag or the node role, and replace the nodes. AL2023 needs AMI v20251023 or later.",
    });
  }
  return causes;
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

export function deliver({ name, kind }: NodeGroup): string {
  return kind === "karpenter"
    ? `Put the output of \`user-data ${name}\` in the EC2NodeClass. Karpenter then replaces the nodes.`
    : `Put the output of \`user-data ${name}\` in the group's launch template, and replace the nodes.`;
}
