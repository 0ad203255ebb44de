/** User data for Amazon Linux 2023. */
import { formatTaint, taintId } from "../../model/taints.ts";
import { DROP_IN_DIRECTORY } from "../boot/amazon-linux.ts";
import type { Ledger } from "../boot/ledger.ts";
import { newPart, NODE_CONFIG_TYPE, type Part } from "../boot/mime.ts";
import { API_VERSION } from "../boot/node-config.ts";
import { FUNCTIONS, SIGNATURE } from "../boot/own-scripts.ts";
import type { Cluster } from "../cluster.ts";
import { canBeFlag, kubeletFlags, TAINTS_FLAG } from "../kubelet/flags.ts";
import { only, overlay, toKubeletConfig, type Settings } from "../kubelet/settings.ts";
import { assignLists, shellScript } from "./shell-text.ts";
import { readTagsAtBoot, TAGS_FAILED_TAINT, type TagRules } from "./tags-at-boot.ts";
import { formatYaml } from "./yaml-text.ts";

/** EKS adds a maxPods field of its own, and a flag beats it whichever part comes last. */
const ALWAYS_FLAGS = ["maxPods", "labels", "taints"];

export interface NodeadmInput {
  settings: Settings;
  cluster: Cluster | undefined;
  /** Present when the node reads its tags at boot. */
  tagRules: TagRules | undefined;
  /** What the other parts set. Only a flag can beat their flags and drop-ins. */
  inherited: Ledger;
}

export function nodeadmParts(input: NodeadmInput): Part[] {
  const { settings, tagRules } = input;
  if (!tagRules) return [nodeConfig(input)];
  // The script's flag replaces this one, so a node on which it has no effect takes no pods.
  const held = overlay(settings, { taints: { [taintId(TAGS_FAILED_TAINT)]: "" } });
  return [nodeConfig({ ...input, settings: held }), tagsScript(settings, tagRules)];
}

function nodeConfig({ settings, cluster, inherited }: NodeadmInput): Part {
  const flagged = only(
    settings,
    ({ field }) =>
      ALWAYS_FLAGS.includes(field.name) ||
      (canBeFlag(field, settings) &&
        (inherited.uses("flag", field) || inherited.uses("drop-in", field))),
  );
  const spec = {
    cluster: cluster && {
      name: cluster.name,
      apiServerEndpoint: cluster.endpoint,
      certificateAuthority: cluster.certificateAuthority,
      cidr: cluster.serviceCidr,
    },
    kubelet: {
      config: toKubeletConfig(settings),
      flags: kubeletFlags(flagged),
      maxPodsExpression: settings.maxPodsExpression,
    },
  };
  const yaml = formatYaml({ apiVersion: API_VERSION, kind: "NodeConfig", spec });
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
taints=$(${FUNCTIONS.joinTaints} "$earlier" "$taints")

mkdir -p ${DROP_IN_DIRECTORY}
cat >/etc/eks/eks-node-labeler.yaml <<END
apiVersion: ${API_VERSION}
kind: NodeConfig
spec:
  kubelet:
    flags: ["--node-labels=$labels", "${TAINTS_FLAG}=$taints"]
END
mv /etc/eks/eks-node-labeler.yaml ${DROP_IN_DIRECTORY}`,
  );
}
