/** Compiles one entry's `value`, `expr`, `when` and `name_suffix` into a rule. */
import * as z from "zod";
import { messageOf } from "../base/errors.ts";
import { text } from "../model/config-fields.ts";
import { cleanLabelValue, labelValueProblem } from "../model/keys.ts";
import type { Outcome, Target } from "../model/outcome.ts";
import { mergeReads, type Evaluator, type Rule, type Scope } from "../model/policy.ts";
import { tagValueProblem } from "../model/tag-keys.ts";
import type { compileExpression } from "../rules/cel/compile.ts";
import { compileValue } from "../rules/paths.ts";
import type { Path, Severity } from "./problems.ts";

export const sourceFields = {
  value: text
    .optional()
    .describe(
      "A path such as `instance.ImageId`, `instance.spot.SpotPrice` or `instance.pod-eni-capable`, or else a literal. Default: empty.",
    ),
  expr: text
    .optional()
    .describe("A CEL expression, instead of `value`. A missing key sets nothing."),
  when: text.optional().describe("A CEL condition. The entry applies only where it is true."),
};

/** The part of an entry that can be checked even where the rest of it is wrong. */
export const sourceSchema = z.object({ ...sourceFields, name_suffix: text.optional() });

export type Source = z.output<typeof sourceSchema>;

/** The keys of an entry that hold CEL. */
export const CEL_KEYS = ["expr", "when", "name_suffix"] as const;

export type Report = (severity: Severity, path: Path, message: string) => void;
export type CompileExpression = typeof compileExpression;

export function compileEntry(
  target: Target,
  entry: Source,
  report: Report,
  compileCel: CompileExpression | undefined,
): Pick<Rule, "reads" | "evaluate" | "suffix"> | undefined {
  let isSound = true;
  const [expr, when, suffix] = CEL_KEYS.map((key) => {
    const source = entry[key];
    if (source === undefined) return undefined;
    const compiled = compileCel?.(source, key === "when" ? "when" : "expr") ?? [];
    if (!Array.isArray(compiled)) {
      for (const warning of compiled.warnings) report("advice", [key], warning);
      return compiled;
    }
    for (const problem of compiled) report("error", [key], problem.replace("`expr`", `\`${key}\``));
    isSound = false;
    return undefined;
  });
  if (entry.expr !== undefined && entry.value !== undefined) {
    report("error", ["expr"], "an entry takes value or expr, not both");
  }
  const value = entry.expr === undefined ? valueEvaluator(target, entry.value ?? "", report) : expr;
  if (!value || !isSound) return undefined;
  return {
    reads: mergeReads([when, value, suffix].map((part) => part?.reads ?? {})),
    suffix,
    evaluate(scope: Scope): Outcome {
      const verdict = when?.evaluate(scope);
      return verdict && verdict.kind !== "value" ? verdict : value.evaluate(scope);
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
