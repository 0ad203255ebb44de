/** CEL for `expr` and `when`. This module is loaded only for a config that uses them. */
import { celType, isCelUint, type CelValue } from "@bufbuild/cel";
import { isReflectMessage } from "@bufbuild/protobuf/reflect";
import { timestampDate, TimestampSchema, type Timestamp } from "@bufbuild/protobuf/wkt";
import { messageOf } from "../../base/errors.ts";
import { invalid, unset, valueOf, type Outcome } from "../../model/outcome.ts";
import { mergeReads, type Evaluator, type Scope } from "../../model/policy.ts";
import { formatTime } from "../../model/shapes.ts";
import type { Expr } from "./ast.ts";
import { bindingsOf } from "./bindings.ts";
import { check } from "./check.ts";
import { contentOf, isOptional, NO_VALUE } from "./functions/optional.ts";
import { memoized } from "./memo.ts";
import { parseExpression } from "./parse.ts";
import { programOf, UNBOUND } from "./program.ts";
import { ANY, mayBe, nounOf, OPTIONAL_NAME, TIME, type Type } from "./types.ts";
import { readsOf } from "./variables.ts";

/** A `when` that holds gives a value, and one that does not leaves its entry unset. */
export type Role = "expr" | "when";

export interface Expression extends Evaluator {
  /** Parts that can never work, in an expression that may work without them. */
  warnings: string[];
}

const RESULT_TYPES: Record<Role, string[]> = {
  when: ["bool"],
  expr: ["string", "int", "uint", "double", "bool", TIME.name, "null_type"],
};

/** Gives the evaluator, or else every problem that the expression has. */
export function compileExpression(source: string, role: Role): Expression | string[] {
  let expr: Expr;
  try {
    expr = parseExpression(source);
  } catch (error) {
    return [messageOf(error)];
  }
  const { type, inputs, problems, warnings } = check(expr, role === "when" ? "hold" : "succeed");
  const content = type.name === OPTIONAL_NAME ? (type.item ?? ANY) : type;
  if (!mayBe(content, ...RESULT_TYPES[role])) problems.push(wrongResult(role, content));
  if (problems.length > 0) return problems;

  const program = programOf(expr);
  const names = [...new Set(inputs.map(({ path }) => path[0]))];
  const isFalse = unset(`${source.trim().replace(/\s+/g, " ")} is false`);

  function evaluate(scope: Scope): Outcome {
    const result = program(bindingsOf(scope, names));
    if (result.kind === "value") return outcomeOf(result.value, role, isFalse);
    if (result.kind === "failed") return invalid("expression-error", result.message);
    const isCluster = result.message === UNBOUND;
    return unset(isCluster ? "no tag names the cluster; set cluster_name" : result.message);
  }
  return {
    reads: mergeReads(inputs.map(({ path }) => readsOf(path))),
    evaluate: memoized(inputs, evaluate),
    warnings: warnings.map((warning) => `part of the expression can never work: ${warning}`),
  };
}

function outcomeOf(result: CelValue, role: Role, isFalse: Outcome): Outcome {
  const value = isOptional(result) ? contentOf(result) : result;
  if (value === undefined) return unset(NO_VALUE);
  if (role === "when" && typeof value === "boolean") return value ? valueOf("true") : isFalse;
  if (role === "expr") {
    if (value === null) return unset("the expression gives null");
    if (typeof value !== "object") return valueOf(String(value));
    if (isCelUint(value)) return valueOf(String(value.value));
    if (isReflectMessage(value, TimestampSchema))
      return valueOf(formatTime(timestampDate(value.message as Timestamp)));
  }
  return invalid("expression-error", wrongResult(role, { name: celType(value).name }));
}

function wrongResult(role: Role, type: Type): string {
  return role === "when"
    ? `\`when\` must give true or false, not ${nounOf(type)}`
    : `\`expr\` must give one value (text, a number, a boolean or a timestamp), not ${nounOf(type)}`;
}
