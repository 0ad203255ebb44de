/**
 * Bounds the work of one evaluation. A short expression can loop over loops or double a value again
 * and again, so each call is charged for its operands and each turn of a loop for its body.
 */
import {
  celFunc,
  celMethod,
  CelScalar,
  isCelError,
  isCelList,
  isCelMap,
  type CelFunc,
  type CelValue,
} from "@bufbuild/cel";
import { childrenOf, type Expr } from "./check.ts";
import { MAX_BUILT_TEXT, patternSize, TEXT_TOO_LONG } from "./functions.ts";

const MAX_STEPS = 20_000;
const TOO_MANY_STEPS = `it takes more than the limit of ${MAX_STEPS} steps`;
const CHARACTERS_PER_STEP = 16;
// Time zones and number formats go through Intl, which is this much slower than other calls.
const INTL_STEPS = 200;
const TURN = "@turn";

export class Meter {
  #spent = 0;
  #fault: string | undefined;

  /** CEL's `||` and `&&` can swallow an error, so the caller must ask. */
  get excess(): string | undefined {
    return this.#spent > MAX_STEPS ? TOO_MANY_STEPS : undefined;
  }

  /** The first call that failed. CEL drops some errors when it merges them. */
  get fault(): string | undefined {
    return this.#fault;
  }

  reset(): void {
    this.#spent = 0;
    this.#fault = undefined;
  }

  /** Functions that stand in for `funcs`, and the one that `chargeLoops` relies on. */
  metered(funcs: Iterable<CelFunc>): CelFunc[] {
    const turn = celFunc(TURN, [CelScalar.DYN, CelScalar.INT], CelScalar.DYN, (goesOn, steps) => {
      this.#spend(Number(steps));
      return goesOn;
    });
    return [turn, ...[...funcs].map((func) => this.#wrap(func))];
  }

  #wrap(func: CelFunc): CelFunc {
    const call = (target: CelValue | undefined, args: CelValue[]): never =>
      this.#call(func, target, args) as never;
    return func.target
      ? celMethod(func.name, func.target, func.arguments, func.result, function (...args) {
          return call(this, args);
        })
      : celFunc(func.name, func.arguments, func.result, (...args) => call(undefined, args));
  }

  #call(func: CelFunc, target: CelValue | undefined, args: CelValue[]): CelValue | undefined {
    this.#spend(surcharge(func.name, target, args));
    for (const operand of target === undefined ? args : [target, ...args]) {
      // Appending copies a list, but does not look into its items.
      if (func.name === "_+_" && isCelList(operand)) this.#spend(operand.size / 4);
      else this.#spendOn(operand);
    }
    const result = func.call(0, target, args);
    if (isCelError(result)) this.#fail(result.message);
    const isText = typeof result === "string" || result instanceof Uint8Array;
    if (isText) this.#spendOn(result);
    if (isText && result.length > MAX_BUILT_TEXT) this.#fail(TEXT_TOO_LONG);
    if (func.name === "split" && isCelList(result)) this.#spend(result.size);
    return result;
  }

  #spendOn(value: CelValue): void {
    const length = typeof value === "string" || value instanceof Uint8Array ? value.length : 0;
    this.#spend(1 + length / CHARACTERS_PER_STEP);
    if (isCelList(value) || isCelMap(value)) for (const item of value.values()) this.#spendOn(item);
  }

  #spend(steps: number): void {
    this.#spent += steps;
    if (this.excess) throw new Error(TOO_MANY_STEPS);
  }

  #fail(message: string): never {
    this.#fault ??= message;
    throw new Error(message);
  }
}

function surcharge(name: string, target: CelValue | undefined, [first]: CelValue[]): number {
  if (name === "matches" && typeof target === "string" && typeof first === "string")
    return (target.length * patternSize(first)) / CHARACTERS_PER_STEP;
  if (name === "format" && isCelList(first)) return first.size * INTL_STEPS;
  return name.startsWith("get") && first !== undefined ? INTL_STEPS : 0;
}

/** Rewrites the loops of `expr` in place so that they report to the meter. Gives its size. */
export function chargeLoops(expr: Expr): number {
  const size = childrenOf(expr).reduce((sum, child) => sum + chargeLoops(child), 1);
  const loop = expr.exprKind.case === "comprehensionExpr" ? expr.exprKind.value : undefined;
  if (loop?.iterRange && loop.loopCondition) {
    const steps = withKind(expr, {
      case: "constExpr",
      value: {
        $typeName: "cel.expr.Constant",
        constantKind: { case: "int64Value", value: BigInt(size) },
      },
    });
    // A loop copies its range, even one that it leaves at the first item.
    loop.iterRange = callOf("dyn", loop.iterRange);
    loop.loopCondition = callOf(TURN, loop.loopCondition, steps);
  }
  return size;
}

function callOf(name: string, ...args: [Expr, ...Expr[]]): Expr {
  const value = { $typeName: "cel.expr.Expr.Call" as const, function: name, args };
  return withKind(args[0], { case: "callExpr", value });
}

function withKind(expr: Expr, exprKind: Expr["exprKind"]): Expr {
  return { ...expr, exprKind };
}
