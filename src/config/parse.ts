/** Checks data against the schema, and keeps the parts that pass so that they can be checked further. */
import type * as z from "zod";
import { describeIssue, problemsOf } from "./issues.ts";
import type { Problem } from "./problems.ts";
import { CEL_KEYS } from "./rules.ts";
import { configSchema, type Config } from "./schema.ts";
import { isRecord, type YamlSource } from "./yaml.ts";

export interface Parsed {
  config: Config;
  /** The data behind `config`, for locating its paths. */
  root: unknown;
  problems: Problem[];
}

const ORIGINAL_SECTIONS = ["labels", "annotations", "eni_config"];

export function parseConfig(source: YamlSource): Parsed {
  const root = source.data ?? {};
  const result = configSchema.safeParse(root, { error: describeIssue });
  if (result.success) return { config: result.data, root, problems: [] };

  const { issues } = result.error;
  const problems = problemsOf(issues, source, {
    schema: configSchema,
    noun: "the config",
    isTolerated: ([section]) => section === "eni_config",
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
    !entries.some((entry) => CEL_KEYS.some((key) => key in entry))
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
