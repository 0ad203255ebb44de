/** Reads and builds the CEL library's syntax trees. */
import type { parse } from "@bufbuild/cel";

export type Expr = ReturnType<typeof parse>["expr"];
type Kind<Case> = Extract<Expr["exprKind"], { case: Case }>["value"];
export type Call = Kind<"callExpr">;
export type Loop = Kind<"comprehensionExpr">;
export type Struct = Kind<"structExpr">;

/** A copy of `expr` in which each direct child is replaced. */
export function mapChildren(expr: Expr, replace: (child: Expr) => Expr): Expr {
  const { exprKind: kind } = expr;
  const each = (child: Expr | undefined): Expr | undefined => child && replace(child);
  const changed = <Value>(value: Value, changes: Partial<Value>): Expr =>
    exprOf(Object.assign({}, kind, { value: { ...value, ...changes } }));
  switch (kind.case) {
    case "selectExpr":
      return changed(kind.value, { operand: each(kind.value.operand) });
    case "callExpr":
      return changed(kind.value, {
        target: each(kind.value.target),
        args: kind.value.args.map(replace),
      });
    case "listExpr":
      return changed(kind.value, { elements: kind.value.elements.map(replace) });
    case "structExpr":
      return changed(kind.value, {
        entries: kind.value.entries.map(({ keyKind, ...entry }) => ({
          ...entry,
          keyKind:
            keyKind.case === "mapKey" ? { ...keyKind, value: replace(keyKind.value) } : keyKind,
          value: each(entry.value),
        })),
      });
    case "comprehensionExpr":
      return changed(kind.value, {
        iterRange: each(kind.value.iterRange),
        accuInit: each(kind.value.accuInit),
        loopCondition: each(kind.value.loopCondition),
        loopStep: each(kind.value.loopStep),
        result: each(kind.value.result),
      });
    default:
      return expr;
  }
}

export function childrenOf(expr: Expr): Expr[] {
  const children: Expr[] = [];
  mapChildren(expr, (child) => (children.push(child), child));
  return children;
}

export function asCall(expr: Expr | undefined, name: string): Call | undefined {
  const kind = expr?.exprKind;
  return kind?.case === "callExpr" && kind.value.function === name ? kind.value : undefined;
}

export function nameOf(expr: Expr | undefined): string | undefined {
  return expr?.exprKind.case === "identExpr" ? expr.exprKind.value.name : undefined;
}

/** The value of a literal that is text, an int or a boolean. */
export function literalOf(expr: Expr | undefined): string | bigint | boolean | undefined {
  if (expr?.exprKind.case !== "constExpr") return undefined;
  const { case: kind, value } = expr.exprKind.value.constantKind;
  return kind === "stringValue" || kind === "int64Value" || kind === "boolValue"
    ? value
    : undefined;
}

export function textOf(expr: Expr | undefined): string | undefined {
  const value = literalOf(expr);
  return typeof value === "string" ? value : undefined;
}

export function exprOf(exprKind: Expr["exprKind"]): Expr {
  return { $typeName: "cel.expr.Expr", id: 0n, exprKind };
}

export function constant(constantKind: Kind<"constExpr">["constantKind"]): Expr {
  return exprOf({ case: "constExpr", value: { $typeName: "cel.expr.Constant", constantKind } });
}

export function literal(value: string | bigint | boolean): Expr {
  if (typeof value === "string") return constant({ case: "stringValue", value });
  if (typeof value === "bigint") return constant({ case: "int64Value", value });
  return constant({ case: "boolValue", value });
}

/** `testOnly` makes it `has(operand.field)`. */
export function select(operand: Expr, field: string, testOnly = false): Expr {
  const value = { $typeName: "cel.expr.Expr.Select", operand, field, testOnly } as const;
  return exprOf({ case: "selectExpr", value });
}

/** A message, whose keys are the names of fields, or with no name a map. */
export function struct(messageName: string, pairs: [string | Expr, Expr][]): Expr {
  const entries = pairs.map(([key, value]): Struct["entries"][number] => ({
    $typeName: "cel.expr.Expr.CreateStruct.Entry",
    id: 0n,
    keyKind:
      typeof key === "string" ? { case: "fieldKey", value: key } : { case: "mapKey", value: key },
    value,
    optionalEntry: false,
  }));
  const value = { $typeName: "cel.expr.Expr.CreateStruct", messageName, entries } as const;
  return exprOf({ case: "structExpr", value });
}

export function variable(name: string): Expr {
  return exprOf({ case: "identExpr", value: { $typeName: "cel.expr.Expr.Ident", name } });
}

export function call(name: string, args: Expr[], target?: Expr): Expr {
  return exprOf({
    case: "callExpr",
    value: { $typeName: "cel.expr.Expr.Call", function: name, target, args },
  });
}

export function list(elements: Expr[]): Expr {
  return exprOf({
    case: "listExpr",
    value: { $typeName: "cel.expr.Expr.CreateList", elements, optionalIndices: [] },
  });
}

/** The name that macros give to a loop's result so far. No expression can spell it. */
export const ACCUMULATOR = "@result";

interface LoopParts {
  item: string;
  range: Expr;
  /** The accumulator's first value, and its next one for each item. */
  start: Expr;
  step: Expr;
  goesOn?: Expr;
  /** By default, the accumulator. */
  result?: Expr;
}

export function loop({ item, range, start, step, goesOn, result }: LoopParts): Expr {
  return exprOf({
    case: "comprehensionExpr",
    value: {
      $typeName: "cel.expr.Expr.Comprehension",
      iterVar: item,
      iterVar2: "",
      iterRange: range,
      accuVar: ACCUMULATOR,
      accuInit: start,
      loopCondition: goesOn ?? literal(true),
      loopStep: step,
      result: result ?? variable(ACCUMULATOR),
    },
  });
}
