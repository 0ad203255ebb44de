/** Writes settings as kubelet flags. */
import type { StringMap } from "../../base/maps.ts";
import { formatTaint } from "../../model/taints.ts";
import { FIELDS, TAINTS, type Field } from "./fields.ts";
import { listSettings, taintsIn, type Settings } from "./settings.ts";

export const TAINTS_FLAG = `--${TAINTS.flag}`;

/** systemd splits flags at spaces and removes quotes, and a kubelet splits lists at commas. */
const SAFE_IN_A_FLAG = /^[\w./:%+*-]*$/;

/** Whether the field has a flag, and its value in `settings` would arrive unchanged in it. */
export function canBeFlag(field: Field, settings: Settings): boolean {
  if (field.flag === undefined) return false;
  return (
    field.type.kind === "cpus" ||
    listSettings({ [field.name]: settings[field.name] }).every(({ key = "", value }) =>
      [key, value].flat().every((item) => SAFE_IN_A_FLAG.test(formatValue(item))),
    )
  );
}

/** One flag for each field in `settings`, all of which must pass `canBeFlag`. */
export function kubeletFlags(settings: Settings): string[] {
  return FIELDS.filter(({ name }) => settings[name] !== undefined).map(
    (field) => `--${field.flag}=${flagValue(field, settings)}`,
  );
}

export function flagValue(field: Field, settings: Settings): string {
  const { name, type } = field;
  if (field === TAINTS) return taintsIn(settings).map(formatTaint).join(",");
  if (type.kind !== "map") return formatValue(settings[name]);
  return Object.entries((settings[name] ?? {}) as StringMap)
    .map((entry) => entry.join(type.sign ?? "="))
    .join(",");
}

export function formatValue(value: unknown): string {
  if (Array.isArray(value)) return value.map(formatValue).join(",");
  return typeof value === "string" ? value : (JSON.stringify(value) ?? "");
}
