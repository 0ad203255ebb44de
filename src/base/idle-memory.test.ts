import { expect, it, onTestFinished } from "vitest";
import { FakeClock } from "../../test/support/fake-clock.ts";
import { releaseMemoryWhenIdle } from "./idle-memory.ts";

function start() {
  const clock = new FakeClock();
  const state = { busyMs: 0, bytes: 150, liveBytes: 100, collections: 0 };
  const runtime = {
    busyMs: () => state.busyMs,
    residentBytes: () => state.bytes,
    collect: () =>
      Object.assign(state, { bytes: state.liveBytes, collections: state.collections + 1 }),
  };
  async function collectionsAfter(seconds, utilization) {
    for (let second = 0; second < seconds; second++) {
      state.busyMs += 1000 * utilization;
      await clock.advance(1000);
    }
    return state.collections;
  }
  const stopper = new AbortController();
  const done = releaseMemoryWhenIdle(stopper.signal, runtime, clock);
  onTestFinished(() => {
    stopper.abort();
    return done;
  });
  return { state, collectionsAfter };
}

it("collects once the start is over, and again only when idle after much growth", async () => {
  const { state, collectionsAfter } = start();
  expect(await collectionsAfter(20, 0.5)).toBe(0);
  expect(await collectionsAfter(5, 0.01)).toBe(1);
  state.bytes = 200;
  expect(await collectionsAfter(25, 0.01)).toBe(1);
  expect(await collectionsAfter(60, 0.5)).toBe(1);
  expect(await collectionsAfter(10, 0.01)).toBe(2);
  state.bytes = 120;
  expect(await collectionsAfter(600, 0)).toBe(2);
});

it("collects again if a burst still held its memory, but not for ever if the fleet has grown", async () => {
  const { state, collectionsAfter } = start();
  expect(await collectionsAfter(60, 0)).toBe(1);
  Object.assign(state, { bytes: 200, liveBytes: 200 });
  expect(await collectionsAfter(10, 0)).toBe(2);
  state.liveBytes = 100;
  expect(await collectionsAfter(600, 0)).toBe(3);
  expect(state.bytes).toBe(100);

  Object.assign(state, { bytes: 200, liveBytes: 200 });
  expect(await collectionsAfter(600, 0)).toBe(6);
  expect(await collectionsAfter(600, 0)).toBe(6);
});
