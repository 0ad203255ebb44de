/** User data for Amazon Linux 2, where every setting reaches the kubelet as a flag. */
import { dnsAddress, isIpv6, type Cluster } from "../cluster.ts";
import { DEFAULT_RESERVED_CPU_IN_SHELL } from "../defaults.ts";
import type { Settings } from "../group-settings.ts";
import {
  assignLists,
  JOIN_TAINTS_FUNCTION,
  shellQuote,
  shellScript,
  type Position,
} from "./shell-text.ts";
import { kubeletFlags, TAINTS_FLAG } from "../kubelet/flags.ts";
import type { Part } from "../boot/mime.ts";
import { readTagsAtBoot, type TagRules } from "./tags-at-boot.ts";

export interface Al2Input {
  settings: Settings;
  /** Absent when EKS or an existing part calls bootstrap.sh, which must run only once. */
  cluster: Cluster | undefined;
  /** Present when the node reads its tags at boot. */
  tagRules: TagRules | undefined;
  position: Position;
}

/** Runs inside bootstrap.sh, once that has read its caller's flags. */
const BOOTSTRAP_HOOK = String.raw`${JOIN_TAINTS_FUNCTION}
if [[ -n $labeler_taints ]]; then
  # Only the last taints flag counts, so ours repeats the caller's.
  callers=$(sed -nE 's/.*${TAINTS_FLAG}[= ]"?([^ "]*).*/\1/p' <<<"$KUBELET_EXTRA_ARGS")
  labeler_flags+=" ${TAINTS_FLAG}=$(join_taints "$callers" "$labeler_taints")"
fi
KUBELET_EXTRA_ARGS+=$labeler_flags`;

const INSTALL_HOOK = String.raw`# bootstrap.sh will be called with other flags. This makes it add ours after them.
printf 'labeler_flags=%q\nlabeler_taints=%q\n' "$flags" "$taints" >/etc/eks/eks-node-labeler.sh
cat >>/etc/eks/eks-node-labeler.sh <<'END'
${BOOTSTRAP_HOOK}
END
line=$(awk '/^ *KUBELET_EXTRA_ARGS="?[$](2|[{]KUBELET_EXTRA_ARGS:-)/ { n = NR } END { print n }' /etc/eks/bootstrap.sh)
if [[ -z $line ]]; then
  echo 'eks-node-labeler: bootstrap.sh is not the one expected, so no setting is applied' >&2
  exit 1
fi
grep -q eks-node-labeler.sh /etc/eks/bootstrap.sh ||
  sed -i "$line a source /etc/eks/eks-node-labeler.sh" /etc/eks/bootstrap.sh`;

export function al2Part({ settings, cluster, tagRules, position }: Al2Input): Part {
  const steps = [
    assignLists(settings),
    ...(tagRules ? [readTagsAtBoot(tagRules)] : []),
    assignFlags(settings),
    cluster ? callBootstrap(cluster) : INSTALL_HOOK,
  ];
  return shellScript(position, steps.join("\n\n"));
}

/** Sets `flags` to every flag but the one for taints. */
function assignFlags({ labels, taints, ...kubelet }: Settings): string {
  const reserved = kubelet.kube_reserved;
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
  return ["flags=''", ...lines, '[[ -z $labels ]] || flags+=" --node-labels=$labels"'].join("\n");
}

function callBootstrap({ name, endpoint, certificateAuthority, serviceCidr }: Cluster): string {
  const command = [
    `/etc/eks/bootstrap.sh ${shellQuote(name)}`,
    `--apiserver-endpoint ${shellQuote(endpoint)}`,
    `--b64-cluster-ca ${shellQuote(certificateAuthority)}`,
    `--dns-cluster-ip ${shellQuote(dnsAddress(serviceCidr))}`,
    ...(isIpv6(serviceCidr)
      ? [`--ip-family ipv6 --service-ipv6-cidr ${shellQuote(serviceCidr)}`]
      : []),
    '--kubelet-extra-args "$flags"',
  ];
  return `[[ -z $taints ]] || flags+=" ${TAINTS_FLAG}=$taints"\n${command.join(" \\\n  ")}`;
}
