import { describe, expect, it } from "vitest";
import { FakeClock } from "../../test/support/fake-clock.ts";
import { CallError, Conflict, retryAlways, retryBriefly } from "./retry.ts";
import { allIdle, WorkQueue } from "./work-queue.ts";

const transient = (retryAfterMs = 0) => new CallError("down", { isTransient: true, retryAfterMs });

function manualQueue(concurrency, retries = retryAlways) {
  const clock = new FakeClock();
  const started = [];
  const running = new Map();
  const work = (item) => {
    started.push(item);
    return new Promise((resolve, reject) => running.set(item, { resolve, reject }));
  };
  const queue = new WorkQueue({ concurrency, clock, retries, work });
  const finish = (item) => (running.get(item).resolve(), clock.advance());
  const fail = (item, error = transient()) => (running.get(item).reject(error), clock.advance());
  return { queue, clock, started, finish, fail };
}

it("runs an item once however often it is added, and no more at a time than allowed", async () => {
  const { queue, clock, started, finish } = manualQueue(2);
  for (const item of "aabcc") queue.add(item);
  await clock.advance();
  expect(started).toEqual(["a", "b"]);
  await finish("b");
  expect(started).toEqual(["a", "b", "c"]);
  await finish("a");
  await finish("c");
  expect(queue.size).toBe(0);
});

it("takes high items first, and never demotes one", async () => {
  const { queue, clock, started, finish } = manualQueue(1);
  for (const item of "abc") queue.add(item);
  queue.add("c", "high");
  queue.add("c");
  await clock.advance();
  for (const item of "cab") await finish(item);
  expect(started).toEqual(["c", "a", "b"]);
});

it("runs an item that was added while running again, after and not beside itself", async () => {
  const { queue, clock, started, finish } = manualQueue(2);
  queue.add("a");
  await clock.advance();
  queue.add("a", "high");
  await clock.advance();
  expect(started).toEqual(["a"]);
  for (const item of "bc") queue.add(item);
  await clock.advance();
  await finish("a");
  await finish("b");
  expect(started).toEqual(["a", "b", "c", "a"]);
});

it("starts nothing once stopped, and counts what still runs", async () => {
  const { queue, clock, started, finish } = manualQueue(1);
  for (const item of "ab") queue.add(item);
  await clock.advance();
  queue.add("a");
  queue.stop();
  queue.add("c", "urgent");
  expect(queue.size).toBe(1);
  await finish("a");
  expect([started, queue.size]).toEqual([["a"], 0]);
});

describe("fairness", () => {
  it("starts an urgent item although every other slot is taken", async () => {
    const { queue, clock, started } = manualQueue(2);
    for (const item of "abcd") queue.add(item, "high");
    await clock.advance();
    queue.add("joining", "urgent");
    await clock.advance();
    expect(started).toEqual(["d", "c", "joining"]);
  });

  it("starts the newest urgent item soon, behind a thousand that hang", async () => {
    const { queue, clock, started } = manualQueue(32);
    for (let index = 0; index < 1000; index++) queue.add(index, "urgent");
    await clock.advance(2_000);
    queue.add("healthy", "urgent");
    await clock.advance(400);
    expect(started).toContain("healthy");
  });

  it("gives failed items no priority, and none of the slots for first attempts", async () => {
    const { queue, clock, started, fail } = manualQueue(4);
    for (const item of "abcd") queue.add(item, "urgent");
    await clock.advance();
    for (const item of "abcd") await fail(item);
    started.length = 0;
    await clock.advance(60_000);
    expect(started).toEqual(["a"]);
    for (const item of "wxyz") queue.add(item);
    await clock.advance();
    expect(started).toEqual(["a", "w", "x", "y", "z"]);
  });

  it("retries an item that has failed once ahead of those that keep failing", async () => {
    const { queue, clock, started, fail } = manualQueue(1);
    const thenFail = (item) => clock.advance(8_000).then(() => fail(item));
    for (const item of "ab") queue.add(item);
    for (const item of "abab") await thenFail(item);
    queue.add("c");
    await thenFail("c");
    await thenFail("a");
    expect(started.join("")).toBe("ababacc");
  });
});

describe("failures", () => {
  it("backs off however often the item is added, for as long as the server asks", async () => {
    const { queue, clock, started, fail, finish } = manualQueue(1);
    queue.add("a");
    await clock.advance();
    await fail("a", transient(5_000));
    queue.add("a", "urgent");
    await clock.advance(4_999);
    expect([started.length, queue.failures.get("a").count, queue.isIdle]).toEqual([1, 1, false]);
    await clock.advance(500);
    await finish("a");
    expect([started.length, queue.failures.size, queue.isIdle]).toEqual([2, 0, true]);
  });

  it("repeats a conflict at once, and backs off after nine in a row", async () => {
    const { queue, clock, started, fail } = manualQueue(1);
    queue.add("a");
    await clock.advance();
    for (let round = 0; round < 8; round++) await fail("a", new Conflict("raced"));
    expect([started.length, queue.failures.size]).toEqual([9, 0]);
    await fail("a", new Conflict("raced"));
    expect([started.length, queue.failures.size]).toEqual([9, 1]);
  });

  it.each([
    ["a denial", new CallError("no", { isTransient: false }), 1],
    ["an outage", transient(), 6],
  ])("in one pass, gives up on %s and remembers it", async (_, error, attempts) => {
    const { queue, clock, started, fail } = manualQueue(1, retryBriefly);
    queue.add("a");
    await clock.advance();
    while (!queue.isIdle) await fail("a", error).then(() => clock.advance(8_000));
    expect([started.length, queue.failures.get("a")]).toEqual([
      attempts,
      { count: attempts, error },
    ]);
  });

  it("does not retry an item that was forgotten while it ran", async () => {
    const { queue, clock, fail } = manualQueue(1);
    queue.add("a");
    await clock.advance();
    queue.forget("a");
    await fail("a");
    expect([queue.isIdle, queue.failures.size]).toEqual([true, 0]);
  });
});

it("runs a delayed item at the earliest time asked for, and is idle until then", async () => {
  const { queue, clock, started } = manualQueue(1);
  for (const ms of [5_000, 1_000, 9_000]) queue.addAfter("a", ms);
  await clock.advance(999);
  expect([started, queue.isIdle]).toEqual([[], true]);
  await clock.advance(60);
  expect(started).toEqual(["a"]);
});

it("counts queues as idle only when all are at once", async () => {
  const [first, second] = [manualQueue(1), manualQueue(1)];
  let isIdle = false;
  first.queue.add("a");
  await first.clock.advance();
  void allIdle([first.queue, second.queue]).then(() => (isIdle = true));
  second.queue.add("b");
  await first.finish("a");
  await second.clock.advance();
  expect(isIdle).toBe(false);
  await second.finish("b");
  expect(isIdle).toBe(true);
});
