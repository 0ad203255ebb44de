import * as fc from "fast-check";
import { expect, it } from "vitest";
import { PackedMap } from "./packed-map.ts";

it("gives back the last text of each key, short or long", async () => {
  const text = fc
    .tuple(fc.string({ unit: "grapheme" }), fc.constantFrom(1, 5000))
    .map(([unit, times]) => unit.repeat(times));
  const property = fc.property(fc.array(fc.tuple(fc.constantFrom("a", "b"), text)), (entries) => {
    const [packed, plain] = [new PackedMap(), new Map(entries)];
    for (const [key, value] of entries) packed.set(key, value);
    for (const key of ["a", "b"] as const) expect(packed.get(key)).toBe(plain.get(key));
  });
  await fc.assert(property, { seed: 1, numRuns: 50 });
});
