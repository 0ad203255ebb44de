/**
 * Reads user data that someone else wrote: the file to merge into, or what an instance launched
 * with. It may hold secrets, so no error raised here quotes it.
 */
import { parse as parseToml, TomlError, type TomlTable } from "smol-toml";
import { parseDocument } from "yaml";
import { MAPS, type Settings } from "../group-settings.ts";
import { literalMap, readFlags, readTaint, TAINTS_FLAG } from "../kubelet/flags.ts";
import {
  decodedBody,
  newPart,
  NODE_CONFIG_TYPE,
  parseMultipart,
  SHELL_TYPE,
  type Part,
} from "../boot/mime.ts";

export const MAX_USER_DATA_BYTES = 16_384;

/** The second line of each part that we write, by which a later merge knows what to replace. */
export const SIGNATURE = "# Written by eks-node-labeler";

export interface UserData {
  /** Amazon Linux's forms, all as MIME parts. */
  parts: readonly Part[];
  /** Bottlerocket's form. */
  toml?: TomlTable;
}

export interface Inspection {
  /** Settings in NodeConfig or TOML fields, in order. */
  configured: Settings[];
  /** Settings in kubelet flags, in order. Flags beat fields. */
  flagged: Settings[];
  hasNodeConfig: boolean;
  hasClusterDetails: boolean;
  bootstrapCalls: number;
  callsNodeadm: boolean;
  /** Which of the variables that only AL2's bootstrap.sh reads are assigned. */
  al2Variables: string[];
}

const FIRST_LINE_TYPES = [
  ["#!", SHELL_TYPE],
  ["#cloud-config", "text/cloud-config"],
  ["#cloud-boothook", "text/cloud-boothook"],
] as const;

const AL2_VARIABLES = ["KUBELET_EXTRA_ARGS", "USE_MAX_PODS", "CONTAINER_RUNTIME"];
/** The start of a command: of a line, of a cloud-config list item, or after an operator. */
const COMMAND = String.raw`(?:^[ \t]*(?:- )?|[;&|][ \t]*|\b(?:then|else|do|if)[ \t]+)(?:(?:sudo|exec|(?:/bin/)?(?:ba)?sh|-\w+|\w+=\S{0,200})[ \t]+){0,6}`;
const BOOTSTRAP_CALL = new RegExp(String.raw`${COMMAND}["']?/etc/eks/bootstrap\.sh\b`, "gm");
const NODEADM_CALL = new RegExp(String.raw`${COMMAND}(?:/usr/bin/)?nodeadm[ \t]+init\b`, "m");

export function parseUserData(raw: string): UserData {
  const text = raw.replaceAll("\r\n", "\n").trimStart();
  if (text === "") return { parts: [] };
  const parts = parseMultipart(text);
  if (parts) return { parts };
  const type = FIRST_LINE_TYPES.find(([start]) => text.startsWith(start))?.[1];
  if (type) return { parts: [newPart(type, text)] };
  if (/apiVersion"?:\s*["']?node\.eks\.aws\//.test(text)) {
    return { parts: [newPart(NODE_CONFIG_TYPE, text)] };
  }
  try {
    return { parts: [], toml: parseToml(text, { integersAsBigInt: true }) };
  } catch (error) {
    const where = error instanceof TomlError ? ` (as TOML it fails at line ${error.line})` : "";
    throw new Error(
      `it is not MIME, a script that starts with "#!", cloud-config, a NodeConfig or valid TOML${where}`,
    );
  }
}

export function isOurs({ body }: Part): boolean {
  return body.split("\n", 2)[1]?.startsWith(SIGNATURE) ?? false;
}

export function inspect({ parts, toml }: UserData): Inspection {
  const specs = parts.filter(({ type }) => type === NODE_CONFIG_TYPE).map(nodeConfigSpec);
  const shell = parts
    .filter(({ type }) => type !== NODE_CONFIG_TYPE)
    .map(commandsOf)
    .join("\n");
  const kubernetes = dig(toml, "settings", "kubernetes");
  const nodeadmFlags = specs.flatMap((spec) => listOf(dig(spec, "kubelet", "flags"))).join(" ");
  const bootstrapCalls = shell.match(BOOTSTRAP_CALL)?.length ?? 0;
  return {
    configured: toml
      ? [readBottlerocket(kubernetes)]
      : specs.map((spec) => readKubeletConfig(dig(spec, "kubelet", "config"))),
    flagged: readFlags(`${nodeadmFlags}\n${shell}`),
    hasNodeConfig: specs.length > 0,
    hasClusterDetails:
      bootstrapCalls > 0 ||
      dig(kubernetes, "api-server") !== undefined ||
      specs.some((spec) => dig(spec, "cluster", "apiServerEndpoint") !== undefined),
    bootstrapCalls,
    callsNodeadm: NODEADM_CALL.test(shell),
    al2Variables: AL2_VARIABLES.filter((name) => new RegExp(String.raw`\b${name}\+?=`).test(shell)),
  };
}

/** A script without its comments. Ours build two flags from the variables that `assignLists` sets. */
function commandsOf(part: Part): string {
  const commands = decodedBody(part).replace(/^[ \t]*#.*$/gm, "");
  return isOurs(part)
    ? commands.replace(/^labels=/m, "--node-labels=").replace(/^taints=/m, `${TAINTS_FLAG}=`)
    : commands;
}

function nodeConfigSpec(part: Part): unknown {
  const document = parseDocument(decodedBody(part), { logLevel: "silent" });
  const line = document.errors[0]?.linePos?.[0].line;
  if (document.errors.length > 0) {
    throw new Error(`its NodeConfig is not valid YAML (line ${line} of that part)`);
  }
  try {
    return dig(document.toJS(), "spec");
  } catch {
    throw new Error("its NodeConfig has YAML aliases that cannot be resolved");
  }
}

function readKubeletConfig(config: unknown): Settings {
  const taints = listOf(dig(config, "registerWithTaints")).flatMap((item) => {
    const { key, value = "", effect } = literalMap(item);
    return readTaint(`${key ?? ""}=${value}:${effect}`);
  });
  return {
    max_pods: Number(dig(config, "maxPods")) || undefined,
    ...Object.fromEntries(MAPS.map((map) => [map.field, literalMap(dig(config, map.config))])),
    taints,
  };
}

function readBottlerocket(kubernetes: unknown): Settings {
  const taints = Object.entries(dig(kubernetes, "node-taints") ?? {}).flatMap(([key, values]) =>
    [values].flat().flatMap((value) => readTaint(`${key}=${String(value)}`)),
  );
  return {
    max_pods: Number(dig(kubernetes, "max-pods")) || undefined,
    ...Object.fromEntries(MAPS.map((map) => [map.field, literalMap(dig(kubernetes, map.flag))])),
    labels: literalMap(dig(kubernetes, "node-labels")),
    taints,
  };
}

function dig(root: unknown, ...path: string[]): unknown {
  return path.reduce((value, key) => (value as Record<string, unknown> | undefined)?.[key], root);
}

function listOf(value: unknown): unknown[] {
  return Array.isArray(value) ? value : [];
}
