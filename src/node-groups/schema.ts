/** The `node_groups` entries, with every check that needs no knowledge of instance types. */
import * as z from "zod";
import { INSTANCE_TYPE_NAME } from "../facts/instance-types/name.ts";
import { choice, effect, flag, key, selector, word } from "../model/config-fields.ts";
import { kubeletMaySetLabel, labelValueProblem, NODE_GROUP_LABEL } from "../model/keys.ts";
import type { Selector } from "../model/selector.ts";
import { taintId } from "../model/taints.ts";
import { bottlerocketProblem } from "./kubelet/bottlerocket.ts";
import { findConflicts, impliedLowGcThreshold } from "./kubelet/conflicts.ts";
import { CONFIG_FIELDS, MAX_PODS_EXPRESSION } from "./kubelet/fields.ts";
import { checked, kubeletSchema, pathsOf, statedSettings } from "./kubelet/schema.ts";
import { listSettings, overlay, type SettingId, type Settings } from "./kubelet/settings.ts";

export const NODE_POOL_LABEL = "karpenter.sh/nodepool";

const value = checked(labelValueProblem).default("").describe("The value. Default: empty.");

const label = z.strictObject({
  name: key
    .superRefine((name, context) => {
      if (kubeletMaySetLabel(name)) return;
      context.addIssue(
        `a kubelet may not set ${name}, and exits if told to; put it under the top-level "labels", which the controller sets`,
      );
    })
    .describe("The label's key. It must be one that a kubelet may set."),
  value,
});

const taint = z.strictObject({
  name: key.describe("The taint's key."),
  value,
  effect: effect.describe("NoSchedule, PreferNoSchedule or NoExecute."),
});

const instanceType = word
  .toLowerCase()
  .regex(INSTANCE_TYPE_NAME, "expected an instance type, such as m6i.2xlarge");

const entry = z.strictObject({
  name: word
    .superRefine((name, context) => {
      const problem = labelValueProblem(name);
      if (problem) context.addIssue(`bad node group name: ${problem}`);
    })
    .describe(
      "The group's name, as given to user-data. For a managed group, its name in EKS, and for Karpenter, the NodePool's.",
    ),
  os: choice(["al2023", "al2", "bottlerocket"])
    .default("al2023")
    .describe("The nodes' operating system, which decides the format of the user data."),
  kind: choice(["managed", "custom_ami", "self_managed", "karpenter"])
    .default("managed")
    .describe(
      "managed: a managed group on EKS's default AMI. custom_ami: a managed group whose launch template names an AMI. karpenter: a NodePool. self_managed: any other group.",
    ),
  selector: selector
    .optional()
    .describe(
      `The nodes that verify checks. Default: ${NODE_GROUP_LABEL}=NAME, or ${NODE_POOL_LABEL}=NAME for Karpenter.`,
    ),
  instance_types: z
    .array(instanceType)
    .default([])
    .describe("The group's instance types, which default reservations and checks depend on."),
  kubelet: kubeletSchema.prefault({}).describe("Kubelet settings."),
  labels: z.array(label).default([]).describe("Labels that nodes register with."),
  taints: z.array(taint).default([]).describe("Taints that nodes register with."),
  gate: flag
    .default(false)
    .describe("Register with the gate taint, which the controller lifts once a node is labelled."),
  tags_at_boot: flag
    .default(false)
    .describe(
      "Read the aws.eks.node/labels and aws.eks.node/taints tags at boot, with no controller. Amazon Linux only.",
    ),
});

type Entry = z.output<typeof entry>;

export const nodeGroupSchema = entry
  .superRefine(
    (group, context) => {
      for (const [path, message] of problemsOf(group)) {
        context.addIssue({ code: "custom", path, message });
      }
    },
    // These checks rely on the fields' types.
    { when: ({ issues }) => issues.length === 0 },
  )
  .transform(({ kubelet, labels, taints, ...group }) => ({
    ...group,
    selector: group.selector ?? defaultSelector(group),
    /** Exactly what the config asks for. */
    settings: overlay(statedSettings(kubelet), {
      labels: Object.fromEntries(labels.map(({ name, value }) => [name, value])),
      taints: Object.fromEntries(
        taints.map(({ name, value, effect }) => [taintId({ key: name, effect }), value]),
      ),
    }) as Settings,
  }));

export type NodeGroup = z.output<typeof nodeGroupSchema>;

function* problemsOf({ os, kind, kubelet, tags_at_boot }: Entry): Generator<[string[], string]> {
  const settings = statedSettings(kubelet);
  const at = ({ field, key }: SettingId): string[] => [
    "kubelet",
    ...(pathsOf(kubelet, field)[0] ?? []),
    ...(key === undefined ? [] : [key]),
  ];

  for (const field of CONFIG_FIELDS.filter((each) => pathsOf(kubelet, each).length > 1)) {
    yield [at({ field }), `config.${field.name} is the same setting; keep one of them`];
  }
  for (const { setting, message } of findConflicts(
    overlay(impliedLowGcThreshold(settings), settings),
  )) {
    yield [at(setting), message];
  }
  if (settings.maxPodsExpression !== undefined) {
    const path = at({ field: MAX_PODS_EXPRESSION });
    if (os !== "al2023") yield [path, "only Amazon Linux 2023 has this; use max_pods"];
    if (settings.maxPods !== undefined)
      yield [path, "max_pods would override it; keep one of them"];
  }
  for (const setting of listSettings(settings)) {
    if (settings.reservedSystemCPUs && setting.key === "cpu") {
      yield [
        at(setting),
        "reservedSystemCPUs replaces both CPU reservations; keep one or the other",
      ];
    }
    const problem = os === "bottlerocket" && bottlerocketProblem(setting);
    if (problem && setting.field !== MAX_PODS_EXPRESSION) yield [at(setting), problem];
  }
  if (tags_at_boot && os === "bottlerocket") {
    yield [
      ["tags_at_boot"],
      'Bottlerocket runs no script at boot; set "gate: true" here and "from_tags: {lists: true}", and the controller applies the tags before any pod lands',
    ];
  } else if (tags_at_boot && kind === "karpenter") {
    yield [
      ["tags_at_boot"],
      "Karpenter must know a node's labels and taints before it launches one; put them in the NodePool",
    ];
  }
}

function defaultSelector({ name, kind }: Pick<Entry, "name" | "kind">): Selector {
  const key = kind === "karpenter" ? NODE_POOL_LABEL : NODE_GROUP_LABEL;
  return [{ key, operator: "in", values: [name] }];
}
