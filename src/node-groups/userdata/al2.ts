/** User data for Amazon Linux 2, where a setting reaches the kubelet as a flag if it has one. */
import { BOOTSTRAP_PATH } from "../boot/bootstrap-sh.ts";
import type { Part } from "../boot/mime.ts";
import { FUNCTIONS, HOOK } from "../boot/own-scripts.ts";
import { shellQuote } from "../boot/shell/quote.ts";
import { dnsAddress, isIpv6, type Cluster } from "../cluster.ts";
import { DEFAULT_RESERVED_CPU_IN_SHELL } from "../defaults.ts";
import { LABELS, TAINTS } from "../kubelet/fields.ts";
import { canBeFlag, kubeletFlags, TAINTS_FLAG } from "../kubelet/flags.ts";
import { only, toKubeletConfig, type Settings } from "../kubelet/settings.ts";
import { assignLists, JOIN_TAINTS_FUNCTION, shellScript } from "./shell-text.ts";
import { readTagsAtBoot, type TagRules } from "./tags-at-boot.ts";

export interface Al2Input {
  settings: Settings;
  /** Absent when EKS or an existing part calls bootstrap.sh, which must run only once. */
  cluster: Cluster | undefined;
  /** Present when the node reads its tags at boot. */
  tagRules: TagRules | undefined;
}

/** Runs inside bootstrap.sh, once that has read its caller's flags. */
const BOOTSTRAP_HOOK = String.raw`${JOIN_TAINTS_FUNCTION}
if [[ -n $${HOOK.taints} ]]; then
  # Only the last taints flag counts, so ours repeats the caller's.
  callers=$(sed -nE 's/.*${TAINTS_FLAG}[= ]"?([^ "]*).*/\1/p' <<<"$KUBELET_EXTRA_ARGS")
  ${HOOK.flags}+=" ${TAINTS_FLAG}=$(${FUNCTIONS.joinTaints} "$callers" "$${HOOK.taints}")"
fi
KUBELET_EXTRA_ARGS+=$${HOOK.flags}`;

const INSTALL_HOOK = String.raw`# bootstrap.sh will be called with other flags. This makes it add ours after them.
printf '${HOOK.flags}=%q\n${HOOK.taints}=%q\n' "$flags" "$taints" >${HOOK.path}
cat >>${HOOK.path} <<'END'
${BOOTSTRAP_HOOK}
END
line=$(awk '/^ *KUBELET_EXTRA_ARGS="?[$](2|[{]KUBELET_EXTRA_ARGS:-)/ { n = NR } END { print n }' ${BOOTSTRAP_PATH})
if [[ -z $line ]]; then
  echo 'eks-node-labeler: bootstrap.sh is not the one expected, so no setting is applied' >&2
  exit 1
fi
grep -q eks-node-labeler.sh ${BOOTSTRAP_PATH} ||
  sed -i "$line a source ${HOOK.path}" ${BOOTSTRAP_PATH}`;

export function al2Part({ settings, cluster, tagRules }: Al2Input): Part {
  // A kubelet accepts an empty list, so a list from tags needs no test, which a reader could not decide.
  const addList = (name: string, flag: string): string =>
    `${tagRules ? "" : `[[ -z $${name} ]] || `}flags+=" ${flag}=$${name}"`;
  const flagged = only(
    settings,
    ({ field }) => canBeFlag(field, settings) && field !== LABELS && field !== TAINTS,
  );
  const steps = [
    assignLists(settings),
    ...(tagRules ? [readTagsAtBoot(tagRules)] : []),
    ...editConfig(only(settings, ({ field }) => !canBeFlag(field, settings))),
    `${assignFlags(flagged)}\n${addList("labels", `--${LABELS.flag}`)}`,
    cluster ? `${addList("taints", TAINTS_FLAG)}\n${callBootstrap(cluster)}` : INSTALL_HOOK,
  ];
  // The hook must be in place before anything calls bootstrap.sh. Our own call waits for all else.
  return shellScript(cluster ? "last" : "first", steps.join("\n\n"));
}

/** bootstrap.sh keeps what it finds in the kubelet's config file, except fields that have flags. */
function editConfig(settings: Settings): string[] {
  if (Object.keys(settings).length === 0) return [];
  return [
    `${FUNCTIONS.mergeConfig}() {
  local file=/etc/kubernetes/kubelet/kubelet-config.json merged
  merged=$(jq --argjson ours "$1" '. * $ours' "$file")
  printf '%s\\n' "$merged" >"$file"
}
${FUNCTIONS.mergeConfig} ${shellQuote(JSON.stringify(toKubeletConfig(settings)))}`,
  ];
}

/** Sets `flags` to every flag but those for labels and taints. */
function assignFlags(kubelet: Settings): string {
  const reserved = kubelet.kubeReserved;
  if (reserved && reserved.memory === undefined) {
    throw new Error(
      "on al2, kube_reserved replaces every default, and default memory depends on the instance type: add instance_types, max_pods or kube_reserved.memory",
    );
  }
  const lines = kubeletFlags(kubelet).flatMap((flag) => {
    // The flags end up in a systemd unit, where % starts a specifier.
    const line = `flags+=${shellQuote(` ${flag.replaceAll("%", "%%")}`)}`;
    return flag.startsWith("--kube-reserved=") && reserved?.cpu === undefined
      ? [line, "vcpus=$(nproc)", `flags+=",cpu=${DEFAULT_RESERVED_CPU_IN_SHELL}"`]
      : [line];
  });
  return ["flags=''", ...lines].join("\n");
}

function callBootstrap({ name, endpoint, certificateAuthority, serviceCidr }: Cluster): string {
  const command = [
    `${BOOTSTRAP_PATH} ${shellQuote(name)}`,
    `--apiserver-endpoint ${shellQuote(endpoint)}`,
    `--b64-cluster-ca ${shellQuote(certificateAuthority)}`,
    `--dns-cluster-ip ${shellQuote(dnsAddress(serviceCidr))}`,
    ...(isIpv6(serviceCidr)
      ? [`--ip-family ipv6 --service-ipv6-cidr ${shellQuote(serviceCidr)}`]
      : []),
    '--kubelet-extra-args "$flags"',
  ];
  return command.join(" \\\n  ");
}
