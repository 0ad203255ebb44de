/** Checks data against the schema, and keeps the parts that pass so that they can be checked further. */
import * as z from "zod";
// As `z.core.toDotPath`, it would bring every locale into the bundle.
import { toDotPath } from "zod/v4/core";
import { suggestion } from "../base/suggest.ts";
import type { Path, Problem } from "./problems.ts";
import { configSchema, type Config } from "./schema.ts";
import { isRecord, type YamlSource } from "./yaml.ts";

export interface Parsed {
  config: Config;
  /** The data behind `config`, for locating its paths. */
  root: unknown;
  problems: Problem[];
}

const ORIGINAL_SECTIONS = ["labels", "annotations", "eni_config"];
const NEW_ENTRY_KEYS = ["expr", "when"];
const TYPE_NAMES: Readonly<Record<string, string>> = {
  array: "a list",
  object: "a map of keys and values",
  string: "a single value",
};

export function parseConfig(source: YamlSource): Parsed {
  const root = source.data ?? {};
  const result = configSchema.safeParse(root, { error: describeIssue });
  if (result.success) return { config: result.data, root, problems: [] };

  const { issues } = result.error;
  const misspelt = new Set(
    issues.filter(({ code }) => code === "unrecognized_keys").map(({ path }) => path.join(".")),
  );
  const problems = issues.flatMap((issue): Problem[] => {
    if (issue.code === "unrecognized_keys") {
      return issue.keys.map((key) => ({
        severity: "typo",
        message: `unknown key "${key}"${where(issue.path)}${suggestion(key, keysAt(issue.path))}`,
        ...source.locate(root, [...issue.path, key], "key"),
      }));
    }
    const isMissing = valueAt(root, issue.path) === undefined && issue.path.length > 0;
    const parent = issue.path.slice(0, -1);
    // A key that is missing beside an unknown one is the same mistake.
    if (isMissing && parent.length > 0 && misspelt.has(parent.join("."))) return [];
    return [
      {
        severity: isMissing && issue.path[0] === "eni_config" ? "typo" : "error",
        message: isMissing
          ? `"${String(issue.path.at(-1))}" is required${where(parent)}`
          : `${name(issue.path)}: ${issue.message}`,
        ...source.locate(root, issue.path),
      },
    ];
  });
  const rest = isRecord(root) ? withoutFaults(root, issues) : {};
  return {
    config: configSchema.safeParse(rest).data ?? configSchema.parse({}),
    root: rest,
    problems,
  };
}

/** Whether aws-node-labeler would have understood all of this config that we understand. */
export function usesOnlyOriginalFeatures(data: unknown): boolean {
  if (!isRecord(data)) return true;
  const isNewSection = (key: string): boolean =>
    Object.hasOwn(configSchema.shape, key) && !ORIGINAL_SECTIONS.includes(key);
  const entries = [data.labels, data.annotations].flat().filter(isRecord);
  return (
    !Object.keys(data).some(isNewSection) &&
    !entries.some((entry) => NEW_ENTRY_KEYS.some((key) => key in entry))
  );
}

/** Drops each list entry, or else each section, that has an issue. */
function withoutFaults(root: Record<string, unknown>, issues: readonly z.core.$ZodIssue[]): object {
  const faulty = new Set(
    issues.map(({ path: [section, index] }) =>
      [section, ...(typeof index === "number" ? [index] : [])].join("."),
    ),
  );
  const sections = Object.entries(root).filter(
    ([key]) => Object.hasOwn(configSchema.shape, key) && !faulty.has(key),
  );
  return Object.fromEntries(
    sections.map(([key, value]) => [
      key,
      Array.isArray(value) ? value.filter((_, index) => !faulty.has(`${key}.${index}`)) : value,
    ]),
  );
}

function describeIssue(issue: z.core.$ZodRawIssue): string | undefined {
  if (issue.code === "invalid_type")
    return `expected ${TYPE_NAMES[issue.expected] ?? issue.expected}`;
  if (issue.code !== "invalid_value") return undefined;
  const options = issue.values.map(String);
  return `expected one of ${options.join(", ")}${typeof issue.input === "string" ? suggestion(issue.input, options) : ""}`;
}

interface Shape {
  properties?: Record<string, Shape>;
  items?: Shape;
}

let wholeShape: Shape | undefined;

function keysAt(path: Path): string[] {
  wholeShape ??= z.toJSONSchema(configSchema, { io: "input" }) as Shape;
  const found = path.reduce<Shape | undefined>(
    (shape, step) => (typeof step === "number" ? shape?.items : shape?.properties?.[String(step)]),
    wholeShape,
  );
  return Object.keys(found?.properties ?? {});
}

function valueAt(root: unknown, path: Path): unknown {
  return path.reduce(
    (value, step) => (value as Record<PropertyKey, unknown> | undefined)?.[step],
    root,
  );
}

function name(path: Path): string {
  return toDotPath([...path]) || "the config";
}

function where(path: Path): string {
  return path.length > 0 ? ` in ${name(path)}` : "";
}
