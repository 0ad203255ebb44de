/** Finds and reads files of rule tests. */
import { readdir, stat } from "node:fs/promises";
import { join } from "node:path";
import type { Instance } from "@aws-sdk/client-ec2";
import { compareText } from "../../base/compare-text.ts";
import type { StringMap } from "../../base/maps.ts";
import { readText } from "../../base/read-text.ts";
import { describeIssue, problemsOf } from "../../config/issues.ts";
import { arrange, formatProblem, type Problem } from "../../config/problems.ts";
import { isRecord, readYaml, type YamlSource } from "../../config/yaml.ts";
import { RELATED_SOURCES } from "../../facts/sources/index.ts";
import { tagMap } from "../../facts/tags.ts";
import type { RuleTest } from "../../plan/rule-test.ts";
import { ruleTestsSchema, type WrittenTest } from "./rule-test-schema.ts";

export interface LocatedTest extends RuleTest {
  name: string;
  line: number;
}

const MAX_BYTES = 2 * 1024 * 1024;
const LIMITS = { noun: "the file", tokens: 500_000, values: 1_000_000 };
const TEST_FILE = /\.test\.(ya?ml|json)$/i;

/** A directory stands for the test files in it, at any depth. */
export async function findTestFiles(paths: readonly string[]): Promise<string[]> {
  const files: string[] = [];
  for (const path of paths) {
    // Reading a path that does not exist gives the better message.
    const isDirectory = (await stat(path).catch(() => undefined))?.isDirectory();
    const names = isDirectory ? await readdir(path, { recursive: true }) : undefined;
    const found = names?.filter((name) => TEST_FILE.test(name)).sort(compareText);
    if (found?.length === 0) throw new Error(`${path} holds no file named *.test.yaml`);
    files.push(...(found?.map((name) => join(path, name)) ?? [path]));
  }
  return [...new Set(files)];
}

export async function readRuleTests(file: string): Promise<LocatedTest[]> {
  return parseRuleTests(file, await readText(file, MAX_BYTES));
}

/** Throws one error that lists every problem, or says that there is no test. */
export function parseRuleTests(file: string, text: string): LocatedTest[] {
  const source = readYaml(text, LIMITS);
  const fail = (problems: Problem[]): never => {
    const lines = arrange(problems).map((problem) => formatProblem(file, problem, "error"));
    throw new Error([`${file} is not a valid test file`, ...lines].join("\n"));
  };
  if (source.problems.length > 0) fail(source.problems);

  const root = source.data ?? {};
  const written = isRecord(root) && Array.isArray(root.tests) ? root.tests.filter(isRecord) : [];
  const problems = written.flatMap((test) => settleNulls(source, test));
  const { data, error } = ruleTestsSchema.safeParse(root, { error: describeIssue });
  if (error)
    problems.push(...problemsOf(error.issues, source, { schema: ruleTestsSchema, ...LIMITS }));
  if (problems.length > 0) fail(problems);

  const tests = (data?.tests ?? []).map((test, index) => ({
    ...ruleTestOf(test),
    name: test.name,
    ...source.locate(root, ["tests", index]),
  }));
  const idle = tests.filter(({ expect }) => !expectsAnything(expect));
  const message = "this test expects nothing, so it could never fail";
  if (idle.length > 0) fail(idle.map((test) => ({ ...test, severity: "error", message })));
  if (tests.length === 0) throw new Error(`${file} holds no test`);
  return tests;
}

/**
 * The YAML reader leaves out nulls. This puts them back where they mean "absent", and refuses them
 * where they could as well mean "empty".
 */
function settleNulls(source: YamlSource, test: Record<string, unknown>): Problem[] {
  const recordsOf = (...values: unknown[]): Record<string, unknown>[] => values.filter(isRecord);
  const [expect = {}] = recordsOf(test.expect);
  const tagSets = recordsOf(expect.ec2_tags).flatMap((kinds) => Object.values(kinds));
  for (const map of recordsOf(expect.labels, expect.annotations, ...tagSets))
    for (const key of source.blankKeys(map)) map[key] = null;

  const refuse = (map: Record<string, unknown>, key: string, advice: string): Problem => ({
    severity: "error",
    message: `"${key}" has no value; ${advice}`,
    ...source.locate(map, [key], "key"),
  });
  const inputs = recordsOf(test, ...Object.values(test).filter((part) => part !== expect))
    .flatMap(({ tags, labels, annotations }) => recordsOf(tags, labels, annotations))
    .flatMap((map) =>
      source.blankKeys(map).map((key) => refuse(map, key, 'write "" for an empty one')),
    );
  const advice: StringMap = { taints: "write [] for none", skips: "write [] for none" };
  const checks = source
    .blankKeys(expect)
    .map((key) => refuse(expect, key, advice[key] ?? "say what is expected, or leave it out"));
  return [...inputs, ...checks];
}

function ruleTestOf(test: WrittenTest): RuleTest {
  const parts = test as Record<string, { tags?: StringMap } | undefined>;
  const instance = (test.instance ?? {}) as Instance;
  return {
    instance,
    items: Object.fromEntries(RELATED_SOURCES.map(({ name }) => [name, parts[name]])),
    tags: {
      instance: { ...tagMap(instance.Tags), ...test.tags },
      volumes: parts.volumes?.tags ?? {},
      network_interfaces: parts.network_interfaces?.tags ?? {},
    },
    node: test.node ?? {},
    claimZone: test.claim_zone,
    expect: test.expect,
  };
}

function expectsAnything({ labels, annotations, ec2_tags, ...whole }: RuleTest["expect"]): boolean {
  const maps = [labels, annotations, ...Object.values(ec2_tags ?? {}), whole];
  return maps.some((map) => Object.keys(map ?? {}).length > 0);
}
