/** The entries of `ec2_tags`: their schema, and the checks that only they need. */
import * as z from "zod";
import { choice, flag, word } from "../model/config-fields.ts";
import { RESOURCE_KINDS, type TagRule } from "../model/policy.ts";
import { formatTagRecord } from "../model/record.ts";
import {
  isOwnershipTag,
  MAX_TAG_VALUE_LENGTH,
  MAX_TAGS,
  tagKeyProblem,
} from "../model/tag-keys.ts";
import { sourceFields, type Report } from "./rules.ts";

const pattern = word.refine(
  (typed) => !typed.slice(0, -1).includes("*"),
  "a * may stand only at the end, where it makes the key a prefix",
);

export const ec2TagSchema = z
  .strictObject({
    name: word.optional().describe("The tag's key."),
    ...sourceFields,
    from_node_group: z
      .array(pattern)
      .min(1, "name at least one key")
      .max(MAX_TAGS, `a node group has at most ${MAX_TAGS} tags`)
      .optional()
      .describe(
        "Instead of `name`: copy these tags of the EKS managed node group. Each is a key, or a prefix that ends in `*`.",
      ),
    resources: z
      .array(choice(RESOURCE_KINDS))
      .min(1, "name at least one kind of resource")
      .default(["instance"])
      .describe("What to tag. Volumes are those that are deleted with the instance."),
    overwrite: flag
      .default(false)
      .describe("Replace someone else's value. Such a tag is never removed."),
  })
  .superRefine((entry, context) => {
    if (!entry.from_node_group) {
      if (entry.name === undefined) context.addIssue("an entry needs name or from_node_group");
      return;
    }
    for (const key of ["name", "value", "expr", "when"] as const) {
      if (entry[key] === undefined) continue;
      const message = `from_node_group copies tags as they are, so it takes no ${key}`;
      context.addIssue({ code: "custom", path: [key], message });
    }
  });

export type Ec2TagEntry = z.output<typeof ec2TagSchema>;

/** An entry makes one rule for its name, or one for each pattern of `from_node_group`. */
export function keysOf({
  name = "",
  from_node_group,
}: Ec2TagEntry): Pick<TagRule, "key" | "copies">[] {
  if (!from_node_group) return [{ key: name }];
  return from_node_group.map((typed) =>
    typed.endsWith("*")
      ? { key: typed.slice(0, -1), copies: "prefix" }
      : { key: typed, copies: "key" },
  );
}

export function checkEc2Tags(entries: readonly Ec2TagEntry[], report: Report): void {
  entries.forEach((entry, index) => {
    keysOf(entry).forEach(({ key, copies }, position) => {
      const path = ["ec2_tags", index, ...(copies ? ["from_node_group", position] : ["name"])];
      const problem = tagKeyProblem(key);
      if (problem) report(copies ? "error" : "skipped", path, problem);
      else if (isOwnershipTag(key)) {
        const message = `${key} decides which cluster or controller owns a resource, so it is never written`;
        report("error", path, message);
      }
    });
  });
  // A group may lack some of the tags to copy, so whether those fit is decided for each resource.
  const isTooLong = RESOURCE_KINDS.some((kind) => {
    const keys = entries.flatMap(({ name, resources }) =>
      name !== undefined && resources.includes(kind) && !tagKeyProblem(name) ? [name] : [],
    );
    return (formatTagRecord(keys) ?? "").length > MAX_TAG_VALUE_LENGTH;
  });
  if (isTooLong) {
    const message = `the keys for one resource must fit in the ownership tag, which holds ${MAX_TAG_VALUE_LENGTH} characters`;
    report("error", ["ec2_tags"], message);
  }
}
