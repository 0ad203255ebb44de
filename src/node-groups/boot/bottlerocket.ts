/** Reads the kubelet's settings from Bottlerocket's TOML. */
import { bottlerocketProblem } from "../kubelet/bottlerocket.ts";
import { fieldNamed, FIELDS, TAINTS, type Field } from "../kubelet/fields.ts";
import { error } from "./findings.ts";
import type { SettingsReader } from "./settings-reader.ts";
import type { Origin } from "./source.ts";
import type { Toml, TomlEntry } from "./toml.ts";

export const CLUSTER_KEYS = ["cluster-name", "api-server", "cluster-certificate"];

const BY_KEY = new Map(
  FIELDS.flatMap((field) => (field.bottlerocket ? [[field.bottlerocket, field]] : [])),
);

/** The keys of `settings.kubernetes` that are no field of a KubeletConfiguration. */
const OTHER_KEYS = [
  ...CLUSTER_KEYS,
  "authentication-mode",
  "bootstrap-token",
  "cloud-provider",
  "credential-providers",
  "device-ownership-from-security-context",
  "fail-cgroupv1",
  "hostname-override",
  "hostname-override-source",
  "memory-manager-reserved-memory",
  "node-ip",
  "pod-infra-container-image",
  "server-certificate",
  "server-key",
  "standalone-mode",
  "static-pods",
  "static-pods-enabled",
];

export function isKubernetesEntry({ path }: TomlEntry): boolean {
  return path[0] === "settings" && path[1] === "kubernetes";
}

export function readBottlerocket({ entries }: Toml, reader: SettingsReader): void {
  for (const entry of entries) {
    const [top, table, name = "", ...keys] = entry.path;
    const origin = { line: entry.line };
    const field = BY_KEY.get(name);
    if (top !== "settings") {
      const message = "This key is outside `settings`, where Bottlerocket does not read it.";
      reader.report(
        error(
          "unknown-field",
          origin,
          message,
          "Put it under its table, such as [settings.kubernetes].",
        ),
      );
    } else if (table?.startsWith("bootstrap-")) {
      // A bootstrap container or command can change any setting through the API.
      if (/kubernetes\b/.test(decoded(entry))) reader.doubt("flag", origin);
    } else if (!isKubernetesEntry(entry) || OTHER_KEYS.includes(name)) continue;
    else if (!field)
      reader.reportUnknownKey(name, [...BY_KEY.keys(), ...OTHER_KEYS], "Bottlerocket", origin);
    else if (keys.length > 1) {
      const message = `A key of ${name} has a dot and no quotes, so Bottlerocket refuses the settings and the node does not boot.`;
      reader.report(error("bad-setting", origin, message, 'Quote it, as in "memory.available".'));
    } else readEntry(field, keys[0], entry.value, origin, reader);
  }

  for (const step of reader.ledger.stated()) {
    const problem = bottlerocketProblem(step);
    if (problem)
      reader.report(
        error("bad-setting", step.origin, `${problem}. The node does not boot.`, "Correct it."),
      );
  }
}

/** The limits of EKS's own TOML merger, from "Customize managed nodes with launch templates" in its user guide. */
export function checkEksCanMerge({ entries }: Toml, reader: SettingsReader): void {
  for (const { spelling, line } of entries) {
    if (!/^\[?\s*"/.test(spelling) || !/(?<!\\)(\\\\)*\\"/.test(spelling)) continue;
    const message = "EKS cannot merge a string that has escaped quotes.";
    reader.report(
      error(
        "bad-setting",
        { line },
        message,
        "Write it between single quotes, with no backslashes.",
      ),
    );
  }
}

function readEntry(
  field: Field,
  key: string | undefined,
  value: unknown,
  origin: Origin,
  reader: SettingsReader,
): void {
  const set = (itemKey: string | undefined, item: unknown): void =>
    reader.set("config", origin, { field, key: itemKey }, item);
  if (field === TAINTS && key !== undefined) {
    for (const taint of [value].flat()) {
      const [taintValue, effect = ""] = String(taint).split(":");
      set(`${key}:${effect}`, taintValue);
    }
  } else if (field === fieldNamed("cpuManagerPolicyOptions") && Array.isArray(value)) {
    for (const option of value) set(String(option), "true");
  } else if (field === fieldNamed("clusterDNS")) set(key, [value].flat());
  // Older versions took these two percentages only as text.
  else if (field.name.endsWith("Percent") && typeof value === "string") set(key, Number(value));
  else set(key, value);
}

function decoded({ path, spelling, value }: TomlEntry): string {
  const isEncoded = path.at(-1) === "user-data" && typeof value === "string";
  return isEncoded ? Buffer.from(value, "base64").toString() : spelling;
}
