import { parse } from "@bufbuild/cel";
import * as fc from "fast-check";
import { expect, it } from "vitest";
import { parseExpression } from "./parse.ts";
import { programOf } from "./program.ts";

it.each([
  ['tags["Team"] = "x"', '1:14 of the expression: write "==" to compare'],
  ["has(tags.a) AND true", '1:13 of the expression: write "&&" for "AND"'],
  ['tags["a"] == “x”', "1:14 of the expression: this is a curly quote"],
  ['tags["a"] == "x', "1:14 of the expression: this quote is never closed"],
  ["1 +\u00a02", "1:4 of the expression: this is a no-break space"],
  [
    'true &&\n  size(tags["b"] > 3',
    '2:21 of the expression: expected ")", but the expression ends',
  ],
  ['true ? "x"', 'expected ":"'],
  ["size(?1)", "expected a value, but found ?"],
  ["tags.", "expected the name of a field"],
  ["1 2", "expected an operator, but found 2"],
  ["${tags.a}", 'no use for "$"'],
  ['has(tags["a"])', 'write "Team" in tags'],
  ["tags.exists(k, v, true)", "exists takes one variable"],
  ["9223372036854775808", "does not fit in 64 bits"],
  ['"\\ud800"', "is not a character"],
  [`${"(".repeat(300)}1${")".repeat(300)}`, "nest"],
])("says where and why %j is no expression", (source, message) => {
  expect(() => parseExpression(source)).toThrow(message);
});

it("does not take a long run of alternatives for nesting", () => {
  const expr = parseExpression(`${"false || ".repeat(400)}true`);
  expect(programOf(expr)({})).toEqual({ kind: "value", value: true });
});

it("reads an expression as the library's parser does", async () => {
  const operand = fc.constantFrom(
    ...String.raw`1 2 -3 0x1e 1u .5 2e1 true false !true --2 "a" '' r'\n' "\d\x41\101" """a"b""" b"\xff"
      [1,2,] {1:2}[1] "ab".size() -"ab".size() (1+1) [1,2].exists(x,x>1) [1,2].all(x,x>1)
      [1,2].map(x,x>1,x*2)[0] [1,2].filter(x,x>1)[0] [1,2].exists_one(x,x>0) has({"a":1}.a)
      google.protobuf.Int64Value{value:2}`.split(/\s+/),
  );
  const operator = fc.constantFrom(..."+ - * / % < >= == != && ||".split(" "), " in ", "? 1 :");
  const chain = fc.tuple(operand, fc.array(fc.tuple(operator, operand), { maxLength: 3 }));
  const run = (expr) => {
    const { kind, value } = programOf(expr)({});
    return value instanceof Uint8Array ? [...value] : (value ?? kind);
  };
  await fc.assert(
    fc.property(chain, (parts) => {
      const source = parts.flat(2).join("");
      expect(run(parseExpression(source)), source).toEqual(run(parse(source).expr));
    }),
    { seed: 16, numRuns: 1000 },
  );
});
