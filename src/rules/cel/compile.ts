/** CEL for `expr` and `when`. This module is loaded only for a config that uses them. */
import {
  celEnv,
  celType,
  isCelError,
  isCelUint,
  parse,
  plan,
  type CelError,
  type CelValue,
} from "@bufbuild/cel";
import { isReflectMessage } from "@bufbuild/protobuf/reflect";
import { timestampDate, TimestampSchema, type Timestamp } from "@bufbuild/protobuf/wkt";
import { messageOf } from "../../base/errors.ts";
import { invalid, unset, valueOf, type Outcome } from "../../model/outcome.ts";
import type { Evaluator, Scope } from "../../model/policy.ts";
import { formatTime, isScalar, type FieldType } from "../../model/shapes.ts";
import { bindingsOf } from "./bindings.ts";
import { check, childrenOf, type Expr } from "./check.ts";
import { chargeLoops, Meter } from "./cost.ts";
import { allFunctions } from "./functions.ts";

const MAX_LENGTH = 4096;
const MAX_DEPTH = 100;
const MISSING_KEY = /^(field not found|index -?\d+ out of bounds|unresolved attribute)/;

/** A `when` that holds gives a value, and one that does not leaves its entry unset. */
export type Role = "expr" | "when";

const meter = new Meter();
const env = celEnv({ funcs: meter.metered(allFunctions()) });

/** Gives the evaluator, or else every problem that the expression has. */
export function compileExpression(source: string, role: Role): Evaluator | string[] {
  if (source.length > MAX_LENGTH) return [`an expression is limited to ${MAX_LENGTH} characters`];
  const tooDeep = [`an expression may nest only ${MAX_DEPTH} deep`];
  let expr: Expr;
  try {
    expr = parse(source).expr;
  } catch (error) {
    return error instanceof RangeError
      ? tooDeep
      : [
          messageOf(error)
            .replace(/^<input>:(\d+:\d+): /, "at $1 of the expression: ")
            .replace("\u00a0", "a no-break space"),
        ];
  }
  if (depthOf(expr) > MAX_DEPTH) return tooDeep;

  const { reads, type, problems } = check(expr, env);
  if (!fitsRole(type, role)) {
    problems.push(
      role === "when"
        ? "`when` must give true or false"
        : "`expr` must give one value, not a list or map",
    );
  }
  if (problems.length > 0) return problems;

  chargeLoops(expr);
  const run = plan(env, expr);
  const isFalse = unset(`${source.trim().replace(/\s+/g, " ")} is false`);
  return {
    reads,
    evaluate(scope: Scope): Outcome {
      meter.reset();
      const result = withoutStackTraces(() => run(bindingsOf(scope)));
      if (meter.excess) return invalid("expression-error", meter.excess);
      if (isCelError(result)) return failure(result);
      if (role === "expr") return render(result);
      if (typeof result === "boolean") return result ? valueOf("true") : isFalse;
      return invalid(
        "expression-error",
        `\`when\` gave ${celType(result).name}, not true or false`,
      );
    },
  };
}

/** Each missing key is an Error, and capturing its stack would cost more than the evaluation. */
function withoutStackTraces<Result>(work: () => Result): Result {
  const limit = Error.stackTraceLimit;
  Error.stackTraceLimit = 0;
  try {
    return work();
  } finally {
    Error.stackTraceLimit = limit;
  }
}

function failure(error: CelError): Outcome {
  const flatten = (merged: CelError): CelError[] => [
    merged,
    ...(Array.isArray(merged.cause) ? merged.cause.flatMap(flatten) : []),
  ];
  const fault =
    meter.fault ?? flatten(error).find(({ message }) => !MISSING_KEY.test(message))?.message;
  if (fault) return invalid("expression-error", fault);
  return unset(
    error.message
      .replace(/^field not found: (.*)/s, '"$1" is absent')
      .replace(/^unresolved attribute.*/s, "no tag names the cluster; set cluster_name"),
  );
}

function render(value: CelValue): Outcome {
  if (value === null) return unset("the expression gives null");
  if (typeof value !== "object") return valueOf(String(value));
  if (isCelUint(value)) return valueOf(String(value.value));
  if (isReflectMessage(value, TimestampSchema))
    return valueOf(formatTime(timestampDate(value.message as Timestamp)));
  return invalid(
    "expression-error",
    `\`expr\` gave ${celType(value).name}, not text, a number or a boolean`,
  );
}

function fitsRole(type: FieldType, role: Role): boolean {
  if (role === "when") return type === "dyn" || type === "boolean";
  return isScalar(type) && type !== "map" && type !== "node";
}

function depthOf(expr: Expr): number {
  return 1 + Math.max(0, ...childrenOf(expr).map(depthOf));
}
