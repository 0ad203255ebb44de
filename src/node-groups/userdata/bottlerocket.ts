/** User data for Bottlerocket. */
import type { Toml, TomlEntry } from "../boot/toml.ts";
import { dnsAddress, type Cluster } from "../cluster.ts";
import { fieldNamed, TAINTS } from "../kubelet/fields.ts";
import {
  listSettings,
  taintsIn,
  typeOf,
  type Setting,
  type Settings,
} from "../kubelet/settings.ts";
import { parseQuantity } from "../quantity.ts";

export const KUBERNETES_HEADER = "[settings.kubernetes]";

const BARE_KEY = /^[\w-]+$/;
/** Bottlerocket's setting for this map is a list of the options that are on. */
const POLICY_OPTIONS = fieldNamed("cpuManagerPolicyOptions");

/**
 * `existing` with our settings laid over it, as one document in which no table repeats. Values keep
 * their spelling, because EKS cannot merge a string in which quotes have been escaped.
 */
export function bottlerocketToml(
  settings: Settings,
  cluster: Cluster | undefined,
  existing: Toml = { entries: [], tableArrays: [] },
): string {
  const entries = [...existing.entries, ...ourEntries(settings, cluster)];
  const latest = [...new Map(entries.map((entry) => [JSON.stringify(entry.path), entry])).values()];
  // EKS cannot merge a header with a quoted key either, so such a key goes before the = sign.
  const depthOf = ({ path }: TomlEntry): number =>
    path.findIndex((key, index) => index === path.length - 1 || !BARE_KEY.test(key));
  const tables = Map.groupBy(latest, (entry) => entry.path.slice(0, depthOf(entry)).join("."));
  // The main table comes first, for callers whose template has opened it already.
  const names = new Set(["settings.kubernetes", ...tables.keys()]);
  const blocks = [...names].map((name) => {
    const lines = (tables.get(name) ?? []).map(
      (entry) => `${entry.path.slice(depthOf(entry)).map(formatKey).join(".")} = ${entry.spelling}`,
    );
    return [`[${name}]`, ...lines].join("\n");
  });
  return `${[...blocks, ...existing.tableArrays].join("\n\n")}\n`;
}

function ourEntries(settings: Settings, cluster: Cluster | undefined): TomlEntry[] {
  const entry = (keys: (string | undefined)[], value: unknown): TomlEntry => ({
    path: ["settings", "kubernetes", ...keys.filter((key) => key !== undefined)],
    spelling: formatValue(value),
  });
  const details = cluster && {
    "cluster-name": cluster.name,
    "api-server": cluster.endpoint,
    "cluster-certificate": cluster.certificateAuthority,
    "cluster-dns-ip": dnsAddress(cluster.serviceCidr),
  };
  const options = Object.keys(settings[POLICY_OPTIONS.name] ?? {});
  return [
    ...Object.entries(details ?? {}).map(([key, value]) => entry([key], value)),
    ...listSettings(settings)
      .filter(({ field }) => field !== TAINTS && field !== POLICY_OPTIONS)
      .map((setting) => entry([setting.field.bottlerocket, setting.key], plainValue(setting))),
    ...(options.length > 0 ? [entry([POLICY_OPTIONS.bottlerocket], options)] : []),
    ...[...Map.groupBy(taintsIn(settings), ({ key }) => key)].map(([key, taints]) =>
      entry(
        [TAINTS.bottlerocket, key],
        taints.map(({ value, effect }) => `${value}:${effect}`),
      ),
    ),
  ];
}

/** Bottlerocket checks quantities against a narrower pattern than Kubernetes does. */
function plainValue(setting: Setting): unknown {
  const { key = "", value } = setting;
  const isAmount = ["quantity", "threshold"].includes(typeOf(setting).kind);
  if (!isAmount || typeof value !== "string" || /^\d+(\.\d+)?([MGT]i?|Ki|m|%)?$/.test(value))
    return value;
  return `${parseQuantity(key, value)}${key === "cpu" ? "m" : ""}`;
}

function formatKey(key: string): string {
  return BARE_KEY.test(key) ? key : formatValue(key);
}

function formatValue(value: unknown): string {
  if (Array.isArray(value)) return `[${value.map(formatValue).join(", ")}]`;
  const isLiteral = typeof value === "string" && value.includes('"') && !/['\p{Cc}]/u.test(value);
  return isLiteral ? `'${value}'` : JSON.stringify(value).replaceAll("\x7f", "\\u007f");
}
