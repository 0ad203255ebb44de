/** Checks one call of a function or operator: the types of its operands, and its literals. */
import { messageOf } from "../../base/errors.ts";
import { suggestion } from "../../base/suggest.ts";
import { call, literal, literalOf, textOf, type Call, type Expr } from "./ast.ts";
import { overloadsOf } from "./functions/all.ts";
import { compilePattern } from "./functions/patterns.ts";
import { takesTimeZone } from "./functions/time.ts";
import { programOf } from "./program.ts";
import {
  ANY,
  describeCall,
  either,
  listOf,
  mayBe,
  NOTHING,
  nounOf,
  OPTIONAL_NAME,
  optionalOf,
  typeOfDeclared,
  type Type,
} from "./types.ts";

const CAPACITY_TYPES = ["ON_DEMAND", "SPOT", "CAPACITY_BLOCK"];
const CONVERSIONS = new Set(["bool", "double", "duration", "int", "timestamp", "uint"]);
const UNWRAP_HINT = "; take its value with orValue(...)";

const itemOf = (type: Type | undefined): Type => type?.item ?? ANY;

/** The results that depend on the operands' types, which the library's overloads cannot say. */
const GENERIC_RESULTS: Record<string, (first: Type, second: Type) => Type> = {
  "optional.of": optionalOf,
  "optional.ofNonZeroValue": optionalOf,
  "optional.none": () => optionalOf(NOTHING),
  "optional.unwrap": (list) => listOf(itemOf(list.item)),
  unwrapOpt: (list) => listOf(itemOf(list.item)),
  first: (list) => optionalOf(itemOf(list)),
  last: (list) => optionalOf(itemOf(list)),
  value: itemOf,
  or: (first, second) => optionalOf(either(itemOf(first), itemOf(second))),
  orValue: (optional, fallback) => either(itemOf(optional), fallback),
};

/** The type of a call's result, or else why no overload can take such operands. */
export function resultOf(name: string, operands: Type[], isMethod: boolean): Type | string {
  const fitting = overloadsOf(name).filter(({ target, arguments: args }) => {
    const declared = target ? [target, ...args] : args;
    if ((target !== undefined) !== isMethod || declared.length !== operands.length) return false;
    return declared.every(
      (type, at) => type.name === "dyn" || mayBe(operands[at] ?? ANY, type.name),
    );
  });
  const names = operands.map((type) => type.name);
  if (fitting.length === 0)
    return `there is no ${describeCall(name, names, isMethod)}${remedy(name, operands)}`;
  const [first = ANY, second = ANY] = operands;
  const result = either(...fitting.map((overload) => typeOfDeclared(overload.result)));
  if (name === "_+_" && result.name === "list")
    return listOf(either(itemOf(first), itemOf(second)));
  return GENERIC_RESULTS[name]?.(first, second) ?? result;
}

function remedy(name: string, operands: Type[]): string {
  const names = new Set(operands.map((type) => type.name));
  if (name === "orValue" || name === "or" || name === "hasValue")
    return names.has(OPTIONAL_NAME) ? "" : '; an optional comes from a "?", as in tags[?"Team"]';
  if (names.has(OPTIONAL_NAME)) return UNWRAP_HINT;
  if (!name.startsWith("_") || names.size < 2) return "";
  if (names.has("string")) return "; convert one side, as with string(...) or int(...)";
  return names.has("double") ? "; convert one side, as with double(...)" : "";
}

/** Why values of these types are never equal. CEL itself would say false, on every node. */
export function mismatchOf(left: Type, right: Type): string | undefined {
  const isOpen = [left, right].some((type) => mayBe(type, "null_type"));
  if (isOpen || nounOf(left) === nounOf(right)) return undefined;
  const hint = [left.name, right.name].includes(OPTIONAL_NAME) ? UNWRAP_HINT : "";
  return `${nounOf(left)} is never equal to ${nounOf(right)}${hint}`;
}

export function capacityTypeProblem(expr: Expr | undefined): string | undefined {
  const text = textOf(expr);
  if (text === undefined || CAPACITY_TYPES.includes(text)) return undefined;
  return `capacityType is one of ${CAPACITY_TYPES.join(", ")}${suggestion(text, CAPACITY_TYPES)}`;
}

/** A pattern that came from a tag would let the tag's writer choose what a rule costs. */
export function patternProblem({ function: name, args }: Call): string | undefined {
  if (name !== "matches") return undefined;
  const pattern = textOf(args.at(-1));
  if (pattern === undefined) return "the pattern of matches must be written out, in quotes";
  try {
    compilePattern(pattern);
    return undefined;
  } catch (error) {
    return messageOf(error);
  }
}

/** Tries a literal that is converted or names a time zone, as in `duration("1d")`. */
export function literalProblem({ function: name, args }: Call): string | undefined {
  const isTried = CONVERSIONS.has(name) || takesTimeZone(name);
  if (!isTried || literalOf(args[0]) === undefined) return undefined;
  const target = takesTimeZone(name) ? call("timestamp", [literal(0n)]) : undefined;
  const result = programOf(call(name, args, target))({});
  return result.kind === "value" ? undefined : result.message;
}
