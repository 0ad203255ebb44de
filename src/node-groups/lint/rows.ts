/** What a group's nodes will run with, as the rows that `lint` shows. */
import type { InstanceType } from "../../facts/instance-types/table.ts";
import { podLimit, RESERVABLE } from "../allocatable.ts";
import type { Ledger } from "../boot/ledger.ts";
import { describeOrigin } from "../boot/source.ts";
import { fieldNamed, LABELS, MAX_PODS, MAX_PODS_EXPRESSION, TAINTS } from "../kubelet/fields.ts";
import { formatValue } from "../kubelet/flags.ts";
import {
  listSettings,
  nameOf,
  overlay,
  typeOf,
  valueIn,
  type SettingId,
  type Settings,
} from "../kubelet/settings.ts";
import type { ValueType } from "../kubelet/value-types.ts";

export interface Row {
  name: string;
  /** One value, or one for each instance type. `null` where it cannot be told. */
  value: string | null;
  /** `default`, `EKS`, or a place in the user data. */
  from: string;
}

/** The settings on one instance type, with the OS's defaults. */
export interface OnType {
  type: InstanceType | undefined;
  settings: Settings;
}

const KUBE_RESERVED = fieldNamed("kubeReserved");
const EVICTION_HARD = fieldNamed("evictionHard");

/** Free text can hold a secret, such as a header for staticPodURL. */
export function mayBeShown(id: SettingId): boolean {
  const isClosed = (type: ValueType): boolean =>
    type.kind === "text" ? type.options !== undefined : !("of" in type);
  return (
    [LABELS, TAINTS, MAX_PODS_EXPRESSION].includes(id.field) ||
    id.field.name === "clusterDNS" ||
    isClosed(typeOf(id))
  );
}

export function rowsOf(ledger: Ledger, onTypes: readonly OnType[]): Row[] {
  const always = {
    maxPods: 0,
    kubeReserved: Object.fromEntries(RESERVABLE.map((resource) => [resource, ""])),
  };
  const doubted = ledger
    .doubts()
    .flatMap(({ field, key, channel }) => (field && channel !== "drop-in" ? { field, key } : []));
  const ids: SettingId[] = [
    ...listSettings(overlay(always, ...onTypes.map(({ settings }) => settings))),
    ...doubted,
  ];
  const rows = ids.flatMap((id): Row[] => {
    const step = ledger.decider(id);
    const name = id.field === MAX_PODS.field ? "pods" : nameOf(id);
    // Of the default thresholds, only those that take from allocatable are worth a row.
    if (
      id.field === EVICTION_HARD &&
      step?.action !== "set" &&
      !/^(memory|nodefs)\.available$/.test(id.key ?? "")
    )
      return [];
    const from = step ? describeOrigin(step.origin) : "default";
    if (step?.action === "doubt") return [{ name, value: null, from }];
    if (id.field === KUBE_RESERVED && id.key === "cpu" && onTypes[0]?.settings.reservedSystemCPUs)
      return [];
    if (step?.action === "clear") return [{ name, value: "0", from }];
    if (!mayBeShown(id)) return [{ name, value: "(not shown)", from }];
    const values = onTypes.map(({ type, settings }) =>
      id.field === MAX_PODS.field ? podLimit(settings, type?.vcpus) : valueIn(settings, id),
    );
    if (values.includes(undefined)) return [{ name, value: "by instance type", from }];
    const texts = values.map(formatValue);
    return [
      { name, value: new Set(texts).size === 1 ? (texts[0] ?? "") : texts.join(" / "), from },
    ];
  });
  return [...new Map(rows.map((row) => [row.name, row])).values()];
}
