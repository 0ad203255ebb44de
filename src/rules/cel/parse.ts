/**
 * Parses an expression. The library's parser lacks optional syntax and quoted field names, so those
 * are respelled with marker names before parsing, and the markers are then turned into calls.
 */
import { parse } from "@bufbuild/cel";
import { messageOf } from "../../base/errors.ts";
import {
  ACCUMULATOR,
  asCall,
  call,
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
  type Struct,
} from "./ast.ts";
import { overloadsOf } from "./functions/all.ts";

const MAX_LENGTH = 4096;
const MAX_DEPTH = 100;
const TOO_DEEP = `an expression may nest only ${MAX_DEPTH} deep`;
const MISPLACED =
  'an optional "?" goes before a field, an index, a list item or a map key, as in tags[?"Team"]';

const OPTIONAL = "__optional__";
const QUOTED = "__quoted__";
const RAW_TEXT = /[rR](?:"""[^]*?"""|'''[^]*?'''|"[^"\n]*"|'[^'\n]*')/;
const TEXT = /"""(?:\\.|[^\\])*?"""|'''(?:\\.|[^\\])*?'''|"(?:\\.|[^\\"])*"|'(?:\\.|[^\\'])*'/;
const outsideText = (pattern: RegExp): RegExp =>
  new RegExp(`${RAW_TEXT.source}|${TEXT.source}|(${pattern.source})`, "g");
const COMMENTS = outsideText(/\/\/[^\r\n]*/);
const NEW_SYNTAX = outsideText(/(?<=[.?]\s*)`[\w./ -]+`|[.[{,]\s*\?/);

/** Throws, with a message for the config's author, where `source` is not an expression. */
export function parseExpression(source: string): Expr {
  if (source.length > MAX_LENGTH)
    throw new Error(`an expression is limited to ${MAX_LENGTH} characters`);
  // The library takes only one comment in a row, and none on the last line.
  const code = respell(source, COMMENTS, (comment) => " ".repeat(comment.length));
  const quoted: string[] = [];
  const marked = respell(code, NEW_SYNTAX, (syntax) => {
    if (syntax.startsWith("`")) return `${QUOTED}${quoted.push(syntax.slice(1, -1)) - 1}`;
    // A conditional binds most loosely, so its last branch is all that followed the "?".
    return syntax.startsWith(".") ? `.${OPTIONAL}.` : `${syntax[0]}${OPTIONAL}?0:`;
  });
  let expr: Expr;
  try {
    expr = parse(marked).expr;
  } catch (error) {
    throw new Error(error instanceof RangeError ? TOO_DEEP : syntaxProblem(code, error));
  }
  if (depthOf(expr) > MAX_DEPTH) throw new Error(TOO_DEEP);
  return unmark(expr, quoted);
}

function respell(source: string, pattern: RegExp, replace: (found: string) => string): string {
  return source.replace(pattern, (all, found?: string) => (found ? replace(found) : all));
}

/** Markers move the columns, so the position comes from a spelling that keeps them. */
function syntaxProblem(code: string, markedError: unknown): string {
  let error = markedError;
  try {
    parse(
      respell(code, NEW_SYNTAX, (syntax) =>
        syntax.startsWith("`") ? "_".repeat(syntax.length) : syntax.replace("?", " "),
      ),
    );
  } catch (plainError) {
    error = plainError;
  }
  return messageOf(error)
    .replace(/^<input>:(\d+:\d+): /, "at $1 of the expression: ")
    .replace("\u00a0", "a no-break space");
}

function depthOf(expr: Expr): number {
  return 1 + Math.max(0, ...childrenOf(expr).map(depthOf));
}

function unmark(root: Expr, quoted: readonly string[]): Expr {
  function visit(expr: Expr): Expr {
    const { exprKind: kind } = expr;
    if (nameOf(expr) === OPTIONAL) throw new Error(MISPLACED);
    if (kind.case === "constExpr") checkRange(kind.value.constantKind);
    if (kind.case !== "selectExpr") return mapChildren(rewritten(expr), visit);

    const { operand, field: spelled, testOnly } = kind.value;
    const isQuoted = spelled.startsWith(QUOTED);
    const field = (isQuoted && quoted[Number(spelled.slice(QUOTED.length))]) || spelled;
    const inner = operand?.exprKind.case === "selectExpr" ? operand.exprKind.value : undefined;
    const owner = inner?.field === OPTIONAL ? inner.operand : undefined;
    if (spelled === OPTIONAL || !operand) throw new Error(MISPLACED);
    if (owner && !testOnly) return call("_[?_]", [visit(owner), literal(field)]);
    return exprOf({ ...kind, value: { ...kind.value, operand: visit(owner ?? operand), field } });
  }
  return visit(root);
}

function checkRange(constant: { case?: string; value?: unknown }): void {
  const { case: kind, value } = constant;
  if (typeof value !== "bigint") return;
  const fitted = kind === "int64Value" ? BigInt.asIntN(64, value) : BigInt.asUintN(64, value);
  if (fitted !== value) throw new Error(`${value} does not fit in 64 bits`);
}

/** What followed a "?", where `expr` is marked as optional. */
function afterMarker(expr: Expr | undefined): Expr | undefined {
  const [condition, , rest] = asCall(expr, "_?_:_")?.args ?? [];
  return nameOf(condition) === OPTIONAL ? rest : undefined;
}

function rewritten(expr: Expr): Expr {
  const { exprKind: kind } = expr;
  if (kind.case === "callExpr") return rewrittenCall(kind.value) ?? expr;
  if (kind.case === "structExpr") return rewrittenMap(kind.value) ?? expr;
  if (kind.case !== "listExpr" || !kind.value.elements.some(afterMarker)) return expr;
  const items = kind.value.elements.map((item) => afterMarker(item) ?? call("optional.of", [item]));
  return call("optional.unwrap", [list(items)]);
}

function rewrittenMap(map: Struct): Expr | undefined {
  const keys = map.entries.map(({ keyKind }) =>
    afterMarker(keyKind.case === "mapKey" ? keyKind.value : undefined),
  );
  if (!keys.some(Boolean)) return undefined;
  const entries = map.entries.map((entry, index): Struct["entries"][number] => {
    const key = keys[index];
    return key
      ? { ...entry, keyKind: { case: "mapKey", value: key } }
      : { ...entry, value: entry.value && call("optional.of", [entry.value]) };
  });
  return call("@unwrapMap", [exprOf({ case: "structExpr", value: { ...map, entries } })]);
}

function rewrittenCall({ function: name, target, args }: Call): Expr | undefined {
  const [first, second] = args;
  const key = name === "_[_]" ? afterMarker(second) : undefined;
  if (first && key) return call("_[?_]", [first, key]);

  const qualified = `${nameOf(target)}.${name}`;
  if (overloadsOf(qualified).length > 0) return call(qualified, args);

  const item = args.length === 2 ? nameOf(first) : undefined;
  if (!target || !second || !item || (name !== "optMap" && name !== "optFlatMap")) return undefined;
  const none = call("optional.none", []);
  // `or` refuses a body that gives no optional.
  const step = name === "optMap" ? call("optional.of", [second]) : call("or", [none], second);
  return loop(item, call("optional.unwrap", [list([target])]), none, step, variable(ACCUMULATOR));
}
