import * as fc from "fast-check";
import { expect, it } from "vitest";
import { stringify } from "yaml";
import { readYaml } from "./yaml.ts";

it("keeps scalars as they were typed, and leaves out nulls", () => {
  const text = "[1.10, 007, 0x1F, 1e3, yes, 2027-01-01, 'null', !!str ~, ~, null, 12:30]";
  expect(readYaml(text).data).toEqual("1.10 007 0x1F 1e3 yes 2027-01-01 null ~ 12:30".split(" "));
});

it("resolves anchors and merges, with a map's own keys first and then the earlier parent's", () => {
  const text = "- &a { x: a, y: a }\n- &b { y: b, z: b }\n- { x: own, <<: [*a, *b] }\n- *b";
  expect(readYaml(text).data).toMatchObject({
    2: { x: "own", y: "a", z: "b" },
    3: { y: "b", z: "b" },
  });
});

it.each(["\r\n", "\r"])("takes %j for a line break", (end) => {
  expect(readYaml(`a: b${end}c: d${end}`).data).toEqual({ a: "b", c: "d" });
});

it.each([
  ["breaks the syntax", "a: b\nc:\u00a0d\ne: f", 3],
  ["turns a map into text", "a:\n  c:\u00a0d", 5],
])("names a no-break space that %s", (_, text, column) => {
  expect(readYaml(text).problems).toContainEqual(
    expect.objectContaining({ line: 2, column, message: expect.stringContaining("no-break") }),
  );
});

it("takes __proto__ for an ordinary key", () => {
  expect(Object.keys(readYaml("__proto__: { a: b }").data as object)).toEqual(["__proto__"]);
});

it.each([
  ["a: 1\na: 2", 2, "repeated"],
  ["a: 1\nb: *missing", 2, "no anchor"],
  ["when: !has(a.b)", 1, "starts with ! needs quotes"],
  ["when: ! has(a.b)", 1, "starts with ! needs quotes"],
  ["a: {{ .Values.x }}", 1, "needs quotes"],
  ["{ value: a,b }", 1, "comma needs quotes"],
  ['expr: a ? "b" : "c"', 1, "single quotes"],
  ["a: 1\n---\nb: 2", 2, "only the first"],
  ["a: &a [*a]", 1, "nest only"],
])("locates the fault of %j", (text, line, message) => {
  expect(readYaml(text).problems[0]).toMatchObject({
    line,
    message: expect.stringContaining(message),
  });
});

it("reads back any data that is written as YAML", async () => {
  const { tree } = fc.letrec((self) => ({
    tree: fc.oneof(
      { maxDepth: 4 },
      fc.string({ unit: "grapheme" }),
      fc.array(self("tree"), { maxLength: 4 }),
      fc.dictionary(fc.stringMatching(/^[\w./ -]{1,8}$/), self("tree"), { maxKeys: 4 }),
    ),
  }));
  await fc.assert(
    fc.property(tree, (data) => {
      expect(readYaml(stringify(data))).toMatchObject({ data, problems: [] });
    }),
    { seed: 1, numRuns: 300 },
  );
});
