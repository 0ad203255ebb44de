import { compileConfig } from "../../config/compile.ts";
import { readConfig } from "../../config/load.ts";
import { formatProblem } from "../../config/problems.ts";
import type { GlobalOptions, OutputOptions } from "../definitions/options.ts";
import { configIn } from "../inputs/helm-values.ts";
import { count, printable, printJson, printLines } from "../output/terminal.ts";

export async function validate({
  config: file,
  output,
}: GlobalOptions & OutputOptions): Promise<void> {
  if (!file) throw new Error("there is no config to check: pass --config or set CONFIG_FILE");
  const found = configIn(file, await readConfig(file));
  const compiled = await compileConfig(found.text);
  const problems = [...found.problems, ...compiled.problems].map((problem) => ({
    problem,
    level: problem.severity === "advice" ? "warning" : "error",
  }));
  const errors = problems.filter(({ level }) => level === "error").length;
  if (errors > 0) process.exitCode = 2;

  if (output === "json") {
    const located = problems.map(({ problem: { line, column, message }, level }) => ({
      file,
      line,
      column,
      level,
      message,
    }));
    return printJson({ valid: errors === 0, problems: located });
  }
  const verdict = errors > 0 ? `${file} has ${count(errors, "error")}` : `${file} is valid`;
  printLines(
    [...problems.map(({ problem, level }) => formatProblem(file, problem, level)), verdict].map(
      printable,
    ),
  );
}
