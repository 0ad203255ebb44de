/** User data for Amazon Linux 2023. */
import { stringify } from "yaml";
import { formatTaint } from "../../model/taints.ts";
import type { Cluster } from "../cluster.ts";
import { MAPS, overlay, type Settings } from "../group-settings.ts";
import { assignLists, shellScript } from "./shell-text.ts";
import { kubeletFlags, TAINTS_FLAG } from "../kubelet/flags.ts";
import { SIGNATURE } from "./inspect.ts";
import { newPart, NODE_CONFIG_TYPE, type Part } from "../boot/mime.ts";
import { readTagsAtBoot, TAGS_FAILED_TAINT, type TagRules } from "./tags-at-boot.ts";

const API_VERSION = "node.eks.aws/v1alpha1";

export interface NodeadmInput {
  settings: Settings;
  cluster: Cluster | undefined;
  /** Present when the node reads its tags at boot. */
  tagRules: TagRules | undefined;
  /** What earlier parts pass as flags, which only a later flag can beat. */
  earlierFlags: Settings;
}

export function nodeadmParts(input: NodeadmInput): Part[] {
  const { settings, tagRules } = input;
  if (!tagRules) return [nodeConfig(input)];
  // The script's flag replaces this one, so a node on which it has no effect takes no pods.
  const held = overlay(settings, { taints: [TAGS_FAILED_TAINT] });
  return [nodeConfig({ ...input, settings: held }), tagsScript(settings, tagRules)];
}

function nodeConfig({ settings, cluster, earlierFlags }: NodeadmInput): Part {
  // EKS adds a maxPods field of its own, and a flag beats it whichever part comes last.
  const { max_pods, labels, taints } = settings;
  const flagged: Settings = { max_pods, labels, taints };
  const config: Record<string, unknown> = max_pods === undefined ? {} : { maxPods: max_pods };
  for (const map of MAPS) {
    if (!settings[map.field]) continue;
    config[map.config] = settings[map.field];
    if (earlierFlags[map.field]) flagged[map.field] = settings[map.field];
  }
  const spec = {
    cluster: cluster && {
      name: cluster.name,
      apiServerEndpoint: cluster.endpoint,
      certificateAuthority: cluster.certificateAuthority,
      cidr: cluster.serviceCidr,
    },
    kubelet: { config, flags: kubeletFlags(flagged) },
  };
  // nodeadm reads YAML 1.1, in which a bare `yes` or `1e3` is not a string.
  const yaml = stringify(
    { apiVersion: API_VERSION, kind: "NodeConfig", spec },
    { version: "1.1", lineWidth: 0, aliasDuplicateObjects: false },
  );
  return newPart(NODE_CONFIG_TYPE, `---\n${SIGNATURE}.\n${yaml}`);
}

/** nodeadm merges this directory over the user data just before it starts the kubelet. */
function tagsScript(settings: Settings, rules: TagRules): Part {
  return shellScript(
    "last",
    `${assignLists(settings)}

${readTagsAtBoot(rules)}

# Only the last taints flag counts, so this one repeats those of EKS and of other parts.
earlier=$(grep -osE -- '${TAINTS_FLAG}=[^ "]*' /etc/eks/kubelet/environment |
  sed 's/^[^=]*=//; s|${formatTaint(TAGS_FAILED_TAINT)}||') || true
taints=$(join_taints "$earlier" "$taints")

mkdir -p /etc/eks/nodeadm.d
cat >/etc/eks/eks-node-labeler.yaml <<END
apiVersion: ${API_VERSION}
kind: NodeConfig
spec:
  kubelet:
    flags: ["--node-labels=$labels", "${TAINTS_FLAG}=$taints"]
END
mv /etc/eks/eks-node-labeler.yaml /etc/eks/nodeadm.d/`,
  );
}
