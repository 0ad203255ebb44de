import { stringify, type TomlTable } from "smol-toml";
import type { StringMap } from "../../base/maps.ts";
import { dnsAddress, type Cluster } from "../cluster.ts";
import { parseQuantity } from "../quantity.ts";
import { MAPS, type Settings } from "../group-settings.ts";

/** `existing` with our settings laid over it, as one document in which no table repeats. */
export function bottlerocketToml(
  settings: Settings,
  cluster: Cluster | undefined,
  existing: TomlTable = {},
): string {
  const kubernetes: TomlTable = {
    ...(cluster && {
      "cluster-name": cluster.name,
      "api-server": cluster.endpoint,
      "cluster-certificate": cluster.certificateAuthority,
      "cluster-dns-ip": dnsAddress(cluster.serviceCidr),
    }),
    ...(settings.max_pods !== undefined && { "max-pods": BigInt(settings.max_pods) }),
  };
  for (const { field, flag } of MAPS) {
    if (settings[field]) kubernetes[flag] = plainQuantities(settings[field]);
  }
  if (settings.labels) kubernetes["node-labels"] = settings.labels;
  if (settings.taints) {
    const byKey = new Map<string, string[]>();
    for (const { key, value = "", effect } of settings.taints) {
      byKey.set(key, [...(byKey.get(key) ?? []), `${value}:${effect}`]);
    }
    kubernetes["node-taints"] = Object.fromEntries(byKey);
  }
  // Integers were read as BigInt, so a Number here was a float and must stay one.
  const toml = stringify(mergeTables(existing, { settings: { kubernetes } }), {
    numbersAsFloat: true,
  });
  return `${toml.trimEnd()}\n`;
}

/** Bottlerocket checks quantities against a narrower pattern than Kubernetes does. */
function plainQuantities(map: StringMap): StringMap {
  return Object.fromEntries(
    Object.entries(map).map(([key, text]) => {
      if (/^\d+(?:\.\d+)?(?:[MGT]i?|Ki|m|s|%)?$/.test(text)) return [key, text];
      const amount = parseQuantity(key, text);
      return [key, amount === undefined ? text : `${amount}${key === "cpu" ? "m" : ""}`];
    }),
  );
}

function mergeTables(base: TomlTable, over: TomlTable): TomlTable {
  const merged = { ...base };
  for (const [key, value] of Object.entries(over)) {
    const old = base[key];
    merged[key] = isTable(old) && isTable(value) ? mergeTables(old, value) : value;
  }
  return merged;
}

function isTable(value: unknown): value is TomlTable {
  return typeof value === "object" && !Array.isArray(value) && !(value instanceof Date);
}
