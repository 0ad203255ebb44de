import { expect, it } from "vitest";
import { RECORD_RULE } from "../model/changes.ts";
import { RevertTracker } from "./revert-tracker.ts";

const set = (key, after = "ours") => ({ target: "label", key, after, rule: "line 1" });

function contested() {
  const reverts = new RevertTracker();
  for (let round = 0; round < 3; round++) reverts.record([set("a")], 0);
  return reverts;
}

it("repairs three times at once, then doubles the wait up to 30 s", () => {
  const reverts = new RevertTracker();
  const waits = [];
  for (let now = 0; waits.length < 11; reverts.record([set("a")], now)) {
    waits.push(reverts.waitMs([set("a")], now));
    now += waits.at(-1);
  }
  expect(waits).toEqual([0, 0, 0, 500, 1000, 2000, 4000, 8000, 16_000, 30_000, 30_000]);
});

it("holds back no new value, other key or other kind of key", () => {
  const reverts = contested();
  expect(reverts.waitMs([set("a", "new")], 0)).toBe(0);
  expect(reverts.waitMs([set("a"), set("b")], 0)).toBe(0);
  expect(reverts.waitMs([{ ...set("a"), target: "annotation" }], 0)).toBe(0);
});

it("is not let off by a change to the ownership record", () => {
  const record = { target: "annotation", key: "record", after: "{}", rule: RECORD_RULE };
  expect(contested().waitMs([set("a"), record], 100)).toBe(400);
});

it("starts afresh after a quiet minute", () => {
  const reverts = contested();
  reverts.record([set("a")], 60_001);
  expect(reverts.waitMs([set("a")], 60_001)).toBe(0);
});

it("names a key as contested from its first wait until it has been left alone", () => {
  const reverts = contested();
  expect(reverts.contested(0)).toEqual([]);
  reverts.waitMs([set("a"), set("b")], 0);
  reverts.record([set("a"), set("b")], 500);
  expect(reverts.contested(600)).toEqual([set("a")]);
  expect(reverts.contested(61_000)).toEqual([]);
});
