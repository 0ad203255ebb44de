/** The `safety` section of the config: the brake. */
import * as z from "zod";
import { nodeAmount, word } from "../model/config-fields.ts";
import type { Target } from "../model/outcome.ts";
import { APPROVAL_FIELDS, type Approval, type Safety } from "../model/safety.ts";
import { formatTime } from "../model/shapes.ts";
import type { Path } from "./problems.ts";
import { isRecord } from "./yaml.ts";

const MAX_APPROVALS = 1000;
const TIME = z.iso.datetime({ offset: true });

const time = z.string().transform((typed, context): number => {
  // Seconds may be left out. A time without a zone is refused, since a laptop and a pod would differ.
  const text = typed
    .trim()
    .toUpperCase()
    .replace(" ", "T")
    .replace(/(T\d\d:\d\d)(?=[Z+-])/, "$1:00");
  if (TIME.safeParse(text).success) return Date.parse(text);
  context.addIssue("expected a date and a time with its zone, such as 2027-01-09T12:00:00Z");
  return z.NEVER;
});

const keyPattern = word.refine(
  (key) => !key.slice(0, -1).includes("*"),
  "* may stand only at the end",
);

const approval = z
  .strictObject({
    label: keyPattern.optional().describe("A label's key, or a prefix that ends in `*`."),
    annotation: keyPattern.optional().describe("The same, for an annotation."),
    taint: keyPattern
      .refine(
        (key) => !/[:=]/.test(key),
        "give the taint's key alone, without a value or an effect",
      )
      .optional()
      .describe("The same, for a taint, whatever its effect."),
    ec2_tag: keyPattern.optional().describe("The same, for an EC2 tag."),
    until: time
      .optional()
      .describe("When the approval ends, such as `2027-01-09T12:00:00Z`. Default: never."),
  })
  .refine(
    (entry) =>
      Object.values(APPROVAL_FIELDS).filter((field) => entry[field] !== undefined).length === 1,
    "an approval needs exactly one of label, annotation, taint and ec2_tag",
  );

export const safetySchema = z.strictObject({
  max_disrupted: nodeAmount
    .prefault("20%")
    .describe(
      "How many running nodes one key may disturb in an hour, as a count or a percentage. `0` holds every disruptive change, and `100%` none.",
    ),
  max_evicted: nodeAmount
    .prefault("2")
    .describe("The same, for adding a NoExecute taint, which must fit both budgets."),
  approve: z
    .array(approval)
    .max(MAX_APPROVALS, `a list is limited to ${MAX_APPROVALS} entries`)
    .default([])
    .describe("Keys whose disruptive changes go ahead whatever the budgets."),
});

type Section = z.output<typeof safetySchema>;

export function compileSafety({ max_disrupted, max_evicted, approve }: Section): Safety {
  const approvals = approve.flatMap((entry) =>
    (Object.keys(APPROVAL_FIELDS) as Target[]).flatMap((target): Approval[] => {
      const key = entry[APPROVAL_FIELDS[target]];
      return key === undefined ? [] : [{ target, key, until: entry.until }];
    }),
  );
  return { maxDisrupted: max_disrupted, maxEvicted: max_evicted, approvals };
}

/** The entries of `safety.approve` as they stand in the file, before the schema has read them. */
export function writtenApprovals(data: unknown): Record<string, unknown>[] {
  const list: unknown = isRecord(data) && isRecord(data.safety) && data.safety.approve;
  return Array.isArray(list) ? list.filter(isRecord) : [];
}

export function expiredApprovals(
  { approve }: Section,
  now: number,
): { path: Path; message: string }[] {
  return approve.flatMap(({ until }, index) => {
    if (until === undefined || until > now) return [];
    const message = `this approval expired at ${formatTime(new Date(until))} and releases nothing; remove it`;
    return [{ path: ["safety", "approve", index, "until"], message }];
  });
}
