/** Decides the tests of `[`, `[[` and `case` where their operands are known. */
import type { TestExpression, Word } from "unbash";
import { isKnown } from "../source.ts";
import { expandText, type Expander } from "./expand.ts";
import type { Status } from "./process.ts";

const COMPARISONS: Readonly<Record<string, (a: number, b: number) => boolean>> = {
  "-eq": (a, b) => a === b,
  "-ne": (a, b) => a !== b,
  "-lt": (a, b) => a < b,
  "-le": (a, b) => a <= b,
  "-gt": (a, b) => a > b,
  "-ge": (a, b) => a >= b,
};

export function not(status: Status): Status {
  return status === undefined ? undefined : !status;
}

/** The arguments of `test`, or of `[` without the closing bracket. */
export function testArguments(args: readonly string[]): Status {
  const [first = "", second = "", third = ""] = args;
  if (first === "!" && args.length > 1) return not(testArguments(args.slice(1)));
  if (args.length <= 1) return testUnary("-n", first);
  if (args.length === 2) return testUnary(first, second);
  return args.length === 3 ? testBinary(first, second, third) : undefined;
}

export function testExpression(node: TestExpression, expander: Expander): Status {
  switch (node.type) {
    case "TestUnary":
      return testUnary(node.operator, expandText(node.operand, expander));
    case "TestBinary": {
      const left = expandText(node.left, expander);
      if (!/^[=!]?=$/.test(node.operator)) {
        return testBinary(left, node.operator, expandText(node.right, expander));
      }
      const matched = matches(left, node.right, expander);
      return node.operator === "!=" ? not(matched) : matched;
    }
    case "TestNot": {
      const status = testExpression(node.operand, expander);
      return node.negations.length % 2 ? not(status) : status;
    }
    case "TestGroup":
      return testExpression(node.expression, expander);
    case "TestLogical": {
      const decisive = node.operator === "||";
      let result: Status = !decisive;
      for (const operand of node.operands) {
        const status = testExpression(operand, expander);
        if (status === decisive) return decisive;
        if (status === undefined) result = undefined;
      }
      return result;
    }
  }
}

/** Whether `text` matches a pattern. Only plain text and a lone `*` are decided. */
export function matches(text: string, pattern: Word, expander: Expander): Status {
  if (pattern.text === "*") return true;
  const expanded = expandText(pattern, expander);
  return isKnown(text + expanded) && !/[*?[(]/.test(expanded) ? text === expanded : undefined;
}

function testUnary(operator: string, operand: string): Status {
  if (operator !== "-n" && operator !== "-z") return undefined;
  const hasText = isKnown(operand) ? operand !== "" : /[^\s,\uE000]/.test(operand) || undefined;
  return operator === "-n" ? hasText : not(hasText);
}

function testBinary(left: string, operator: string, right: string): Status {
  if (!isKnown(left + right)) return undefined;
  if (/^[=!]?=$/.test(operator)) return (left === right) !== (operator === "!=");
  const areNumbers = [left, right].every((text) => /^(0|-?[1-9]\d{0,14})$/.test(text));
  return areNumbers ? COMPARISONS[operator]?.(Number(left), Number(right)) : undefined;
}
