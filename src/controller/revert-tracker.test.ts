import { expect, it } from "vitest";
import { RECORD_RULE } from "../model/changes.ts";
import { Contest } from "./revert-tracker.ts";

const set = (key, after = "ours") => ({ target: "label", key, after, rule: "line 1" });

function contested() {
  const contest = new Contest();
  for (let round = 0; round < 3; round++) contest.record([set("a")], 0);
  return contest;
}

it("repairs three times at once, then doubles the wait up to 30 s", () => {
  const contest = new Contest();
  const waits = [];
  for (let now = 0; waits.length < 11; contest.record([set("a")], now)) {
    waits.push(contest.waitMs([set("a")], now));
    now += waits.at(-1);
  }
  expect(waits).toEqual([0, 0, 0, 500, 1000, 2000, 4000, 8000, 16_000, 30_000, 30_000]);
});

it("holds back no new value, other key or other kind of key", () => {
  const contest = contested();
  expect(contest.waitMs([set("a", "new")], 0)).toBe(0);
  expect(contest.waitMs([set("a"), set("b")], 0)).toBe(0);
  expect(contest.waitMs([{ ...set("a"), target: "annotation" }], 0)).toBe(0);
});

it("is not let off by a change to the ownership record", () => {
  const record = { target: "annotation", key: "record", after: "{}", rule: RECORD_RULE };
  expect(contested().waitMs([set("a"), record], 100)).toBe(400);
});

it("starts afresh after a quiet minute", () => {
  const contest = contested();
  contest.record([set("a")], 60_001);
  expect(contest.waitMs([set("a")], 60_001)).toBe(0);
});

it("names a key as contested from its first wait until it has been left alone", () => {
  const contest = contested();
  expect(contest.contested(0)).toEqual([]);
  contest.waitMs([set("a"), set("b")], 0);
  contest.record([set("a"), set("b")], 500);
  expect(contest.contested(600)).toEqual([set("a")]);
  expect(contest.contested(61_000)).toEqual([]);
});
