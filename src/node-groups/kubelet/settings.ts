/** Kubelet settings in a form that no OS owns: the value of each field of the table, by its name. */
import { own, type StringMap } from "../../base/maps.ts";
import type { Effect, Taint } from "../../model/taints.ts";
import { CONFIG_FIELDS, FIELDS, LABELS, TAINTS, type Field } from "./fields.ts";
import { isMap, type Value, type ValueType } from "./value-types.ts";

/** Whatever is absent is left to the OS. The fields that other code reads by name are typed. */
export interface Settings {
  maxPods?: number;
  maxPodsExpression?: string;
  podsPerCore?: number;
  kubeReserved?: StringMap;
  systemReserved?: StringMap;
  reservedSystemCPUs?: string;
  evictionHard?: StringMap;
  labels?: StringMap;
  taints?: StringMap;
  [field: string]: Value | undefined;
}

/** One thing that can be set: a field, or one key of a field that is a map. */
export interface SettingId {
  field: Field;
  key?: string;
}

export interface Setting extends SettingId {
  value: Value;
}

/** Every single setting, in the table's order. */
export function listSettings(settings: Settings): Setting[] {
  return FIELDS.flatMap((field): Setting[] => {
    const value = settings[field.name];
    if (value === undefined) return [];
    return field.type.kind === "map"
      ? Object.entries(value).map(([key, item]) => ({ field, key, value: item as Value }))
      : [{ field, value }];
  });
}

/** The inverse of `listSettings`. The last value of a setting wins. */
export function collectSettings(list: readonly Setting[]): Settings {
  const settings: Settings = {};
  for (const { field, key, value } of list) {
    const map = settings[field.name] as StringMap | undefined;
    settings[field.name] = key === undefined ? value : { ...map, [key]: value };
  }
  return settings;
}

/** Later layers win, key by key. */
export function overlay(...layers: readonly Settings[]): Settings {
  return collectSettings(layers.flatMap(listSettings));
}

export function only(settings: Settings, isKept: (setting: Setting) => boolean): Settings {
  return collectSettings(listSettings(settings).filter(isKept));
}

export function valueIn(settings: Settings, { field, key }: SettingId): Value | undefined {
  const value = settings[field.name];
  return key === undefined ? value : own((value ?? {}) as StringMap, key);
}

export function typeOf({ field: { type }, key }: SettingId): ValueType {
  return type.kind === "map" && key !== undefined ? type.of : type;
}

/** The setting as a node group's config spells it, such as `kube_reserved.cpu`. */
export function nameOf({ field, key }: SettingId): string {
  if (field === LABELS || field === TAINTS) {
    return key === undefined ? field.name : `${field === LABELS ? "label" : "taint"} ${key}`;
  }
  return (field.shorthand ?? `config.${field.name}`) + (key === undefined ? "" : `.${key}`);
}

export function taintsIn({ taints = {} }: Settings): Taint[] {
  return Object.entries(taints).map(([id, value]) => {
    const [key = "", effect] = id.split(":");
    return { key, value, effect: effect as Effect };
  });
}

/** The settings that are KubeletConfiguration fields, nested as that document has them. */
export function toKubeletConfig(settings: Settings): Record<string, unknown> {
  const config: Record<string, unknown> = {};
  for (const { name } of CONFIG_FIELDS) {
    if (settings[name] === undefined) continue;
    const path = name.split(".");
    const parent = path
      .slice(0, -1)
      .reduce((map, key) => (map[key] ??= {}) as Record<string, unknown>, config);
    parent[path.at(-1) ?? name] = settings[name];
  }
  return config;
}

/** The value at `path` in parsed JSON or YAML of any shape. */
export function dig(root: unknown, ...path: readonly string[]): unknown {
  return path.reduce((value, key) => (isMap(value) ? own(value, key) : undefined), root);
}
