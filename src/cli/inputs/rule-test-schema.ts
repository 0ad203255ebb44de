/** The format of a file of rule tests. Its facts follow from the table of sources. */
import * as z from "zod";
import { ATTACHED_SOURCES, RELATED_SOURCES } from "../../facts/sources/index.ts";
import { INSTANCE_SHAPE } from "../../facts/sources/instance.ts";
import { choice, duration, flag, text, word } from "../../model/config-fields.ts";
import { RESOURCE_KINDS } from "../../model/policy.ts";
import { REASONS, type Reason } from "../../model/reasons.ts";
import { elementType, fieldsOf, NODE_INFO_SHAPE, type FieldType } from "../../model/shapes.ts";
import { parseEffect, type Taint } from "../../model/taints.ts";

const INSTANCE_ID = /^i-[0-9a-f]{8,17}$/;
const ZONE = /^[a-z]{2,4}(-[a-z]+)+-\d+(-?[a-z0-9]+)+$/;

const stringMap = z.record(z.string(), text);
const expectedKeys = z.record(z.string(), z.union([z.null(), text]));

const taint = z.string().transform((typed, context): Taint => {
  const [, key, value, spelled = ""] = /^([^=:]+)(?:=([^:]*))?:(.+)$/.exec(typed) ?? [];
  const effect = parseEffect(spelled);
  if (key && effect) return { key: key.trim(), value: value?.trim(), effect };
  context.addIssue('expected a taint such as "key=value:NoSchedule" or "key:NoExecute"');
  return z.NEVER;
});

function numeric(schema: z.ZodType<number>): z.ZodType<number> {
  const convert = (typed: unknown): unknown =>
    typeof typed === "string" && typed.trim() !== "" ? Number(typed) : typed;
  return z.preprocess(convert, schema);
}

const SCALARS: Record<FieldType, z.ZodType> = {
  string: text,
  enum: word,
  boolean: flag,
  int: numeric(z.int("expected a whole number")),
  double: numeric(z.number("expected a number")),
  time: z.iso.datetime({ offset: true, error: "expected a time such as 2026-01-31T12:00:00Z" }),
  map: stringMap,
};

function fieldSchema(type: FieldType): z.ZodType {
  const element = elementType(type);
  return element ? z.array(fieldSchema(element)) : (SCALARS[type] ?? shapeSchema(type));
}

function shapeSchema(shape: FieldType): z.ZodType<Record<string, unknown>> {
  const fields = Object.entries(fieldsOf(shape) ?? {});
  return z.strictObject(
    Object.fromEntries(fields.map(([name, type]) => [name, fieldSchema(type).optional()])),
  );
}

const onlyTags = z.strictObject({ tags: stringMap.optional() });

/** A providerID is made of these two, and a node with a malformed one would get nothing. */
const instance = shapeSchema(INSTANCE_SHAPE).superRefine(({ InstanceId, Placement }, context) => {
  const zone = (Placement as { AvailabilityZone?: string } | undefined)?.AvailabilityZone;
  const refuse = (path: string[], message: string): void =>
    context.addIssue({ code: "custom", path, message });
  if (typeof InstanceId === "string" && !INSTANCE_ID.test(InstanceId))
    refuse(["InstanceId"], "expected an id such as i-0123456789abcdef0");
  if (zone !== undefined && !ZONE.test(zone))
    refuse(["Placement", "AvailabilityZone"], "expected a zone such as us-east-1a");
});

const sources: Record<string, z.ZodType<object | undefined>> = Object.fromEntries([
  ...RELATED_SOURCES.map(({ name, shape, description }) => [
    name,
    (shape ? shapeSchema(shape) : onlyTags).optional().describe(description),
  ]),
  ...Object.entries(ATTACHED_SOURCES).map(([kind, { noun }]) => [
    kind,
    onlyTags.optional().describe(`The instance's one ${noun}.`),
  ]),
]);

const node = z.strictObject({
  name: word.optional().describe("By default, the instance's private DNS name."),
  labels: stringMap.optional(),
  annotations: stringMap.optional(),
  taints: z.array(taint).optional().describe("Each as key=value:Effect."),
  info: shapeSchema(NODE_INFO_SHAPE).optional().describe("The node's status.nodeInfo."),
  age: duration(0).optional().describe("How long ago the node joined. By default, just now."),
});

const expect = z.strictObject({
  labels: expectedKeys.optional().describe("Some of the labels. Null means absent."),
  annotations: expectedKeys.optional().describe("Some of the annotations. Null means absent."),
  taints: z.array(taint).optional().describe("All taints but the gate, each as key=value:Effect."),
  gate: choice(["open", "held"])
    .optional()
    .describe("The node starts with the gate taint, and loses or keeps it."),
  ec2_tags: z
    .strictObject(Object.fromEntries(RESOURCE_KINDS.map((kind) => [kind, expectedKeys.optional()])))
    .optional()
    .describe("Some of each resource's tags. Null means absent."),
  skips: z
    .array(z.enum(Object.keys(REASONS) as Reason[]))
    .optional()
    .describe("All reason codes that the plan reports."),
});

const test = z.strictObject({
  name: text.describe("What the test shows."),
  instance: instance
    .optional()
    .describe("Fields of the instance, as DescribeInstances names them."),
  tags: stringMap.optional().describe("The instance's tags."),
  ...sources,
  claim_zone: word
    .optional()
    .describe("The zone of each claim that a pin names. By default, the instance's."),
  node: node.optional().describe("The node before the rules apply."),
  expect: expect.describe("The node after the rules apply."),
});

export const ruleTestsSchema = z.strictObject({ tests: z.array(test).optional() });

export type WrittenTest = z.output<typeof test>;
