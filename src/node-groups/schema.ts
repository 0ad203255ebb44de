/** The `node_groups` entries, with every check that needs no knowledge of instance types. */
import * as z from "zod";
import {
  choice,
  duration,
  effect,
  flag,
  integer,
  key,
  selector,
  text,
  word,
} from "../model/config-fields.ts";
import { kubeletMaySetLabel, labelValueProblem, NODE_GROUP_LABEL } from "../model/keys.ts";
import type { Selector } from "../model/selector.ts";
import { parsePercentage, parseQuantity, quantityProblem } from "./quantity.ts";

type ProblemFinder = (value: string) => string | undefined;

function checked(problemWith: ProblemFinder): z.ZodType<string> {
  return text.transform((typed, context) => {
    const problem = problemWith(typed.trim());
    if (problem) context.addIssue(problem);
    return typed.trim();
  });
}

function amount(resource: string, description: string): z.ZodOptional<z.ZodType<string>> {
  return checked((typed) => quantityProblem(resource, typed))
    .optional()
    .describe(description);
}

const reservation = z.strictObject({
  cpu: amount("cpu", "Cores or millicores, such as 500m."),
  memory: amount("memory", "A size, such as 1Gi."),
  "ephemeral-storage": amount("ephemeral-storage", "A size, such as 3Gi."),
  pid: amount("pid", "A number of process IDs. Amazon Linux only."),
});

function threshold(resource: string): z.ZodType<string> {
  return checked((typed) => {
    if (typed.endsWith("%")) {
      return parsePercentage(typed) === undefined
        ? `bad percentage ${JSON.stringify(typed)}: expected 0% to 100%`
        : undefined;
    }
    return parseQuantity(resource, typed) === 0
      ? "a kubelet refuses a threshold of 0; write 0% to turn the signal off"
      : quantityProblem(resource, typed);
  });
}

/** One optional field for each eviction signal, given what that signal measures. */
function signals<Value>(valueOf: (resource: string) => z.ZodType<Value>) {
  const field = (resource: string, description: string) =>
    valueOf(resource).optional().describe(description);
  return z.strictObject({
    "memory.available": field("memory", "Free memory."),
    "nodefs.available": field("ephemeral-storage", "Free space on the kubelet's file system."),
    "nodefs.inodesFree": field("inodes", "Free inodes on the kubelet's file system."),
    "imagefs.available": field("ephemeral-storage", "Free space on the image file system."),
    "imagefs.inodesFree": field("inodes", "Free inodes on the image file system."),
    "pid.available": field("pid", "Free process IDs."),
  });
}

const kubelet = z
  .strictObject({
    max_pods: integer(1, 10_000)
      .optional()
      .describe("The most pods that a node runs. Default: what its network interfaces allow."),
    kube_reserved: reservation
      .optional()
      .describe(
        "Set aside for the kubelet and container runtime. A key left out keeps the OS's default, and default memory follows max_pods.",
      ),
    system_reserved: reservation.optional().describe("Set aside for the OS. Default: nothing."),
    eviction_hard: signals(threshold)
      .optional()
      .describe(
        "Evict pods at once below these amounts or percentages. A signal left out keeps the OS's default.",
      ),
    eviction_soft: signals(threshold)
      .optional()
      .describe("Evict pods below these amounts or percentages, after the signal's grace period."),
    eviction_soft_grace_period: signals(() => duration(1000))
      .optional()
      .describe("How long each soft threshold must be crossed, such as 90s."),
  })
  .superRefine(({ eviction_soft = {}, eviction_soft_grace_period = {} }, context) => {
    for (const signal of Object.keys(eviction_soft)) {
      if (signal in eviction_soft_grace_period) continue;
      context.addIssue({
        code: "custom",
        path: ["eviction_soft", signal],
        message: `a kubelet does not start unless eviction_soft_grace_period has ${signal} too`,
      });
    }
  });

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
  .regex(/^[a-z0-9-]+\.[a-z0-9-]+$/, "expected an instance type, such as m6i.2xlarge");

export const nodeGroupSchema = z
  .strictObject({
    name: word
      .superRefine((name, context) => {
        const problem = labelValueProblem(name);
        if (problem) context.addIssue(`bad node group name: ${problem}`);
      })
      .describe("The group's name, as given to user-data. For a managed group, its name in EKS."),
    os: choice(["al2023", "al2", "bottlerocket"])
      .default("al2023")
      .describe("The nodes' operating system, which decides the format of the user data."),
    kind: choice(["managed", "custom_ami", "self_managed"])
      .default("managed")
      .describe(
        "managed: a managed group on EKS's default AMI. custom_ami: a managed group whose launch template names an AMI. self_managed: any other group.",
      ),
    selector: selector
      .optional()
      .describe(`The nodes that verify checks. Default: ${NODE_GROUP_LABEL}=NAME.`),
    instance_types: z
      .array(instanceType)
      .default([])
      .describe("The group's instance types, which default reservations and checks depend on."),
    kubelet: kubelet.prefault({}).describe("Kubelet settings."),
    labels: z.array(label).default([]).describe("Labels that nodes register with."),
    taints: z.array(taint).default([]).describe("Taints that nodes register with."),
    gate: flag
      .default(false)
      .describe(
        "Register with the gate taint, which the controller lifts once a node is labelled.",
      ),
    tags_at_boot: flag
      .default(false)
      .describe(
        "Read the aws.eks.node/labels and aws.eks.node/taints tags at boot, with no controller. Amazon Linux only.",
      ),
  })
  .superRefine((group, context) => {
    if (group.os !== "bottlerocket") return;
    const refuse = (path: string[], message: string): void =>
      context.addIssue({ code: "custom", path, message });
    if (group.tags_at_boot) {
      refuse(
        ["tags_at_boot"],
        'Bottlerocket runs no script at boot; set "gate: true" here and "from_tags: {lists: true}", and the controller applies the tags before any pod lands',
      );
    }
    for (const field of ["kube_reserved", "system_reserved"] as const) {
      if (group.kubelet[field]?.pid === undefined) continue;
      refuse(["kubelet", field, "pid"], "Bottlerocket cannot reserve process IDs");
    }
  })
  .transform((group) => ({ ...group, selector: group.selector ?? selectorOf(group.name) }));

export type NodeGroup = z.output<typeof nodeGroupSchema>;

function selectorOf(name: string): Selector {
  return [{ key: NODE_GROUP_LABEL, operator: "in", values: [name] }];
}
