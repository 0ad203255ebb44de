/** The one schema. The JSON Schema for editors and the reference page are generated from it. */
import * as z from "zod";
import {
  choice,
  duration,
  effect,
  flag,
  key,
  selector,
  text,
  word,
} from "../model/config-fields.ts";
import { annotationKeyProblem } from "../model/keys.ts";
import { RESOURCE_KINDS } from "../model/policy.ts";
import { DEFAULT_GATE_TAINT } from "../model/taints.ts";
import { nodeGroupSchema } from "../node-groups/schema.ts";
import { pinSchema } from "./pins.ts";
import { safetySchema } from "./safety.ts";

const MAX_ENTRIES = 1000;

const annotationKey = word.superRefine((name, context) => {
  const problem = annotationKeyProblem(name);
  if (problem) context.addIssue(`bad key ${JSON.stringify(name)}: ${problem}`);
});

const source = {
  value: text
    .optional()
    .describe(
      "A path such as `instance.ImageId`, `instance.spot.SpotPrice` or `instance.pod-eni-capable`, or else a literal. Default: empty.",
    ),
  expr: text
    .optional()
    .describe("A CEL expression, instead of `value`. A missing key sets nothing."),
  when: text.optional().describe("A CEL condition. The entry applies only where it is true."),
};

/** The part of an entry that can be checked even where the rest of it is wrong. */
export const sourceSchema = z.object(source);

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

const ec2Tag = z.strictObject({
  name: word.describe("The tag's key."),
  ...source,
  resources: z
    .array(choice(RESOURCE_KINDS))
    .min(1, "name at least one kind of resource")
    .default(["instance"])
    .describe("What to tag. Volumes are those that are deleted with the instance."),
  overwrite: off("Replace someone else's value. Such a tag is never removed."),
});

export const configSchema = z.strictObject({
  labels: list(
    z.strictObject({ name: key.describe("The label's key."), ...source }),
    "Node labels. For one key, the last entry that resolves wins.",
  ),
  annotations: list(
    z.strictObject({ name: annotationKey.describe("The annotation's key."), ...source }),
    "Node annotations. Values are written as they are.",
  ),
  taints: list(
    z.strictObject({
      name: key.describe("The taint's key."),
      ...source,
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
  ec2_tags: list(ec2Tag, "Tags on each node's instance, volumes and network interfaces."),
  safety: safetySchema
    .prefault({})
    .describe("The brake, which holds a change that would disturb many running nodes."),
  node_groups: list(nodeGroupSchema, "Kubelet settings, for `user-data` and `verify`."),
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
export type Entry = Config["labels"][number];
export type Source = z.output<typeof sourceSchema>;
