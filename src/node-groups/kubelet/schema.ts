/** The schema of a node group's `kubelet`. */
import * as z from "zod";
import { parseDuration } from "../../base/duration.ts";
import { flag, integer, text, word } from "../../model/config-fields.ts";
import { parsePercentage, parseQuantity, quantityProblem } from "../quantity.ts";
import { CONFIG_FIELDS, MAX_PODS_EXPRESSION, type Field } from "./fields.ts";
import { dig, overlay, type Settings } from "./settings.ts";
import { describeType, fits, type Value, type ValueType } from "./value-types.ts";

const MAX_EXPRESSION_LENGTH = 500;

export function checked(problemWith: (typed: string) => string | undefined): z.ZodType<string> {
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

/** Gives the duration in a spelling that the kubelet and Bottlerocket both accept. */
function duration(minMs: number): z.ZodType<string> {
  return z.string().transform((typed, context) => {
    const ms = parseDuration(typed);
    if (ms === undefined) context.addIssue(`expected ${describeType({ kind: "duration" })}`);
    else if (ms < minMs) context.addIssue(`must be at least ${minMs / 1000}s`);
    return `${(ms ?? 0) / 1000}s`;
  });
}

/** One optional field for each eviction signal, given what that signal measures. */
function signals(valueOf: (resource: string) => z.ZodType<string>): z.ZodType {
  const field = (resource: string, description: string): z.ZodType =>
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

/** These have stricter checks than a kubelet's, because a valid mistake in them starves a node. */
const SHORTHANDS: Record<string, z.ZodType> = {
  max_pods: integer(1, 10_000)
    .optional()
    .describe("The most pods that a node runs. Default: what its network interfaces allow."),
  max_pods_expression: word
    .max(MAX_EXPRESSION_LENGTH, `an expression is limited to ${MAX_EXPRESSION_LENGTH} characters`)
    .optional()
    .describe(
      "The pod limit as CEL over max_pods, default_enis and ips_per_eni, such as max_pods + 3. Amazon Linux 2023 only.",
    ),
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
};

function schemaOf(type: ValueType): z.ZodType {
  switch (type.kind) {
    case "boolean":
      return flag;
    case "integer":
      return integer(type.min, type.max);
    case "number":
      return checked((typed) =>
        /^\d*\.?\d+$/.test(typed) ? undefined : "expected a number",
      ).transform(Number);
    case "duration":
      return duration(0);
    case "list":
      return z.array(schemaOf(type.of));
    case "map":
      return type.keys
        ? z.partialRecord(z.enum(type.keys), schemaOf(type.of))
        : z.record(z.string(), schemaOf(type.of));
    case "record":
      return z.strictObject(
        Object.fromEntries(Object.entries(type.fields).map(([key, of]) => [key, schemaOf(of)])),
      );
    default:
      return checked((typed) => (fits(type, typed) ? undefined : `expected ${describeType(type)}`));
  }
}

function describeField({ type, bottlerocket, shorthand }: Field): string {
  if (shorthand) return `The same as ${shorthand}.`;
  const expected = describeType(type).replace(/^./, (letter) => letter.toUpperCase());
  return `${expected}. ${bottlerocket ? `Bottlerocket's ${bottlerocket}.` : "Not on Bottlerocket."}`;
}

/** The object that holds the fields whose names start with `prefix`. */
function configSchema(prefix: string): z.ZodType {
  const shape: Record<string, z.ZodType> = {};
  for (const field of CONFIG_FIELDS.filter(({ name }) => name.startsWith(prefix))) {
    const [key = "", ...rest] = field.name.slice(prefix.length).split(".");
    shape[key] ??=
      rest.length > 0
        ? configSchema(`${prefix}${key}.`).optional()
        : (SHORTHANDS[field.shorthand ?? ""] ?? schemaOf(field.type).optional()).describe(
            describeField(field),
          );
  }
  return z.strictObject(shape);
}

export const kubeletSchema = z.strictObject({
  ...SHORTHANDS,
  // Building this takes milliseconds, which a config without node groups need not spend.
  config: z
    .lazy(() => configSchema(""))
    .optional()
    .describe("Any other field of a KubeletConfiguration, by its own name."),
});

export type KubeletSection = z.output<typeof kubeletSchema>;

/** Each place where `section` states the field, as a path in it. */
export function pathsOf(section: KubeletSection, field: Field): string[][] {
  const paths = [
    ...(field.shorthand ? [[field.shorthand]] : []),
    ["config", ...field.name.split(".")],
  ];
  return paths.filter((path) => dig(section, ...path) !== undefined);
}

export function statedSettings(section: KubeletSection): Settings {
  const stated = [...CONFIG_FIELDS, MAX_PODS_EXPRESSION].flatMap((field) =>
    pathsOf(section, field).map((path) => [field.name, dig(section, ...path) as Value] as const),
  );
  return overlay(Object.fromEntries(stated));
}
