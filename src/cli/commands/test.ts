import { runRuleTest } from "../../plan/rule-test.ts";
import type { GlobalOptions } from "../definitions/options.ts";
import { loadPolicy } from "../inputs/config.ts";
import { findTestFiles, readRuleTests } from "../inputs/rule-tests.ts";
import {
  failuresIn,
  junitLines,
  resultJson,
  resultLines,
  type FileResult,
} from "../output/rule-tests.ts";
import { printJson, printLines } from "../output/terminal.ts";

export interface TestOptions extends GlobalOptions {
  output: "table" | "json" | "junit";
}

export async function test(paths: readonly string[], options: TestOptions): Promise<void> {
  if (!options.config)
    throw new Error("there is no config to test: pass --config or set CONFIG_FILE");
  const policy = await loadPolicy(options);

  const results: FileResult[] = [];
  for (const file of await findTestFiles(paths)) {
    const tests = (await readRuleTests(file)).map((each) => ({
      name: each.name,
      line: each.line,
      mismatches: runRuleTest(policy, each),
    }));
    results.push({ file, tests });
  }

  if (failuresIn(results) > 0) process.exitCode = 1;
  if (options.output === "json") printJson(resultJson(results));
  else printLines(options.output === "junit" ? junitLines(results) : resultLines(results));
}
