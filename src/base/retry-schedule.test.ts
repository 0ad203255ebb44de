import { afterEach, beforeEach, describe, expect, it, vi } from "vitest";
import { systemClock } from "./clock.ts";
import { RetrySchedule } from "./retry-schedule.ts";

beforeEach(() => void vi.useFakeTimers());
afterEach(() => {
  vi.useRealTimers();
  vi.restoreAllMocks();
});

function recording() {
  const runs = [];
  return {
    runs,
    schedule: new RetrySchedule((item) => runs.push([item, performance.now()]), systemClock),
  };
}

function waitOf(attempt, atLeastMs) {
  const { runs, schedule } = recording();
  vi.advanceTimersByTime(137);
  const added = performance.now();
  schedule.add("a", attempt, atLeastMs);
  vi.runAllTimers();
  return runs[0][1] - added;
}

describe.each([0, 0.999])("with a jitter of %d", (jitter) => {
  beforeEach(() => void vi.spyOn(Math, "random").mockReturnValue(jitter));

  it("doubles its wait, up to 8 s", () => {
    for (const [attempt, limit] of [
      [0, 250],
      [1, 500],
      [4, 4000],
      [5, 8000],
      [5000, 8000],
    ]) {
      const wait = waitOf(attempt);
      expect(wait).toBeGreaterThan(limit / 3);
      expect(wait).toBeLessThanOrEqual(limit);
    }
  });

  it("waits at least as long as a server asked", () => {
    for (const attempt of [0, 3, 9]) expect(waitOf(attempt, 20_000)).toBeGreaterThanOrEqual(20_000);
  });
});

it("retries together the items that failed together", () => {
  const { runs, schedule } = recording();
  for (const item of "abc") {
    vi.advanceTimersByTime(5);
    schedule.add(item, 3);
  }
  vi.runAllTimers();
  expect(runs).toEqual(["a", "b", "c"].map((item) => [item, runs[0][1]]));
  expect(schedule.size).toBe(0);
});

it("keeps one retry for an item, and none once it is cancelled or cleared", () => {
  const { runs, schedule } = recording();
  for (const item of "ab") schedule.add(item, 0);
  schedule.add("a", 4);
  schedule.cancel("b");
  vi.advanceTimersByTime(250);
  expect([runs, schedule.has("a"), schedule.has("b")]).toEqual([[], true, false]);
  vi.runAllTimers();
  schedule.add("c", 0);
  schedule.clear();
  vi.runAllTimers();
  expect(runs.map(([item]) => item)).toEqual(["a"]);
});
