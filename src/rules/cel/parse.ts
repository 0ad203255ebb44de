/**
 * Parses an expression into the library's syntax tree. The library's own parser lacks optional
 * syntax, blames the wrong place for most mistakes, and takes longer to load than all the rest.
 */
import {
  call,
  childrenOf,
  constant,
  list,
  literal,
  nameOf,
  select,
  struct,
  variable,
  type Expr,
} from "./ast.ts";
import { overloadsOf } from "./functions/all.ts";
import { expandMacro, isMacro } from "./macros.ts";
import { decodeText, SyntaxProblem, tokenize, type Token } from "./tokens.ts";

const MAX_LENGTH = 4096;
const MAX_DEPTH = 100;
/** Parentheses nest without deepening the tree. cel-go has the same limit. */
const MAX_RECURSION = 250;
const TOO_DEEP = `an expression may nest only ${MAX_DEPTH} deep`;

/** From the loosest to the tightest. */
const BINARY_OPERATORS = [
  ["||"],
  ["&&"],
  ["==", "!=", "<", "<=", ">", ">=", "in"],
  ["+", "-"],
  ["*", "/", "%"],
];
const KEYWORDS = new Map([
  ["true", literal(true)],
  ["false", literal(false)],
  ["null", constant({ case: "nullValue", value: 0 })],
]);
const WORDS_FOR_OPERATORS = new Map([
  ["and", "&&"],
  ["or", "||"],
]);

/** Throws, with a message for the config's author, where `source` is not an expression. */
export function parseExpression(source: string): Expr {
  if (source.length > MAX_LENGTH)
    throw new Error(`an expression is limited to ${MAX_LENGTH} characters`);
  try {
    const expr = new Parser(tokenize(source)).whole();
    if (depthOf(expr) > MAX_DEPTH) throw new Error(TOO_DEEP);
    return expr;
  } catch (error) {
    if (!(error instanceof SyntaxProblem)) throw error;
    const lines = source.slice(0, error.offset).split("\n");
    const column = (lines.at(-1) ?? "").length + 1;
    throw new Error(`at ${lines.length}:${column} of the expression: ${error.message}`);
  }
}

function depthOf(expr: Expr): number {
  return 1 + Math.max(0, ...childrenOf(expr).map(depthOf));
}

class Parser {
  #position = 0;
  #depth = 0;
  private readonly tokens: readonly Token[];

  constructor(tokens: readonly Token[]) {
    this.tokens = tokens;
  }

  whole(): Expr {
    const expr = this.#expression();
    return this.#peek().kind === "end" ? expr : this.#expected("an operator");
  }

  #expression(): Expr {
    if (++this.#depth > MAX_RECURSION) throw new Error(TOO_DEEP);
    let expr = this.#binary(0);
    if (this.#take("?")) {
      const ifTrue = this.#closedBy(":", this.#binary(0));
      expr = call("_?_:_", [expr, ifTrue, this.#expression()]);
    }
    this.#depth--;
    return expr;
  }

  #binary(level: number): Expr {
    const operators = BINARY_OPERATORS[level];
    if (!operators) return this.#unary();
    let left = this.#binary(level + 1);
    for (let operator; (operator = this.#take(...operators));) {
      const operands = [left, this.#binary(level + 1)];
      // A long run of alternatives is one call, so that it does not count as nesting.
      if (operator === "||" || operator === "&&")
        while (this.#take(operator)) operands.push(this.#binary(level + 1));
      left = call(operator === "in" ? "@in" : `_${operator}_`, operands);
    }
    return left;
  }

  #unary(): Expr {
    const operator = this.#isNegativeNumber() ? undefined : this.#take("!", "-");
    let isOdd = operator !== undefined;
    while (operator && !this.#isNegativeNumber() && this.#take(operator)) isOdd = !isOdd;
    const operand = this.#members(this.#primary());
    return isOdd ? call(`${operator}_`, [operand]) : operand;
  }

  /** The sign is part of the literal, because the least int has no positive twin. */
  #isNegativeNumber(): boolean {
    const [sign, number] = [this.#peek(), this.#peek(1)];
    return sign.text === "-" && number.kind === "number" && !/u$/i.test(number.text);
  }

  #members(primary: Expr): Expr {
    let expr = primary;
    for (let opener; (opener = this.#take(".", "["));) {
      const isOptional = this.#take("?");
      if (opener === "[") {
        expr = call(isOptional ? "_[?_]" : "_[_]", [expr, this.#closedBy("]", this.#expression())]);
        continue;
      }
      const token = this.#peek();
      const field = this.#field();
      if (isOptional) expr = call("_[?_]", [expr, literal(field)]);
      else expr = this.#take("(") ? this.#method(token, expr) : select(expr, field);
    }
    return expr;
  }

  #method({ text: name, offset }: Token, target: Expr): Expr {
    const args = this.#items(")", () => this.#expression());
    const qualified = `${nameOf(target)}.${name}`;
    if (overloadsOf(qualified).length > 0) return call(qualified, args);
    if (!isMacro(name)) return call(name, args, target);
    const usage = `${name} takes one variable and an expression, as in ${name}(x, ...)`;
    return expandMacro(name, target, args) ?? fail(offset, usage);
  }

  #primary(): Expr {
    if (this.#take("(")) return this.#closedBy(")", this.#expression());
    if (this.#take("[")) return this.#list();
    if (this.#take("{")) return this.#map();
    const sign = this.#isNegativeNumber() ? this.#next().text : "";
    if (this.#peek().kind === "number") return numberOf(sign, this.#next());
    if (this.#peek().kind === "text") {
      const value = decodeText(this.#next());
      return typeof value === "string" ? literal(value) : constant({ case: "bytesValue", value });
    }
    this.#take(".");
    if (this.#peek().kind !== "name" || this.#peek().text === "in")
      return this.#expected("a value");
    const messageName = this.#messageName();
    if (messageName) return this.#message(messageName);
    const token = this.#next();
    const named = KEYWORDS.get(token.text) ?? variable(token.text);
    return this.#take("(") ? this.#function(token) : named;
  }

  #function({ text: name, offset }: Token): Expr {
    const args = this.#items(")", () => this.#expression());
    if (name !== "has") return call(name, args);
    const kind = args.length === 1 ? args[0]?.exprKind : undefined;
    if (kind?.case === "selectExpr")
      return select(kind.value.operand as Expr, kind.value.field, true);
    return fail(
      offset,
      'has takes a field, as in has(tags.Team); for any key, write "Team" in tags',
    );
  }

  #list(): Expr {
    const items = this.#items("]", () => ({
      isOptional: this.#take("?"),
      value: this.#expression(),
    }));
    const values = optionalValues(items);
    return values ? call("optional.unwrap", [list(values)]) : list(items.map(({ value }) => value));
  }

  #map(): Expr {
    const entries = this.#items("}", () => ({
      isOptional: this.#take("?"),
      key: this.#closedBy(":", this.#expression()),
      value: this.#expression(),
    }));
    const values = optionalValues(entries);
    const map = struct(
      "",
      entries.map(({ key, value }, at) => [key, values?.[at] ?? value]),
    );
    return values ? call("@unwrapMap", [map]) : map;
  }

  /** Takes a name such as `google.protobuf.Duration` and the brace after it, if those come next. */
  #messageName(): string | undefined {
    let length = 1;
    while (this.#peek(length).text === "." && this.#peek(length + 1).kind === "name") length += 2;
    if (this.#peek(length).text !== "{") return undefined;
    const parts = this.tokens.slice(this.#position, this.#position + length);
    this.#position += length + 1;
    return parts.map(({ text }) => text).join("");
  }

  #message(name: string): Expr {
    const field = (): [string, Expr] => [this.#closedBy(":", this.#field()), this.#expression()];
    return struct(name, this.#items("}", field));
  }

  #field(): string {
    const { kind } = this.#peek();
    if (kind === "quoted name") return this.#next().text.slice(1, -1);
    return kind === "name" ? this.#next().text : this.#expected("the name of a field");
  }

  #items<Item>(closer: string, item: () => Item): Item[] {
    const items: Item[] = [];
    while (!this.#take(closer)) {
      items.push(item());
      if (!this.#take(",")) return this.#closedBy(closer, items);
    }
    return items;
  }

  #closedBy<Value>(symbol: string, value: Value): Value {
    return this.#take(symbol) ? value : this.#expected(`"${symbol}"`);
  }

  #peek(ahead = 0): Token {
    return this.tokens[Math.min(this.#position + ahead, this.tokens.length - 1)] as Token;
  }

  #next(): Token {
    return this.tokens[this.#position++] as Token;
  }

  #take(...symbols: string[]): string | undefined {
    return symbols.includes(this.#peek().text) ? this.#next().text : undefined;
  }

  #expected(what: string): never {
    const { kind, text, offset } = this.#peek();
    const operator = WORDS_FOR_OPERATORS.get(text.toLowerCase());
    const found = kind === "end" ? "the expression ends" : `found ${text}`;
    return fail(
      offset,
      operator ? `write "${operator}" for "${text}"` : `expected ${what}, but ${found}`,
    );
  }
}

function fail(offset: number, message: string): never {
  throw new SyntaxProblem(offset, message);
}

/** Where any item is marked with "?", all of them as optionals, of which the empty ones are dropped. */
function optionalValues(items: { isOptional?: string; value: Expr }[]): Expr[] | undefined {
  if (!items.some(({ isOptional }) => isOptional)) return undefined;
  return items.map(({ isOptional, value }) => (isOptional ? value : call("optional.of", [value])));
}

function numberOf(sign: string, { text, offset }: Token): Expr {
  if (!text.startsWith("0x") && /[.e]/i.test(text))
    return constant({ case: "doubleValue", value: Number(sign + text) });
  const isUnsigned = /u$/i.test(text);
  const value = BigInt(text.replace(/u$/i, "")) * (sign ? -1n : 1n);
  const fitted = isUnsigned ? BigInt.asUintN(64, value) : BigInt.asIntN(64, value);
  if (fitted !== value) fail(offset, `${value} does not fit in 64 bits`);
  return constant({ case: isUnsigned ? "uint64Value" : "int64Value", value });
}
