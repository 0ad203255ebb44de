/**
 * What AL2's bootstrap.sh does with its arguments and its environment, and the edits that people
 * make to it. https://github.com/awslabs/amazon-eks-ami/blob/al2/templates/al2/runtime/bootstrap.sh
 */
import { TAINTS_FLAG } from "../kubelet/flags.ts";
import type { Settings } from "../kubelet/settings.ts";
import { error, type Finding } from "./findings.ts";
import { HOOK } from "./own-scripts.ts";
import { settingsInFlags } from "./settings-reader.ts";
import { Interpreter } from "./shell/interpreter.ts";
import type { Call, Process } from "./shell/process.ts";
import { UNKNOWN, UNKNOWN_WORDS, type Source } from "./source.ts";

export const BOOTSTRAP_PATH = "/etc/eks/bootstrap.sh";
export const EXTRA_ARGS = "KUBELET_EXTRA_ARGS";
export const USE_MAX_PODS = "USE_MAX_PODS";
export const EXTRA_ARGS_OPTION = "--kubelet-extra-args";

/** Each takes the next argument as its value. The script has no `--option=value` form. */
export const OPTIONS = [
  "--apiserver-endpoint",
  "--aws-api-retry-attempts",
  "--b64-cluster-ca",
  "--cluster-id",
  "--container-runtime",
  "--containerd-config-file",
  "--dns-cluster-ip",
  "--docker-config-json",
  "--enable-docker-bridge",
  "--enable-local-outpost",
  "--ip-family",
  EXTRA_ARGS_OPTION,
  "--local-disks",
  "--mount-bpf-fs",
  "--pause-container-account",
  "--pause-container-version",
  "--service-ipv4-cidr",
  "--service-ipv6-cidr",
  "--use-max-pods",
];

/** An edit of bootstrap.sh. `code` runs before the arguments are read, or as the option's handler. */
export type Edit = { source: Source } & (
  { kind: "before" | "option"; code: string } | { kind: "ours" | "unknown" }
);

export interface Bootstrap {
  /** Whether the script gets as far as starting the kubelet. */
  succeeds: boolean;
  flags: string;
  /** Unless this is `true`, the script leaves the pod limit to the kubelet's own default. */
  useMaxPods: string;
  /** The texts in which the flags were written, those that add last first. */
  sources: Source[];
  findings: Finding[];
}

/** Recognises the edits of eksctl, of terraform-aws-modules/eks's examples, and our own. */
export function readEdit({ args, script, origin }: Call): Edit {
  const source = script;
  const program = args.filter((arg) => !arg.startsWith("-") && arg !== BOOTSTRAP_PATH).join("\n");
  if (program.endsWith(` a source ${HOOK.path}`)) return { kind: "ours", source };
  const [, sourced] =
    /^\/\^?set -o errexit\/a\s*(?:\\+n?)?\s*((?:source|\.) [\w./-]+)$/.exec(program) ?? [];
  if (sourced) return { kind: "before", code: sourced, source };
  const [, , replacement] =
    /^s([/|#@,])KUBELET_EXTRA_ARGS=\\?\$2\1((?:\\.|(?!\1)[^\\\n])*)\1g?$/.exec(program) ?? [];
  if (replacement === undefined) return { kind: "unknown", source: { text: "", origin } };
  const code = replacement.replace(
    /\\(.)|&/g,
    (_, escaped?: string) => escaped ?? `${EXTRA_ARGS}=$2`,
  );
  return { kind: "option", code, source };
}

export function runBootstrap(call: Call, edits: readonly Edit[]): Bootstrap {
  const { args, origin } = call;
  const process = call.process.child([]);
  process.isCertain = true;
  const run = (code: string): void => void new Interpreter(process, { text: code, origin }).toEnd();
  const findings: Finding[] = [];
  const refuse = (message: string, fix: string): void =>
    void findings.push(error("bootstrap-arguments", origin, message, fix));
  const quoteThem = `Put all of the kubelet's flags in one quoted argument after ${EXTRA_ARGS_OPTION} and a space.`;

  for (const edit of edits) if (edit.kind === "before") run(edit.code);
  const handler = edits.find((edit) => edit.kind === "option");
  const positional: string[] = [];
  let succeeds = true;
  for (let index = 0; index < args.length; index++) {
    const arg = args[index] ?? "";
    if (!OPTIONS.includes(arg)) {
      positional.push(arg);
      // An unknown word may be several, with options among them.
      if (arg.startsWith(UNKNOWN)) process.variables.set(EXTRA_ARGS, [UNKNOWN_WORDS]);
      continue;
    }
    const value = args[++index];
    if (value === undefined) {
      succeeds = false;
      refuse(
        `${arg} has no value, so bootstrap.sh fails and the node does not join.`,
        "Give it one.",
      );
    } else if (OPTIONS.includes(value)) {
      refuse(
        `${arg} has no value, so it takes ${value} for one.`,
        "Give it a value, or remove it.",
      );
    }
    if (arg === "--use-max-pods") process.variables.set(USE_MAX_PODS, [value ?? ""]);
    if (arg !== EXTRA_ARGS_OPTION) continue;
    process.args = [arg, value ?? ""];
    if (handler?.kind === "option") run(handler.code);
    else process.variables.set(EXTRA_ARGS, [value ?? ""]);
  }

  const [name, ...ignored] = positional;
  if (!name || name.startsWith("-")) {
    succeeds &&= Boolean(name);
    refuse(
      "bootstrap.sh gets no cluster name, so the node does not join.",
      "Pass the name as its first argument.",
    );
  }
  const stray = ignored.filter((arg) => arg.startsWith("-"));
  if (stray.length > 0) {
    const message =
      "bootstrap.sh ignores some of these arguments, which are not among its options.";
    findings.push({
      ...error("bootstrap-arguments", origin, message, quoteThem),
      lost: strayFlags(ignored),
    });
  }

  let flags = process.get(EXTRA_ARGS)?.[0] ?? "";
  if (edits.some(({ kind }) => kind === "ours")) flags = withOurHook(flags, process);
  if (edits.some(({ kind }) => kind === "unknown")) flags += ` ${UNKNOWN}`;
  const sourced = [...process.machine.files.values()].filter(({ text }) =>
    text.includes(EXTRA_ARGS),
  );
  return {
    succeeds,
    flags,
    useMaxPods: process.get(USE_MAX_PODS)?.[0] || "true",
    findings,
    sources: [...edits.map(({ source }) => source), call.script, ...sourced],
  };
}

/** The kubelet settings among arguments that bootstrap.sh does not get, or does not read. */
export function strayFlags(args: readonly string[]): Settings {
  return settingsInFlags(args.join(" ").replace(new RegExp(`${EXTRA_ARGS_OPTION}[= ]`, "g"), ""));
}

/** Does what the script in userdata/al2.ts does once bootstrap.sh sources it. */
function withOurHook(flags: string, caller: Process): string {
  const hook = caller.readFile(HOOK.path, {});
  if (hook.text === UNKNOWN) return `${flags} ${UNKNOWN}`;
  const process = caller.child([]);
  new Interpreter(process, { ...hook, text: hook.text.split("\n", 2).join("\n") }).toEnd();
  const [ours = "", taints = ""] = [HOOK.flags, HOOK.taints].map((name) => process.get(name)?.[0]);
  if (!taints) return flags + ours;
  const callers =
    [...flags.matchAll(new RegExp(`${TAINTS_FLAG}[= ]"?([^ "]*)`, "g"))].at(-1)?.[1] ?? "";
  const mayHaveMore = flags.split(/\s/).some((word) => word.startsWith(UNKNOWN));
  return `${flags}${ours} ${TAINTS_FLAG}=${mayHaveMore ? UNKNOWN : callers},${taints}`;
}
