/** Compiles one entry's `value`, `expr` and `when` into a rule. */
import { messageOf } from "../base/errors.ts";
import { cleanLabelValue, labelValueProblem } from "../model/keys.ts";
import type { Outcome, Target } from "../model/outcome.ts";
import { mergeReads, type Evaluator, type Scope } from "../model/policy.ts";
import { tagValueProblem } from "../model/tag-keys.ts";
import type { compileExpression, Role } from "../rules/cel/compile.ts";
import { compileValue } from "../rules/paths.ts";
import type { Path, Severity } from "./problems.ts";
import type { Source } from "./schema.ts";

export type Report = (severity: Severity, path: Path, message: string) => void;
export type CompileExpression = typeof compileExpression;

export function compileEntry(
  target: Target,
  entry: Source,
  report: Report,
  compileCel: CompileExpression | undefined,
): Evaluator | undefined {
  const expression = (role: Role, source: string): Evaluator | undefined => {
    const compiled = compileCel?.(source, role);
    if (!Array.isArray(compiled)) return compiled;
    for (const problem of compiled) report("error", [role], problem);
    return undefined;
  };
  if (entry.expr !== undefined && entry.value !== undefined) {
    report("error", ["expr"], "an entry takes value or expr, not both");
  }
  const source =
    entry.expr === undefined
      ? valueEvaluator(target, entry.value ?? "", report)
      : expression("expr", entry.expr);
  if (entry.when === undefined) return source;
  const condition = expression("when", entry.when);
  if (!source || !condition) return undefined;
  return {
    reads: mergeReads([condition.reads, source.reads]),
    evaluate(scope: Scope): Outcome {
      const verdict = condition.evaluate(scope);
      return verdict.kind === "value" ? source.evaluate(scope) : verdict;
    },
  };
}

function valueEvaluator(target: Target, value: string, report: Report): Evaluator | undefined {
  let evaluator: Evaluator;
  try {
    evaluator = compileValue(value);
  } catch (error) {
    report("typo", ["value"], `impossible path ${value}: ${messageOf(error)}`);
    return undefined;
  }
  if (Object.keys(evaluator.reads).length > 0) return evaluator;

  if (/^(instance|instanceType|spot)\.\w|^tags[.[]/i.test(value.trim())) {
    report(
      "advice",
      ["value"],
      `"${value}" is written as it is; a path starts with "instance.", and CEL goes in expr`,
    );
  }
  const problem = literalProblem(target, value);
  if (problem) report("skipped", ["value"], problem);
  return evaluator;
}

function literalProblem(target: Target, value: string): string | undefined {
  if (target === "annotation") return undefined;
  return target === "tag" ? tagValueProblem(value) : labelValueProblem(cleanLabelValue(value));
}
