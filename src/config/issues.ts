/** Turns what a schema finds wrong with a YAML file into problems, each with its line. */
import * as z from "zod";
// As `z.core.toDotPath`, it would bring every locale into the bundle.
import { toDotPath } from "zod/v4/core";
import { suggestion } from "../base/suggest.ts";
import type { Path, Problem } from "./problems.ts";
import type { YamlSource } from "./yaml.ts";

export interface FileKind {
  schema: z.ZodType;
  /** What messages call the whole file. */
  noun: string;
  /** Whether a required key that is missing at this path counts only as a typo. */
  isTolerated?: (path: Path) => boolean;
}

const TYPE_NAMES: Readonly<Record<string, string>> = {
  array: "a list",
  object: "a map of keys and values",
  record: "a map of keys and values",
  string: "a single value",
};

export function problemsOf(
  issues: readonly z.core.$ZodIssue[],
  source: YamlSource,
  { schema, noun, isTolerated }: FileKind,
): Problem[] {
  const root = source.data ?? {};
  const misspelt = new Set(
    issues.filter(({ code }) => code === "unrecognized_keys").map(({ path }) => path.join(".")),
  );
  return issues.flatMap((issue): Problem[] => {
    if (issue.code === "unrecognized_keys") {
      return issue.keys.map((key) => ({
        severity: "typo",
        message: `unknown key "${key}"${where(issue.path)}${suggestion(key, keysAt(schema, issue.path))}`,
        ...source.locate(root, [...issue.path, key], "key"),
      }));
    }
    const isMissing = valueAt(root, issue.path) === undefined && issue.path.length > 0;
    const parent = issue.path.slice(0, -1);
    // A key that is missing beside an unknown one is the same mistake.
    if (isMissing && parent.length > 0 && misspelt.has(parent.join("."))) return [];
    return [
      {
        severity: isMissing && isTolerated?.(issue.path) ? "typo" : "error",
        message: isMissing
          ? `"${String(issue.path.at(-1))}" is required${where(parent)}`
          : `${toDotPath([...issue.path]) || noun}: ${issue.message}`,
        ...source.locate(root, issue.path),
      },
    ];
  });
}

export function describeIssue(issue: z.core.$ZodRawIssue): string | undefined {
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

const shapes = new Map<z.ZodType, Shape>();

function keysAt(schema: z.ZodType, path: Path): string[] {
  const root = shapes.getOrInsertComputed(
    schema,
    () => z.toJSONSchema(schema, { io: "input" }) as Shape,
  );
  const found = path.reduce<Shape | undefined>(
    (shape, step) => (typeof step === "number" ? shape?.items : shape?.properties?.[String(step)]),
    root,
  );
  return Object.keys(found?.properties ?? {});
}

function valueAt(root: unknown, path: Path): unknown {
  return path.reduce(
    (value, step) => (value as Record<PropertyKey, unknown> | undefined)?.[step],
    root,
  );
}

function where(path: Path): string {
  return path.length > 0 ? ` in ${toDotPath([...path])}` : "";
}
