/**
 * Checks an expression's names and types at load, and finds what it reads. The library exports no
 * checker, and cel-go's would refuse expressions that work, such as `a ? 1 : "none"`.
 */
import { own } from "../../base/maps.ts";
import { suggestion } from "../../base/suggest.ts";
import {
  asCall,
  childrenOf,
  literalOf,
  nameOf,
  textOf,
  type Call,
  type Expr,
  type Loop,
  type Struct,
} from "./ast.ts";
import {
  capacityTypeProblem,
  literalProblem,
  mismatchOf,
  patternProblem,
  resultOf,
} from "./calls.ts";
import { functionNames, overloadsOf } from "./functions/all.ts";
import { isTypeName } from "./lower.ts";
import { memberOf } from "./members.ts";
import {
  ANY,
  BOOLEAN,
  either,
  listOf,
  mayBe,
  nounOf,
  OPTIONAL_NAME,
  optionalOf,
  TEXT,
  typeOfField,
  type Type,
} from "./types.ts";
import { VARIABLES, type Path } from "./variables.ts";

/** A part of the scope that the expression's result depends on. */
export interface Input {
  path: Path;
  isPresenceTest: boolean;
}

export interface Checked {
  type: Type;
  inputs: Input[];
  problems: string[];
  warnings: string[];
}

/**
 * How much depends on a subexpression. One that must `hold` has to be true for the rule to apply,
 * and one that must `succeed` has to give some value. On the rest the need is `none`: `||`, `&&`, a
 * conditional or a loop can do without them, so the whole may work although they never do.
 */
export type Need = "hold" | "succeed" | "none";

interface Context {
  locals: Readonly<Record<string, Referent>>;
  need: Need;
}

/** What a subexpression refers to, as far as that can be told without running it. */
interface Referent {
  type: Type;
  /** Set while the referent is reached from a variable by literal keys alone. */
  path?: Path;
  /** It is a literal or a field, not the result of a call. A slip in one is refused anywhere. */
  isPlain?: boolean;
}

const UNKNOWN: Referent = { type: ANY };
const TYPE_NAMES = `bool bytes double int list map null_type ${OPTIONAL_NAME} string type uint`;
const LITERAL_TYPES: Readonly<Record<string, string>> = {
  int64Value: "int",
  uint64Value: "uint",
  nullValue: "null_type",
};

export function check(root: Expr, need: Need): Checked {
  const checker = new Checker();
  const { type } = checker.use(root, { locals: {}, need });
  const { inputs, problems, warnings } = checker;
  return { type, inputs: [...inputs.values()], problems: [...problems], warnings: [...warnings] };
}

function within(context: Context, need: Need): Context {
  return context.need === "none" ? context : { ...context, need };
}

class Checker {
  readonly inputs = new Map<string, Input>();
  readonly problems = new Set<string>();
  readonly warnings = new Set<string>();

  /** Visits an expression whose value is used, not merely stepped into. */
  use(expr: Expr | undefined, context: Context): Referent {
    const { path, ...referent } = this.#visit(expr, context);
    this.#read(path, false);
    return referent;
  }

  #read(path: Path | undefined, isPresenceTest: boolean): void {
    if (path) this.inputs.set(JSON.stringify([path, isPresenceTest]), { path, isPresenceTest });
  }

  #refuse(problem: string | undefined): Referent {
    if (problem) this.problems.add(problem);
    return UNKNOWN;
  }

  /** Refuses a part that can never work. One that is not needed gets a warning, unless it `isSlip`. */
  #report(problem: string | undefined, { need }: Context, isSlip = false): Referent {
    if (need !== "none" || isSlip) return this.#refuse(problem);
    if (problem) this.warnings.add(problem);
    return UNKNOWN;
  }

  #visit(expr: Expr | undefined, context: Context): Referent {
    if (expr && isTypeName(expr)) return { type: { name: "type" } };
    const kind = expr?.exprKind;
    const inner = within(context, "succeed");
    switch (kind?.case) {
      case "constExpr": {
        const { case: literal = "" } = kind.value.constantKind;
        return {
          type: { name: LITERAL_TYPES[literal] ?? literal.replace("Value", "") },
          isPlain: true,
        };
      }
      case "identExpr":
        return this.#variable(kind.value.name, context);
      case "selectExpr": {
        const { operand, field, testOnly } = kind.value;
        const member = this.#member(this.#visit(operand, inner), field, TEXT, inner);
        if (!testOnly) return member;
        this.#read(member.path, true);
        return { type: BOOLEAN, isPlain: true };
      }
      case "callExpr":
        return this.#call(kind.value, context);
      case "comprehensionExpr":
        return this.#loop(kind.value, context);
      case "listExpr":
        return { type: listOf(this.#anyOf(kind.value.elements, inner)) };
      case "structExpr":
        return this.#struct(kind.value, childrenOf(expr as Expr), inner);
      default:
        return UNKNOWN;
    }
  }

  #anyOf(exprs: (Expr | undefined)[], context: Context): Type {
    return either(...exprs.map((expr) => this.use(expr, context).type));
  }

  #struct({ messageName }: Struct, children: Expr[], context: Context): Referent {
    const key = this.#anyOf(
      children.filter((_, at) => at % 2 === 0),
      context,
    );
    const item = this.#anyOf(
      children.filter((_, at) => at % 2 === 1),
      context,
    );
    return messageName ? UNKNOWN : { type: { name: "map", key, item } };
  }

  #variable(name: string, { locals }: Context): Referent {
    const [local, variable] = [own(locals, name), own(VARIABLES, name)];
    if (local) return local;
    if (variable) return { type: typeOfField(variable.type), path: [name], isPlain: true };
    if (TYPE_NAMES.split(" ").includes(name)) return { type: { name: "type" } };
    const hint = suggestion(name, Object.keys(VARIABLES)) || "; text needs quotes";
    return this.#refuse(`unknown variable "${name}"${hint}`);
  }

  /** `key` is given where it is a literal. */
  #member(
    { type: owner, path, isPlain }: Referent,
    key: string | number | undefined,
    keyType: Type,
    context: Context,
  ): Referent {
    const type = memberOf(owner, key, keyType);
    if (typeof type !== "string" && key !== undefined)
      return { type, path: path && [...path, key], isPlain };
    this.#read(path, false);
    return typeof type === "string"
      ? this.#report(type, context, isPlain && typeof key === "string")
      : { type, isPlain };
  }

  #index(owner: Referent, keyExpr: Expr | undefined, context: Context): Referent {
    const literal = literalOf(keyExpr);
    const key = typeof literal === "bigint" && isList(owner.type) ? Number(literal) : undefined;
    return this.#member(owner, key ?? textOf(keyExpr), this.use(keyExpr, context).type, context);
  }

  #call(call: Call, context: Context): Referent {
    const [first, second] = call.args;
    const inner = within(context, "succeed");
    const dispensable = within(context, "none");
    switch (call.function) {
      case "_[_]":
        return this.#index(this.#visit(first, inner), second, inner);
      case "_[?_]": {
        const owner = this.#visit(first, inner);
        const type = isOptional(owner) ? owner.type : optionalOf(owner.type);
        return this.#index({ ...owner, type }, second, inner);
      }
      case "_?_:_":
        this.#condition(first, inner);
        return { type: this.#anyOf(call.args.slice(1), dispensable) };
      case "_&&_":
      case "_||_": {
        const mustHold = context.need === "hold" && call.function === "_&&_";
        for (const operand of call.args) this.#condition(operand, mustHold ? context : dispensable);
        return { type: BOOLEAN };
      }
      case "_==_":
      case "_!=_":
        return this.#equality(call, context);
      case "@in":
        return this.#membership(first, second, inner);
      default:
        return this.#function(call, inner);
    }
  }

  #condition(expr: Expr | undefined, context: Context): void {
    const { type } = this.use(expr, context);
    if (!mayBe(type, "bool"))
      this.#report(`a condition must be true or false, not ${nounOf(type)}`, context);
  }

  #equality({ function: operator, args: sides }: Call, context: Context): Referent {
    const inner = within(context, "succeed");
    const [left = UNKNOWN, right = UNKNOWN] = sides.map((side) => this.use(side, inner));
    const mismatch = mismatchOf(left.type, right.type);
    const isSlip = (left.isPlain && right.isPlain) || [left, right].some(isOptional);
    // Sides of different types still give an answer, which is fatal only where they must be equal.
    const mustBeEqual = context.need === "hold" && operator === "_==_";
    this.#report(mismatch, mustBeEqual ? context : within(context, "none"), isSlip);
    if (sides.some((side) => isCapacityType(side, context)))
      for (const side of sides) this.#refuse(capacityTypeProblem(side));
    return { type: BOOLEAN };
  }

  #membership(item: Expr | undefined, among: Expr | undefined, context: Context): Referent {
    const { type: itemType } = this.use(item, context);
    const container = this.#visit(among, context);
    const { type } = container;
    const key = type.name === "map" ? textOf(item) : undefined;
    if (key !== undefined) this.#read(this.#member(container, key, TEXT, context).path, true);
    else this.#read(container.path, false);

    const result = resultOf("@in", [itemType, type], false);
    if (typeof result === "string") this.#report(result, context);
    else if (key === undefined)
      this.#report(
        mismatchOf(itemType, (type.name === "map" ? type.key : type.item) ?? ANY),
        context,
      );

    if (among?.exprKind.case === "listExpr" && isCapacityType(item, context)) {
      const problems = among.exprKind.value.elements.map(capacityTypeProblem);
      const reach = problems.every(Boolean) ? context : within(context, "none");
      for (const problem of problems) this.#report(problem, reach);
    }
    return { type: BOOLEAN };
  }

  #function(call: Call, context: Context): Referent {
    const { function: name, target, args } = call;
    const isKnown = overloadsOf(name).length > 0;
    if (!isKnown)
      return this.#refuse(`unknown function "${name}"${suggestion(name, functionNames())}`);
    const isFallback = name === "or" || name === "orValue";
    const operands = [
      ...(target ? [this.use(target, context).type] : []),
      ...args.map((arg) => this.use(arg, isFallback ? within(context, "none") : context).type),
    ];
    this.#refuse(patternProblem(call));
    const type = resultOf(name, operands, target !== undefined);
    if (typeof type === "string") return this.#report(type, context);
    this.#report(literalProblem(call), context);
    return { type };
  }

  #loop(loop: Loop, context: Context): Referent {
    const { type: range, isPlain } = this.use(loop.iterRange, within(context, "succeed"));
    if (!mayBe(range, "list", "map"))
      this.#report(`a loop takes a list or a map, not ${nounOf(range)}`, context);
    const item = { type: (range.name === "map" ? range.key : range.item) ?? ANY, isPlain };
    const start = this.use(loop.accuInit, context);
    const locals = { ...context.locals, [loop.iterVar]: item, [loop.accuVar]: start };

    // `exists` holds only if its test does, for some item.
    const test = context.need === "hold" ? asCall(loop.loopStep, "_||_")?.args[1] : undefined;
    if (test) this.#condition(test, { locals, need: "hold" });
    const step = test ? start : this.use(loop.loopStep, { locals, need: "none" });
    const total = { type: either(start.type, step.type) };
    return this.use(loop.result, { locals: { [loop.accuVar]: total }, need: "none" });
  }
}

function isOptional({ type }: Referent): boolean {
  return type.name === OPTIONAL_NAME;
}

function isList({ name, item }: Type): boolean {
  return (name === OPTIONAL_NAME ? item?.name : name) === "list";
}

function isCapacityType(expr: Expr | undefined, { locals }: Context): boolean {
  return nameOf(expr) === "capacityType" && !Object.hasOwn(locals, "capacityType");
}
