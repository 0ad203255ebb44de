/**
 * A group's settings as parts of Karpenter's manifests. Karpenter's own values beat user data, so
 * only what it has no field for goes there.
 * https://karpenter.sh/docs/concepts/nodeclasses/#speckubelet
 */
import type { Boot } from "../boot/boot.ts";
import { describeOrigin } from "../boot/source.ts";
import { LABELS, MAX_PODS_EXPRESSION, TAINTS } from "../kubelet/fields.ts";
import { nameOf, only, taintsIn, toKubeletConfig, type Settings } from "../kubelet/settings.ts";
import type { NodeGroup } from "../schema.ts";
import { formatYaml } from "./yaml-text.ts";

export function leftForUserData(settings: Settings): Settings {
  return only(
    settings,
    ({ field }) => !field.karpenter && ![LABELS, TAINTS, MAX_PODS_EXPRESSION].includes(field),
  );
}

export function karpenterKubelet(settings: Settings): object {
  const maxPods = settings.maxPods ?? settings.maxPodsExpression;
  return { maxPods, ...toKubeletConfig(only(settings, ({ field }) => field.karpenter === true)) };
}

export function karpenterManifests(
  settings: Settings,
  userData: string | undefined,
  gateTaint: string,
): string {
  const nodeClass = `# In the EC2NodeClass:\n${formatYaml({ spec: { kubelet: karpenterKubelet(settings), userData } })}`;
  const { labels } = settings;
  if (!labels && !settings.taints) return nodeClass;
  const listOf = (isGate: boolean): object[] | undefined => {
    const taints = taintsIn(settings).filter(({ key }) => (key === gateTaint) === isGate);
    return taints.length > 0
      ? taints.map((taint) => ({ ...taint, value: taint.value || undefined }))
      : undefined;
  };
  const template = {
    metadata: labels && { labels },
    spec: settings.taints && { taints: listOf(false), startupTaints: listOf(true) },
  };
  return `${nodeClass}---\n# In the NodePool:\n${formatYaml({ spec: { template } })}`;
}

/** On AL2023 Karpenter's values are a NodeConfig's fields, which flags and drop-ins beat. */
export function checkKarpenterWins({ os, settings }: NodeGroup, { ledger }: Boot): void {
  const isStated = (name: string): boolean =>
    name in settings || (name === "maxPods" && "maxPodsExpression" in settings);
  const rival = ledger
    .effective()
    .find(({ field, channel }) => field.karpenter && channel !== "config" && isStated(field.name));
  if (os !== "al2023" || !rival) return;
  throw new Error(
    `${nameOf(rival)} at ${describeOrigin(rival.origin)} of the merged user data would override the EC2NodeClass; remove it there`,
  );
}

export function karpenterWarnings(
  { os }: NodeGroup,
  { maxPods, maxPodsExpression, kubeReserved }: Settings,
): string[] {
  const warnings: string[] = [];
  if (maxPods === undefined && maxPodsExpression) {
    warnings.push(
      "an expression in maxPods needs Karpenter's NodeClassCEL feature gate, which is off by default",
    );
  }
  if ((maxPods ?? maxPodsExpression) && os !== "bottlerocket" && !kubeReserved?.memory) {
    warnings.push(
      "under Karpenter, reserved memory does not follow the pod limit; set kube_reserved.memory to 255Mi plus 11Mi for each pod",
    );
  }
  if (os === "al2" && kubeReserved && !(kubeReserved.cpu && kubeReserved.memory)) {
    throw new Error(
      "on al2, Karpenter's kubeReserved replaces every default; state both cpu and memory",
    );
  }
  return warnings;
}
