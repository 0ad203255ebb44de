import { setImmediate as turn } from "node:timers/promises";
import { expect, it } from "vitest";
import { WorkQueue } from "./work-queue.ts";

function manualQueue(concurrency) {
  const started = [];
  const running = new Map();
  const queue = new WorkQueue(concurrency, (item) => {
    started.push(item);
    return new Promise((resolve) => running.set(item, resolve));
  });
  async function finish(item) {
    running.get(item)();
    await turn();
    await turn();
  }
  return { queue, started, finish };
}

it("runs an item once however often it is added, and no more at a time than allowed", async () => {
  const { queue, started, finish } = manualQueue(2);
  for (const item of "aabcc") queue.add(item, false);
  await turn();
  expect(started).toEqual(["a", "b"]);
  await finish("b");
  expect(started).toEqual(["a", "b", "c"]);
  await finish("a");
  await finish("c");
  expect(queue.size).toBe(0);
});

it("takes urgent items first, and never demotes one", async () => {
  const { queue, started, finish } = manualQueue(1);
  for (const item of "abc") queue.add(item, false);
  queue.add("c", true);
  queue.add("c", false);
  await turn();
  for (const item of "cab") await finish(item);
  expect(started).toEqual(["c", "a", "b"]);
});

it("runs an item that was added while running again, after and not beside itself", async () => {
  const { queue, started, finish } = manualQueue(2);
  queue.add("a", false);
  await turn();
  queue.add("a", true);
  queue.add("a", false);
  await turn();
  expect(started).toEqual(["a"]);
  for (const item of "bc") queue.add(item, false);
  await turn();
  await finish("a");
  expect(started).toEqual(["a", "b", "a"]);
});

it("starts nothing once stopped, and counts what still runs", async () => {
  const { queue, started, finish } = manualQueue(1);
  for (const item of "ab") queue.add(item, false);
  await turn();
  queue.add("a", false);
  queue.stop();
  queue.add("c", true);
  expect(queue.size).toBe(1);
  await finish("a");
  expect([started, queue.size]).toEqual([["a"], 0]);
});
