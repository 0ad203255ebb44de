import { expect, it } from "vitest";
import { FakeClock } from "../../test/support/fake-clock.ts";
import { ConcurrencyLimit } from "./concurrency-limit.ts";

/** A limit that has met a burst of 429s with eight requests in flight. */
async function throttled() {
  const clock = new FakeClock();
  const limit = new ConcurrencyLimit(clock);
  const started = new Map();
  const send = (name, isVital = false) =>
    void Promise.resolve(limit.acquire(isVital)).then((release) => started.set(name, release));
  const burst = Array.from({ length: 8 }, () => limit.acquire(false));
  await clock.advance(1);
  for (const release of burst) release(true);
  await clock.advance(1);
  return { clock, limit, send, started, names: () => [...started.keys()].join("") };
}

it("halves once for a whole burst of 429s, and again for a later one", async () => {
  const { clock, limit, send, started, names } = await throttled();
  for (const name of "abcdef") send(name);
  await clock.advance(1);
  expect(names()).toBe("abcd");
  started.get("a")(true);
  expect(limit.limit).toBe(2);
});

it("holds the limit for five seconds, and then lets it go", async () => {
  const { clock, limit } = await throttled();
  await clock.advance(4_990);
  expect(limit.limit).toBe(4);
  await clock.advance(7_000);
  expect(limit.limit).toBe(Infinity);
});

it("sends a vital request first and alone, and does not let slow ones starve it", async () => {
  const { clock, send, started, names } = await throttled();
  for (const name of "abcdef") send(name);
  send("L", true);
  await clock.advance(1);
  for (const name of "abc") started.get(name)(false);
  await clock.advance(1);
  expect(names()).toBe("abcd");
  await clock.advance(100);
  expect(names()).toBe("abcdL");
  started.get("L")(false);
  await clock.advance(1);
  expect(names()).toBe("abcdLef");
});

it("stops counting requests that hang", async () => {
  const { clock, send, names } = await throttled();
  for (const name of "abcde") send(name);
  await clock.advance(700);
  expect(names()).toBe("abcde");
});
