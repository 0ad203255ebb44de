/** The steps that turn settings which would be lost into user data that delivers them. */
import { cleanLabelValue } from "../../model/keys.ts";
import type { Os } from "../defaults.ts";
import { LABELS, TAINTS } from "../kubelet/fields.ts";
import {
  listSettings,
  nameOf,
  only,
  taintsIn,
  toKubeletConfig,
  type Settings,
} from "../kubelet/settings.ts";
import { MODULE_INPUT, moduleAssignment } from "../remedies.ts";
import type { NodeGroup } from "../schema.ts";
import { formatYaml } from "../userdata/yaml-text.ts";
import { mayBeShown } from "./rows.ts";
import type { Target } from "./target.ts";

const CONFIG_FILE = "node-groups.yaml";

export interface Remedy {
  /** An entry of `node_groups` with the settings, where no config has one. */
  config?: { file: string; text: string };
  command: string;
  /** What to do with the command's output. */
  instruction: string;
  /** The line for terraform-aws-modules/eks. */
  assignment?: string;
}

/** `stated` is what the user data tries to set. It is used only where the config has no group. */
export function remedyFor(
  target: Target,
  os: Os,
  group: NodeGroup | undefined,
  stated: Settings,
  configPath = CONFIG_FILE,
): Remedy {
  const name = group?.name ?? groupNameFrom(target.name);
  const hasAmi = target.kind !== "managed";
  // The module adds the cluster's details beside an AMI, so `user-data` need not ask for them.
  const kind = target.module && target.kind === "custom_ami" ? "managed" : target.kind;
  const config = group
    ? undefined
    : {
        file: CONFIG_FILE,
        text: configText({ name, os, kind, instance_types: target.instanceTypes }, stated),
      };
  const run = `eks-node-labeler --config ${group ? configPath : CONFIG_FILE} user-data ${name}${group || kind === "managed" ? "" : " --cluster-name CLUSTER"}`;
  const keep =
    "To keep a script's other commands, delete its lines that set up the kubelet, and add --merge SCRIPT to the command.";
  if (!target.module)
    return {
      config,
      command: `${run} > ${name}.txt`,
      instruction: `Use ${name}.txt as the user data. ${keep}`,
    };
  const inputs = new Set([
    "pre_bootstrap_user_data",
    "post_bootstrap_user_data",
    "bootstrap_extra_args",
    MODULE_INPUT[os],
  ]);
  return {
    config,
    command: `${run} -o json > ${name}.json`,
    instruction: `${keep} In the group's entry, remove what you have of ${[...inputs].join(", ")}, and set${hasAmi ? " enable_bootstrap_user_data = true and" : ""}:`,
    assignment: moduleAssignment(name, os, hasAmi),
  };
}

/** A target's name may be a file's path, and a group's name must be a valid label value. */
function groupNameFrom(name: string): string {
  return cleanLabelValue(name.replace(/^.*\//, "").slice(0, 63)) || "workers";
}

function configText(entry: object, stated: Settings): string {
  const shown = only(stated, mayBeShown);
  const shorthands = listSettings(shown).flatMap(({ field }) =>
    field.shorthand ? [[field.shorthand, shown[field.name]]] : [],
  );
  const rest = only(shown, ({ field }) => !field.shorthand && field !== LABELS && field !== TAINTS);
  const group = {
    ...entry,
    kubelet: {
      ...Object.fromEntries(shorthands),
      config: Object.keys(rest).length > 0 ? toKubeletConfig(rest) : undefined,
    },
    labels: shown.labels && Object.entries(shown.labels).map(([name, value]) => ({ name, value })),
    taints:
      shown.taints &&
      taintsIn(shown).map(({ key, value, effect }) => ({ name: key, value, effect })),
  };
  const hidden = new Set(
    listSettings(stated)
      .filter((setting) => !mayBeShown(setting))
      .map(({ field }) => nameOf({ field })),
  );
  return (
    formatYaml({ node_groups: [group] }) +
    [...hidden].map((name) => `# Copy ${name} from the user data too.\n`).join("")
  );
}
