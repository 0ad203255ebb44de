/**
 * Boots Amazon Linux user data as far as the kubelet's arguments. The scripts are the real ones,
 * in the order that cloud-init gives them, with /etc/eks moved to a scratch directory and a PATH on which nothing can reach a network.
 */
import {
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import PostalMime from "postal-mime";
import { parse } from "yaml";
import { Child, scratchDirectory, tool } from "../../sandbox/index.ts";
import { cloudInitScripts, type Script } from "./cloud-init.ts";
import type { KubeletInput } from "./kubelet.ts";

export type Tags = Record<string, string>;

export interface Machine {
  /** DescribeInstances' answers in turn, the last one repeating. Null is a failed call. */
  answers?: (Tags | null)[];
  metadataDown?: boolean;
  vcpus?: number;
  /** The flags that EKS passes in a managed group on its default AMI. */
  eksFlags?: string;
  /** AL2: another bootstrap.sh than the AMI's. */
  bootstrapScript?: string;
  /** AL2023: an AMI from before /etc/eks/nodeadm.d was read. */
  ignoresDropIns?: boolean;
}

export interface Boot extends KubeletInput {
  /** Each stand-in's name and arguments, in order. */
  calls: string[];
  exitCodes: (number | null)[];
  log: string;
  /** Whether a tag's value managed to run the command `pwn`. */
  pwned: boolean;
}

export interface MimePart {
  type: string;
  filename: string | null;
  content: string;
}

const HARMLESS = [
  "awk",
  "cat",
  "chmod",
  "grep",
  "mkdir",
  "mv",
  "paste",
  "sed",
  "tac",
  "timeout",
  "tr",
];

const STAND_INS = {
  curl: `[[ -z $METADATA_DOWN ]] || exit 7
case $* in
  *'-X PUT '*/latest/api/token) echo TOKEN ;;
  *'X-aws-ec2-metadata-token: TOKEN '*/instance-identity/document)
    echo '{"region": "us-west-2", "availabilityZone": "us-west-2-lax-1a", "instanceId": "i-0abc"}' ;;
  *) exit 22 ;;
esac`,
  aws: `answer=$ROOT/answer-$(grep -c '^aws' "$ROOT/calls")
[[ -e $answer ]] || answer=$ROOT/answer-last
[[ -s $answer ]] && cat "$answer"`,
  nproc: 'echo "$VCPUS"',
  sleep: "",
  pwn: "",
};

/** Handles its flags as the AMI's script does. Only the first call starts the kubelet. */
export const BOOTSTRAP = `#!/bin/bash
set -euo pipefail
echo "bootstrap.sh $*" >>"$ROOT/calls"
IFS=$'\\n\\t'
while [[ $# -gt 0 ]]; do
  if [[ $1 == --kubelet-extra-args ]]; then
    KUBELET_EXTRA_ARGS=$2
    shift
  elif [[ $1 =~ ^--(use-max-pods|ip-family)$ ]]; then
    shift
  fi
  shift
done
KUBELET_EXTRA_ARGS="\${KUBELET_EXTRA_ARGS:-}"
[[ -e $ROOT/unit ]] || echo "$KUBELET_EXTRA_ARGS" >"$ROOT/unit"
`;

const AL2_CONFIG = "kubernetes/kubelet/kubelet-config.json";

/** The config file of an m6i.2xlarge. */
const AMI_DEFAULTS = {
  maxPods: 58,
  kubeReserved: { cpu: "90m", memory: "893Mi", "ephemeral-storage": "1Gi" },
  evictionHard: {
    "memory.available": "100Mi",
    "nodefs.available": "10%",
    "nodefs.inodesFree": "5%",
  },
};

export async function mimeParts(userData: string): Promise<MimePart[]> {
  if (userData.startsWith("#!")) return [];
  const { attachments } = await PostalMime.parse(userData, { attachmentEncoding: "utf8" });
  return attachments.map(({ mimeType, filename, content }) => ({
    type: mimeType,
    filename,
    content: content as string,
  }));
}

export async function boot(
  os: "al2" | "al2023",
  userData: string,
  machine: Machine = {},
): Promise<Boot> {
  const scratch = scratchDirectory();
  const at = (...path: string[]): string => join(scratch.path, ...path);
  const read = (path: string): string => (existsSync(path) ? readFileSync(path, "utf8") : "");
  try {
    await provision(scratch.path, machine);
    const parts = await mimeParts(userData);
    const scripts = await scriptsOf(userData, os === "al2" ? machine.eksFlags : undefined);

    const documents = parts
      .filter(({ type }) => type === "application/node.eks.aws")
      .map(({ content }) => content);
    if (machine.eksFlags !== undefined) {
      // Where EKS puts its part is not documented, so it goes where it is strongest.
      const kubelet = { config: { maxPods: 17 }, flags: [machine.eksFlags] };
      documents.push(JSON.stringify({ spec: { kubelet } }));
    }
    writeFileSync(
      at("eks/kubelet/environment"),
      `NODEADM_KUBELET_ARGS="${nodeadm(documents).flags.join(" ")}"\n`,
    );

    const env = {
      PATH: at("bin"),
      ROOT: scratch.path,
      VCPUS: String(machine.vcpus ?? 8),
      METADATA_DOWN: machine.metadataDown ? "1" : "",
    };
    const exits = [];
    for (const script of scripts) {
      writeFileSync(
        at("script"),
        script.text.replace(/\/etc\/(eks|kubernetes)\//g, (_, name) => at(`${name}/`)),
        { mode: 0o755 },
      );
      exits.push(await new Child(at("script"), [], { env, cwd: scratch.path }).exited);
    }

    const names = machine.ignoresDropIns ? [] : readdirSync(at("eks/nodeadm.d")).sort();
    const dropIns = names.map((name) => read(at("eks/nodeadm.d", name)));
    const calls = read(at("calls")).split("\n").filter(Boolean);
    return {
      ...(os === "al2"
        ? { configs: [JSON.parse(read(at(AL2_CONFIG)))], flags: systemdWords(read(at("unit"))) }
        : nodeadm([...documents, ...dropIns])),
      calls,
      exitCodes: exits.map(({ code }) => code),
      log: exits.map(({ stderr }) => stderr).join(""),
      pwned: calls.some((call) => call.startsWith("pwn")),
    };
  } finally {
    await scratch.remove();
  }
}

const scriptsByUserData = new Map<string, Promise<Script[]>>();

/** On AL2, EKS adds its call of bootstrap.sh as the last part, with no file name. */
function scriptsOf(userData: string, eksFlags: string | undefined): Promise<Script[]> {
  const call = `#!/bin/bash\n/etc/eks/bootstrap.sh prod --kubelet-extra-args '${eksFlags}'`;
  const merged =
    eksFlags === undefined
      ? userData
      : userData.replace(
          /(--\S+)--\s*$/,
          (closing, boundary) =>
            `${boundary}\nContent-Type: text/x-shellscript\n\n${call}\n${closing}`,
        );
  const scripts =
    scriptsByUserData.get(merged) ?? cloudInitScripts([merged]).then(([first = []]) => first);
  scriptsByUserData.set(merged, scripts);
  return scripts;
}

async function provision(
  root: string,
  { answers = [{}], bootstrapScript }: Machine,
): Promise<void> {
  const bin = join(root, "bin");
  for (const directory of ["bin", "eks/kubelet", "eks/nodeadm.d", "kubernetes/kubelet"]) {
    mkdirSync(join(root, directory), { recursive: true });
  }
  writeFileSync(join(root, AL2_CONFIG), JSON.stringify(AMI_DEFAULTS));
  symlinkSync(await tool("jq"), join(bin, "jq"));
  for (const name of HARMLESS) {
    symlinkSync(
      existsSync(`/usr/bin/${name}`) ? `/usr/bin/${name}` : `/bin/${name}`,
      join(bin, name),
    );
  }
  for (const [name, body] of Object.entries(STAND_INS)) {
    const script = `#!/bin/bash\necho "${name} $*" >>"$ROOT/calls"\n${body}\n`;
    writeFileSync(join(bin, name), script, { mode: 0o755 });
  }
  writeFileSync(join(root, "eks/bootstrap.sh"), bootstrapScript ?? BOOTSTRAP, { mode: 0o755 });
  answers.forEach((tags, index) => {
    const Tags = Object.entries(tags ?? {}).map(([Key, Value]) => ({ Key, Value }));
    const reply = tags ? JSON.stringify({ Reservations: [{ Instances: [{ Tags }] }] }) : "";
    for (const name of [index + 1, "last"]) writeFileSync(join(root, `answer-${name}`), reply);
  });
}

/** Configs merge in order and flags are concatenated. */
function nodeadm(documents: string[]): KubeletInput {
  const kubelets = documents
    .filter(Boolean)
    .map((text) => parse(text, { version: "1.1" }).spec.kubelet ?? {});
  return {
    configs: [AMI_DEFAULTS, ...kubelets.map(({ config }) => config ?? {})],
    flags: kubelets
      .flatMap(({ flags }) => flags ?? [])
      .join(" ")
      .split(" ")
      .filter(Boolean),
  };
}

function systemdWords(value: string): string[] {
  if (/[%'"\\]/.test(value.replaceAll("%%", ""))) throw new Error(`systemd would misread ${value}`);
  return value.replaceAll("%%", "%").split(/\s+/).filter(Boolean);
}
