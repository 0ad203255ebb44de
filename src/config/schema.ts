/** The one schema. The JSON Schema for editors and the reference page are generated from it. */
import * as z from "zod";
import { duration, effect, flag, key, selector, text, word } from "../model/config-fields.ts";
import { annotationKeyProblem, keyProblem } from "../model/keys.ts";
import { DEFAULT_GATE_TAINT } from "../model/taints.ts";
import { nodeGroupSchema } from "../node-groups/schema.ts";
import { ec2TagSchema } from "./ec2-tags.ts";
import { pinSchema } from "./pins.ts";
import { sourceFields } from "./rules.ts";
import { safetySchema } from "./safety.ts";

const MAX_ENTRIES = 1000;

const annotationKey = word.superRefine((name, context) => {
  const problem = annotationKeyProblem(name);
  if (problem) context.addIssue(`bad key ${JSON.stringify(name)}: ${problem}`);
});

const nameSuffix = text
  .optional()
  .describe(
    "A CEL expression. The key is `name` followed by its result, which may not hold a slash.",
  );

/** With a suffix, the name need only be the start of a valid key. */
function entry<Shape extends z.ZodRawShape>(
  noun: string,
  problemOf: (key: string) => string | undefined,
  shape: Shape,
) {
  const name = word.describe(`The ${noun}'s key, or with \`name_suffix\` its fixed start.`);
  const fields = { name, name_suffix: nameSuffix, ...sourceFields, ...shape };
  return z.strictObject(fields).superRefine(
    (typed, context) => {
      const { name: start, name_suffix: suffix } = typed as Record<string, unknown>;
      if (typeof start !== "string" || start === "") return;
      const problem = problemOf(suffix === undefined ? start : `${start}x`);
      const message = `bad key ${JSON.stringify(start)}: ${problem}`;
      if (problem) context.addIssue({ code: "custom", path: ["name"], message });
    },
    // A bad key is reported even where another field of the entry is wrong too.
    { when: ({ value }) => typeof value === "object" && value !== null },
  );
}

function list<Item extends z.ZodType>(
  item: Item,
  description: string,
): z.ZodDefault<z.ZodArray<Item>> {
  return z
    .array(item)
    .max(MAX_ENTRIES, `a list is limited to ${MAX_ENTRIES} entries`)
    .default([])
    .describe(description);
}

const off = (description: string): z.ZodDefault<typeof flag> =>
  flag.default(false).describe(description);

const prefix = z
  .strictObject({
    tag: word.describe("Tags whose key starts with this are read. The rest of the key is kept."),
    label: z
      .string()
      .trim()
      .optional()
      .describe('What replaces the prefix in the label\'s key. May be `""`.'),
    annotation: z.string().trim().optional().describe("The same, for an annotation."),
    taint: z
      .string()
      .trim()
      .optional()
      .describe("The same, for a taint. The tag's value is `VALUE:EFFECT`."),
  })
  .refine(
    ({ label, annotation, taint }) =>
      [label, annotation, taint].filter((to) => to !== undefined).length === 1,
    'a prefix needs exactly one of label, annotation and taint; write label: "" to drop the prefix',
  );

const fromTags = z.strictObject({
  lists: off(
    "Read `aws.eks.node/labels` (`a=b,c=d`) and `aws.eks.node/taints` (`a=b:NoSchedule`).",
  ),
  cluster_autoscaler: off(
    "Read `k8s.io/cluster-autoscaler/node-template/label/KEY` and `.../taint/KEY`.",
  ),
  prefixes: list(prefix, "Map tags to keys by prefix."),
  group_tags: off("Also read the Auto Scaling group's tags, which beat the instance's copies."),
  allow: list(word, "Protected keys that tags may set. `*` matches anything."),
  evict: off("Let tags add NoExecute taints to nodes that already run pods."),
});

export const configSchema = z.strictObject({
  labels: list(
    entry("label", keyProblem, {}),
    "Node labels. For one key, the last entry that resolves wins.",
  ),
  annotations: list(
    entry("annotation", annotationKeyProblem, {}),
    "Node annotations. Values are written as they are.",
  ),
  taints: list(
    entry("taint", keyProblem, {
      effect: effect.describe("The taint's effect."),
    }),
    "Node taints, identified by key and effect.",
  ),
  eni_config: z
    .strictObject({
      annotation: annotationKey.describe(
        "The annotation that the VPC CNI reads, usually `k8s.amazonaws.com/eniConfig`.",
      ),
      suffix_label: key.describe(
        "The node label that holds the suffix. A node without it gets no annotation.",
      ),
    })
    .optional()
    .describe("Annotate each node with `ZONE-SUFFIX`, the name of its ENIConfig."),
  from_tags: fromTags.prefault({}).describe("Labels, annotations and taints from EC2 tags."),
  gate: z
    .strictObject({
      taint: key
        .default(DEFAULT_GATE_TAINT)
        .describe("The key of the taint that nodes register with."),
      open_after: duration(1000)
        .optional()
        .describe("Lift the gate from a node of this age, whatever is missing. Default: never."),
    })
    .prefault({})
    .describe("The startup taint, lifted once a node has its labels, annotations and taints."),
  pins: list(pinSchema, "Labels that are kept on a fixed number of nodes."),
  ec2_tags: list(ec2TagSchema, "Tags on each node's instance, volumes and network interfaces."),
  safety: safetySchema
    .prefault({})
    .describe("The brake, which holds a change that would disturb many running nodes."),
  node_groups: list(nodeGroupSchema, "Kubelet settings, for `user-data`, `lint` and `verify`."),
  cluster_name: word
    .optional()
    .describe("The value of `cluster` in CEL. Default: from the instance's tags."),
  owner: word
    .regex(
      /^[a-z0-9]([-a-z0-9]{0,38}[a-z0-9])?$/,
      "expected up to 40 lowercase letters, digits and dashes",
    )
    .optional()
    .describe(
      "Appended to both ownership keys and to the Lease's name, so that two installs can share nodes.",
    ),
  node_selector: selector
    .prefault("")
    .describe("Manage only these nodes. One that leaves is left as it is, but for pins."),
  resync_interval: duration(1000)
    .optional()
    .describe(
      "How often AWS is read again. Default: 5m. Where rules read tags, 30s up to 500 nodes, and 12s for each 200 nodes of a larger fleet.",
    ),
});

export type Config = z.output<typeof configSchema>;
