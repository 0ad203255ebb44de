/** Completes what a group's config asks for into the settings that its user data must state. */
import type { InstanceType } from "../facts/instance-types/table.ts";
import { taintId } from "../model/taints.ts";
import { withOsDefaults, type Host } from "./allocatable.ts";
import {
  DEFAULT_RESERVED_STORAGE,
  defaultHardEviction,
  defaultReservedCpu,
  defaultReservedMemory,
} from "./defaults.ts";
import { impliedLowGcThreshold } from "./kubelet/conflicts.ts";
import { fieldNamed, LABELS } from "./kubelet/fields.ts";
import { listSettings, only, overlay, type Setting, type Settings } from "./kubelet/settings.ts";
import { evaluateMaxPods } from "./max-pods-expression.ts";
import { addressablePods } from "./max-pods.ts";
import type { NodeGroup } from "./schema.ts";

/**
 * Completes each map that the group touches, first from `inherited` (the user data being merged
 * into) and then from the OS's defaults. A default that differs between the group's types is left
 * for the node to work out.
 */
export function completeSettings(
  group: NodeGroup,
  types: readonly InstanceType[],
  inherited: Settings = {},
): Settings {
  const { os, kind } = group;
  const requested = overlay(group.settings, {
    maxPods: group.settings.maxPods ?? fixedLimit(group, types),
  });
  const base = overlay(
    requested.evictionHard ? { evictionHard: defaultHardEviction(os) } : {},
    inherited.imageGCLowThresholdPercent === undefined ? impliedLowGcThreshold(requested) : {},
    // nodeadm's cgroups for the two reservations do not go with reserved CPUs.
    requested.reservedSystemCPUs && os === "al2023"
      ? { kubeReservedCgroup: "", systemReservedCgroup: "" }
      : {},
    only(
      inherited,
      ({ field, key }) => key !== undefined && field !== LABELS && field.name in requested,
    ),
  );
  // Karpenter passes its reservations on as they are stated, and does not tie memory to maxPods.
  if (kind === "karpenter" || (!requested.kubeReserved && requested.maxPods === undefined)) {
    return overlay(base, requested);
  }

  const kept = { ...inherited.kubeReserved };
  // A reservation that followed the old pod limit goes on to follow the new one.
  if (inherited.maxPods && kept.memory === defaultReservedMemory(inherited.maxPods))
    delete kept.memory;
  const merged = overlay(inherited, requested);
  const pods = merged.maxPods ?? podsReservedFor(group, types, merged.maxPodsExpression);
  const cpu = sole(types.map(({ vcpus }) => vcpus && defaultReservedCpu(vcpus)));
  base.kubeReserved = {
    ...(cpu && { cpu }),
    ...(pods !== undefined && { memory: defaultReservedMemory(pods) }),
    "ephemeral-storage": DEFAULT_RESERVED_STORAGE,
    ...kept,
  };
  return overlay(base, requested);
}

/** The settings that must arrive. Of the defaults, only memory that follows `max_pods` must. */
export function requiredSettings(group: NodeGroup, types: readonly InstanceType[]): Setting[] {
  const { os, settings } = group;
  const { maxPods, kubeReserved } = completeSettings(group, types);
  const memory = maxPods === undefined ? undefined : kubeReserved?.memory;
  const isDefault = (type: InstanceType): boolean =>
    withOsDefaults({ maxPods }, { os, type, vcpus: type.vcpus }).kubeReserved?.memory === memory;
  const follows = memory && os !== "bottlerocket" && !(types.length > 0 && types.every(isDefault));
  return listSettings(overlay(settings, { maxPods }, follows ? { kubeReserved: { memory } } : {}));
}

export function gateSettings({ gate }: NodeGroup, gateTaint: string): Settings {
  return gate ? { taints: { [taintId({ key: gateTaint, effect: "NoSchedule" })]: "" } } : {};
}

/** What a node of the group runs with, given the group's completed settings. */
export function settingsOnHost({ kind }: NodeGroup, settings: Settings, host: Host): Settings {
  if (kind !== "karpenter") return withOsDefaults(settings, host);
  // Karpenter evaluates the expression itself, and on AL2 passes reservations as a flag.
  const { maxPodsExpression, ...rest } = settings;
  const pods =
    maxPodsExpression && host.type ? evaluateMaxPods(maxPodsExpression, host.type) : undefined;
  const cleared = host.os === "al2" && settings.kubeReserved ? [fieldNamed("kubeReserved")] : [];
  return withOsDefaults(rest, { ...host, imposedPods: pods ?? host.imposedPods, cleared });
}

/** EKS and Karpenter each set a maxPods that beats nodeadm's expression, so it must become a number. */
function fixedLimit(
  { kind, settings: { maxPodsExpression } }: NodeGroup,
  types: readonly InstanceType[],
): number | undefined {
  if (!maxPodsExpression || (kind !== "managed" && kind !== "karpenter")) return undefined;
  return sole(types.map((type) => evaluateMaxPods(maxPodsExpression, type)));
}

function podsReservedFor(
  { os, kind }: NodeGroup,
  types: readonly InstanceType[],
  expression: string | undefined,
): number | undefined {
  if (types.length === 0) return undefined;
  const limits = types.map(
    (type) => (expression && evaluateMaxPods(expression, type)) || addressablePods(type),
  );
  // AL2 takes reservations only as a flag that replaces the whole map, so it needs one figure.
  if (os === "al2") return Math.max(...limits);
  // Bottlerocket follows the effective limit, which in a managed group is EKS's to choose.
  return os === "bottlerocket" && kind === "managed" ? undefined : sole(limits);
}

function sole<Value>(values: readonly Value[]): Value | undefined {
  return new Set(values).size === 1 ? values[0] : undefined;
}
