/** Checks an expression's names at load, and finds what it reads. The CEL library has no checker. */
import type { CelEnv, parse } from "@bufbuild/cel";
import { messageOf } from "../../base/errors.ts";
import { own } from "../../base/maps.ts";
import { suggestion } from "../../base/suggest.ts";
import { VARIABLE_SHAPES } from "../../facts/sources/index.ts";
import { mergeReads, type Reads } from "../../model/policy.ts";
import { elementType, NODE_INFO_SHAPE, stepInto, type FieldType } from "../../model/shapes.ts";
import { compilePattern } from "./functions.ts";

export type Expr = ReturnType<typeof parse>["expr"];
type Call = Extract<Expr["exprKind"], { case: "callExpr" }>["value"];

/** What a subexpression refers to, as far as that can be told without running it. */
interface Referent {
  /** A field table type, `node`, `map` (of strings) or `dyn` (not known). */
  type: FieldType;
  /** Set while the referent is a whole source, none of whose keys has been picked yet. */
  source?: string;
}

const DYNAMIC: Referent = { type: "dyn" };
const VARIABLES: Readonly<Record<string, Referent>> = {
  ...Object.fromEntries(
    Object.entries(VARIABLE_SHAPES).map(([source, type]) => [source, { type, source }]),
  ),
  tags: { type: "map", source: "tags" },
  node: { type: "node" },
  capacityType: { type: "string" },
  cluster: { type: "string", source: "cluster" },
};
const NODE_FIELDS: Readonly<Record<string, Referent>> = {
  name: { type: "string" },
  labels: { type: "map", source: "labels" },
  annotations: { type: "map", source: "annotations" },
  info: { type: NODE_INFO_SHAPE, source: "nodeInfo" },
};
const TYPE_NAMES = "bool bytes double google int list map null_type string type uint".split(" ");
const BUILT_INTO_PLANNER = /^(_\[_\]|_\?_:_|_&&_|_\|\|_|@not_strictly_false)$/;
const CONSTANT_TYPES: Readonly<Record<string, FieldType>> = {
  stringValue: "string",
  boolValue: "boolean",
  int64Value: "int",
  doubleValue: "double",
};

const COMPARABLE: Readonly<Record<string, string>> = {
  string: "text",
  enum: "text",
  int: "a number",
  double: "a number",
  boolean: "a boolean",
  time: "a timestamp",
};
const CAPACITY_TYPES = ["ON_DEMAND", "SPOT", "CAPACITY_BLOCK"];

export interface Checked {
  reads: Reads;
  /** The result's type, or `dyn`. */
  type: FieldType;
  problems: string[];
}

export function check(root: Expr, env: CelEnv): Checked {
  const reads: Reads[] = [];
  const problems: string[] = [];
  const fail = (problem: string): Referent => (problems.push(problem), DYNAMIC);
  type Locals = Readonly<Record<string, Referent>>;

  /** Visits an expression whose whole value is used. */
  function use(expr: Expr | undefined, locals: Locals): Referent {
    const { type, source } = visit(expr, locals);
    if (source) reads.push({ [source]: "all" });
    if (type === "node") reads.push({ labels: "all", annotations: "all", nodeInfo: "all" });
    return { type };
  }

  function pick({ type, source }: Referent, key: string): Referent {
    if (source) reads.push({ [source]: new Set([key]) });
    if (type === "dyn") return DYNAMIC;
    if (type === "map") return { type: "string" };
    if (type === "node") {
      return (
        own(NODE_FIELDS, key) ??
        fail(`node has no field "${key}"${suggestion(key, Object.keys(NODE_FIELDS))}`)
      );
    }
    if (source === "instance" && key === "spot")
      return fail("in CEL, the spot request is spot, not instance.spot");
    try {
      return { type: stepInto(type, key) };
    } catch (error) {
      return fail(messageOf(error));
    }
  }

  function variable(name: string, locals: Locals): Referent {
    const local = own(locals, name);
    if (local) return local;
    if (name === "capacityType") reads.push({ instance: new Set() });
    if (TYPE_NAMES.includes(name)) return DYNAMIC;
    const hint = suggestion(name, Object.keys(VARIABLES)) || "; text needs quotes";
    return own(VARIABLES, name) ?? fail(`unknown variable "${name}"${hint}`);
  }

  function call({ function: name, target, args }: Call, locals: Locals): Referent {
    const [first, second] = args;
    if (name === "_[_]") {
      const key = constantText(second);
      if (key !== undefined) return pick(visit(first, locals), key);
      const { type } = use(first, locals);
      use(second, locals);
      return { type: type === "map" ? "string" : (elementType(type) ?? "dyn") };
    }
    const member = name === "@in" ? constantText(first) : undefined;
    if (member !== undefined) {
      const container = visit(second, locals);
      if (container.source) pick(container, member);
      return { type: "boolean" };
    }
    const namespace = target?.exprKind.case === "identExpr" ? target.exprKind.value.name : "";
    const isQualified = env.funcs.find(`${namespace}.${name}`) !== undefined;
    if (!isQualified && !BUILT_INTO_PLANNER.test(name) && !env.funcs.find(name)) {
      fail(
        `unknown function "${name}"${suggestion(
          name,
          [...env.funcs].map((known) => known.name),
        )}`,
      );
    }
    if (name === "matches") problems.push(...patternProblems(constantText(args.at(-1))));
    const operands = (isQualified ? args : [target, ...args]).map((each) => use(each, locals));
    if (name !== "_==_" && name !== "_!=_") return DYNAMIC;
    problems.push(...comparisonProblems(args, operands.slice(1)));
    return { type: "boolean" };
  }

  function visit(expr: Expr | undefined, locals: Locals): Referent {
    const kind = expr?.exprKind;
    switch (kind?.case) {
      case "constExpr":
        return { type: CONSTANT_TYPES[kind.value.constantKind.case ?? ""] ?? "dyn" };
      case "identExpr":
        return variable(kind.value.name, locals);
      case "selectExpr": {
        const field = pick(visit(kind.value.operand, locals), kind.value.field);
        return kind.value.testOnly ? { type: "boolean" } : field;
      }
      case "callExpr":
        return call(kind.value, locals);
      case "comprehensionExpr": {
        const { iterRange, iterVar, accuVar, accuInit, loopCondition, loopStep, result } =
          kind.value;
        const { type } = use(iterRange, locals);
        const item = { type: type === "map" ? "string" : (elementType(type) ?? "dyn") };
        const inner = { ...locals, [iterVar]: item, [accuVar]: DYNAMIC };
        for (const part of [accuInit, loopCondition, loopStep, result]) use(part, inner);
        return DYNAMIC;
      }
      default:
        for (const child of expr ? childrenOf(expr) : []) use(child, locals);
        return kind?.case === "listExpr" ? { type: "dyn[]" } : DYNAMIC;
    }
  }

  const { type } = use(root, {});
  return { reads: mergeReads(reads), type, problems };
}

export function childrenOf({ exprKind: kind }: Expr): Expr[] {
  const present = (...parts: (Expr | undefined)[]): Expr[] =>
    parts.filter((part) => part !== undefined);
  switch (kind.case) {
    case "selectExpr":
      return present(kind.value.operand);
    case "callExpr":
      return present(kind.value.target, ...kind.value.args);
    case "listExpr":
      return kind.value.elements;
    case "structExpr":
      return kind.value.entries.flatMap(({ keyKind, value }) =>
        present(keyKind.case === "mapKey" ? keyKind.value : undefined, value),
      );
    case "comprehensionExpr": {
      const { iterRange, accuInit, loopCondition, loopStep, result } = kind.value;
      return present(iterRange, accuInit, loopCondition, loopStep, result);
    }
    default:
      return [];
  }
}

/** A pattern that came from a tag would let the tag's writer choose what a rule costs. */
function patternProblems(pattern: string | undefined): string[] {
  if (pattern === undefined) return ["the pattern of matches must be written out, in quotes"];
  try {
    compilePattern(pattern);
    return [];
  } catch (error) {
    return [messageOf(error)];
  }
}

/** CEL would find these unequal on every node, and say nothing. */
function comparisonProblems(sides: readonly Expr[], referents: readonly Referent[]): string[] {
  const [left, right] = referents.map(({ type }) => own(COMPARABLE, type));
  if (left && right && left !== right) return [`${left} is never equal to ${right}`];
  const isCapacityType = sides.some(
    ({ exprKind }) => exprKind.case === "identExpr" && exprKind.value.name === "capacityType",
  );
  const text = sides.map(constantText).find((side) => side !== undefined);
  return isCapacityType && text !== undefined && !CAPACITY_TYPES.includes(text)
    ? [`capacityType is one of ${CAPACITY_TYPES.join(", ")}${suggestion(text, CAPACITY_TYPES)}`]
    : [];
}

function constantText(expr: Expr | undefined): string | undefined {
  const constant =
    expr?.exprKind.case === "constExpr" ? expr.exprKind.value.constantKind : undefined;
  return constant?.case === "stringValue" ? constant.value : undefined;
}
