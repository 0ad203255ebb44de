import { expect, it } from "vitest";
import { memoize } from "./memoize.ts";

function counted(compute) {
  const calls = [];
  return { calls, run: memoize((text) => (calls.push(text), compute(text))) };
}

it("computes each text once, even where the result is undefined", () => {
  const { calls, run } = counted((text) => (text === "a" ? [text] : undefined));
  expect(run("a")).toBe(run("a"));
  expect([run("b"), run("b")]).toEqual([undefined, undefined]);
  expect(calls).toEqual(["a", "b"]);
});

it.each([
  ["many texts", 10_000, 1],
  ["long texts", 100, 10_000],
])("forgets once it has seen %s", (_, count, length) => {
  const { calls, run } = counted((text) => text.length);
  run("first");
  for (let n = 0; n < count; n++) run(String(n).padEnd(length));
  expect(run("first")).toBe(5);
  expect(calls.filter((text) => text === "first")).toHaveLength(2);
});

it("does not keep a huge text, nor forget the others for it", () => {
  const { calls, run } = counted((text) => text.length);
  const huge = "x".repeat(250_000);
  for (const text of ["a", huge, huge, "a"]) run(text);
  expect(calls).toEqual(["a", huge, huge]);
});
