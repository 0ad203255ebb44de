/** The methods that take a variable and a body, each as a loop. */
import { ACCUMULATOR, call, list, literal, loop, nameOf, variable, type Expr } from "./ast.ts";

interface Macro {
  range: Expr;
  item: string;
  body: Expr;
  /** Only `map` takes this, before its body. */
  filter: Expr | undefined;
}

const TOTAL = variable(ACCUMULATOR);

const add = (more: Expr): Expr => call("_+_", [TOTAL, more]);
const onlyIf = (test: Expr | undefined, step: Expr): Expr =>
  test ? call("_?_:_", [test, step, TOTAL]) : step;
/** An error in one item does not end the loop, since a later item may still decide it. */
const unlessFalse = (test: Expr): Expr => call("@not_strictly_false", [test]);

function existsOne({ range, item, body }: Macro): Expr {
  const result = call("_==_", [TOTAL, literal(1n)]);
  return loop({ item, range, start: literal(0n), step: onlyIf(body, add(literal(1n))), result });
}

/** A loop over an optional's content, which is one item or none. */
function overOptional({ range, item }: Macro, step: Expr): Expr {
  const content = call("optional.unwrap", [list([range])]);
  return loop({ item, range: content, start: call("optional.none", []), step });
}

const MACROS: Readonly<Record<string, (macro: Macro) => Expr>> = {
  all: ({ range, item, body }) => {
    const step = call("_&&_", [TOTAL, body]);
    return loop({ item, range, start: literal(true), step, goesOn: unlessFalse(TOTAL) });
  },
  exists: ({ range, item, body }) => {
    const [step, goesOn] = [call("_||_", [TOTAL, body]), unlessFalse(call("!_", [TOTAL]))];
    return loop({ item, range, start: literal(false), step, goesOn });
  },
  exists_one: existsOne,
  existsOne,
  map: ({ range, item, body, filter }) =>
    loop({ item, range, start: list([]), step: onlyIf(filter, add(list([body]))) }),
  filter: ({ range, item, body }) =>
    loop({ item, range, start: list([]), step: onlyIf(body, add(list([variable(item)]))) }),
  optMap: (macro) => overOptional(macro, call("optional.of", [macro.body])),
  // `or` refuses a body that gives no optional.
  optFlatMap: (macro) => overOptional(macro, call("or", [call("optional.none", [])], macro.body)),
};

export function isMacro(name: string): boolean {
  return Object.hasOwn(MACROS, name);
}

/** Gives nothing where the arguments do not fit the macro. */
export function expandMacro(name: string, range: Expr, [first, ...rest]: Expr[]): Expr | undefined {
  const [item, body] = [nameOf(first), rest.pop()];
  const filter = name === "map" ? rest.pop() : undefined;
  return item && body && rest.length === 0
    ? MACROS[name]?.({ range, item, body, filter })
    : undefined;
}
