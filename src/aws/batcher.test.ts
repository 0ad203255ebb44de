import { afterEach, beforeEach, expect, it, vi } from "vitest";
import { Batcher } from "./batcher.ts";
import { AwsFailure } from "./failures.ts";

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

const fail = (name) => Promise.reject(new AwsFailure("Describe", { name }));

/** A key's lane is its first letter. Answers are keys in upper case, unless `fault` rejects. */
function batching(maxSize, fault: (keys) => unknown = () => {}) {
  const calls = [];
  const batcher = new Batcher(maxSize, async (keys) => {
    calls.push(keys.join(" "));
    await fault(keys);
    return new Map(keys.filter((key) => key !== "missing").map((key) => [key, key.toUpperCase()]));
  });
  const load = (key, urgent = false) =>
    batcher.load(key, { lane: key[0], urgent }, String).catch(({ kind }) => kind);
  async function loadAll(...keys) {
    const answers = Promise.all(keys.map((key) => load(key)));
    await vi.runAllTimersAsync();
    return answers;
  }
  return { calls, load, loadAll };
}

it("sends each key once, in calls of at most the limit", async () => {
  const { calls, loadAll } = batching(3);
  expect(await loadAll("a1", "b1", "a1", "missing", "a2")).toEqual([
    "A1",
    "B1",
    "A1",
    undefined,
    "A2",
  ]);
  expect(calls).toEqual(["a1 b1 missing", "a2"]);
});

it("gives each caller what it keeps of the value, and fails only one that cannot use it", async () => {
  const batcher = new Batcher(10, async ([key]) => new Map([[key, "value"]]));
  const trims = [(value) => value.length, JSON.parse, (value) => value[0]];
  const answers = Promise.allSettled(
    trims.map((trim) => batcher.load("key", { lane: "", urgent: false }, trim)),
  );
  await vi.runAllTimersAsync();
  expect(await answers).toMatchObject([{ value: 5 }, { status: "rejected" }, { value: "v" }]);
});

it("sends a lone key at once, and collects those that follow", async () => {
  const { calls, load } = batching(10);
  for (const key of ["a1", "a2", "a3"]) {
    void load(key);
    await vi.advanceTimersByTimeAsync(10);
  }
  expect(calls).toEqual(["a1"]);
  await vi.runAllTimersAsync();
  expect(calls).toEqual(["a1", "a2 a3"]);
});

it("puts urgent keys ahead of a backlog", async () => {
  const { calls, load } = batching(2);
  for (const key of ["a1", "a2", "a3"]) void load(key);
  void load("a4", true);
  await vi.runAllTimersAsync();
  expect(calls).toEqual(["a4 a1", "a2 a3"]);
});

it("fails a throttled call as a whole", async () => {
  const { calls, loadAll } = batching(10, () => fail("RequestLimitExceeded"));
  expect(await loadAll("a1", "b1")).toEqual(["throttled", "throttled"]);
  expect(calls).toEqual(["a1 b1"]);
});

it("keeps a failing lane apart until it recovers", async () => {
  let isDown = true;
  const { calls, loadAll } = batching(
    10,
    (keys) => isDown && keys.includes("a1") && fail("Unavailable"),
  );
  expect(await loadAll("a1", "b1", "a2", "c1")).toEqual(["error", "B1", "error", "C1"]);
  isDown = false;
  await loadAll("a1", "b1", "c1");
  await loadAll("a1", "b1");
  expect(calls).toEqual(["a1 b1 a2 c1", "a1 a2", "b1", "c1", "a1", "b1 c1", "a1 b1"]);
});

it("does not let a lane that hangs take every slot", async () => {
  const { calls, load, loadAll } = batching(10, ([key]) => {
    if (key === "a0") return fail("TimeoutError");
    return key.startsWith("a") && new Promise(() => {});
  });
  await loadAll("a0");
  for (const key of ["a1", "a2", "a3", "a4", "b1"]) {
    void load(key);
    await vi.advanceTimersByTimeAsync(200);
  }
  expect(calls).toEqual(["a0", "a1", "b1"]);
});
