/**
 * Rewrites an expression so that the library runs only its control flow. Every call, field and index
 * becomes a call of one dispatcher, which picks our overloads and charges the cost.
 */
import {
  ACCUMULATOR,
  asCall,
  call,
  literalOf,
  childrenOf,
  exprOf,
  list,
  literal,
  loop,
  mapChildren,
  nameOf,
  variable,
  type Call,
  type Expr,
  type Loop,
} from "./ast.ts";

/** These take a function's name and then its operands, a method's target first. */
export const CALL_FUNCTION = "@function";
export const CALL_METHOD = "@method";
/** Takes a loop's condition and the steps that one turn costs, and gives the condition. */
export const CHARGE_TURN = "@turn";

const CONTROL_FLOW = new Set(["_?_:_", "_&&_", "_||_", "@not_strictly_false"]);

export function lower(expr: Expr): Expr {
  if (isTypeName(expr)) return expr;
  const lowered = mapChildren(expr, lower);
  const { exprKind: kind } = lowered;
  const access = (args: Expr[]): Expr => dispatch("_[_]", [...args, literal(spellingOf(expr))]);
  switch (kind.case) {
    case "selectExpr": {
      const args = [kind.value.operand as Expr, literal(kind.value.field)];
      return kind.value.testOnly ? dispatch("@has", args) : access(args);
    }
    case "callExpr":
      if (kind.value.function === "_[_]") return access(kind.value.args);
      return CONTROL_FLOW.has(kind.value.function) ? lowered : lowerCall(kind.value);
    case "comprehensionExpr":
      return lowerLoop(kind.value, sizeOf(expr));
    default:
      return lowered;
  }
}

/** `google.protobuf.Timestamp` is one name, although it parses as two selections. */
export function isTypeName({ exprKind: kind }: Expr): boolean {
  const inner = kind.case === "selectExpr" ? kind.value.operand?.exprKind : undefined;
  if (inner?.case !== "selectExpr") return false;
  return nameOf(inner.value.operand) === "google" && inner.value.field === "protobuf";
}

/** A variable and the literal keys that lead into it, for messages. Empty for anything else. */
function spellingOf(expr: Expr | undefined): string {
  const after = (owner: Expr | undefined, step: string): string => {
    const start = spellingOf(owner);
    return start && start + step;
  };
  const kind = expr?.exprKind;
  if (kind?.case === "selectExpr") return after(kind.value.operand, `.${kind.value.field}`);
  const [owner, index] = asCall(expr, "_[_]")?.args ?? [];
  const key = literalOf(index);
  if (key === undefined) return nameOf(expr) ?? "";
  return after(owner, `[${typeof key === "string" ? JSON.stringify(key) : key}]`);
}

function dispatch(name: string, args: Expr[], target?: Expr): Expr {
  return target
    ? call(CALL_METHOD, [literal(name), target, ...args])
    : call(CALL_FUNCTION, [literal(name), ...args]);
}

function lowerCall({ function: name, target, args }: Call): Expr {
  if (!target || (name !== "or" && name !== "orValue")) return dispatch(name, args, target);
  // The fallback runs only for an empty optional. A loop over nothing gives the optional a name.
  const optional = variable(ACCUMULATOR);
  const choice = call("_?_:_", [
    dispatch("hasValue", [], optional),
    name === "or" ? optional : dispatch("value", [], optional),
    dispatch(name, args, optional),
  ]);
  return loop({ item: "@unused", range: list([]), start: target, step: optional, result: choice });
}

function lowerLoop({ iterRange, loopCondition, ...rest }: Loop, size: number): Expr {
  return exprOf({
    case: "comprehensionExpr",
    value: {
      ...rest,
      // A loop copies its range, even one that it leaves at the first item, so a call charges for it.
      iterRange: dispatch("dyn", [iterRange as Expr]),
      loopCondition: call(CHARGE_TURN, [loopCondition as Expr, literal(BigInt(size))]),
    },
  });
}

function sizeOf(expr: Expr): number {
  return childrenOf(expr).reduce((sum, child) => sum + sizeOf(child), 1);
}
