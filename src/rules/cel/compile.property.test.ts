import * as fc from "fast-check";
import { expect, it } from "vitest";
import { COMPARISONS, expressions, SCOPES } from "../../../test/support/cel-expressions.ts";
import { bindingsOf } from "./bindings.ts";
import { compileExpression } from "./compile.ts";
import { parseExpression } from "./parse.ts";
import { programOf } from "./program.ts";
import { VARIABLES } from "./variables.ts";

const SETTINGS = { seed: 16, numRuns: 1500 };

it("refuses for its types only a condition that holds on no node", async () => {
  let refused = 0;
  await fc.assert(
    fc.property(expressions(), (source) => {
      const problems = compileExpression(source, "when");
      // A field that does not exist is refused even where the expression could do without it.
      if (!Array.isArray(problems) || problems.some((each) => /no field|follows a list/.test(each)))
        return;
      refused++;
      const program = programOf(parseExpression(source));
      for (const scope of SCOPES) {
        const result = program(bindingsOf(scope, Object.keys(VARIABLES)));
        expect(result).not.toEqual({ kind: "value", value: true });
      }
    }),
    SETTINGS,
  );
  expect(refused).toBeGreaterThan(500);
});

it("gives a node the same outcome whichever nodes came before it", async () => {
  let compiled = 0;
  await fc.assert(
    fc.property(expressions(COMPARISONS, 2), (source) => {
      const shared = compileExpression(source, "expr");
      if (Array.isArray(shared)) return;
      compiled++;
      for (const scope of SCOPES)
        expect(shared.evaluate(scope)).toEqual(compileExpression(source, "expr").evaluate(scope));
    }),
    SETTINGS,
  );
  expect(compiled).toBeGreaterThan(300);
});

it("stays right when every node has a value of its own", () => {
  const compiled = compileExpression('node.name + "-" + capacityType', "expr");
  const [scope] = SCOPES;
  for (let index = 0; index < 1000; index++) {
    const name = `node-${index % 700}`;
    const outcome = compiled.evaluate({ ...scope, node: { ...scope.node, name } });
    expect(outcome).toEqual({ kind: "value", value: `${name}-SPOT` });
  }
});
