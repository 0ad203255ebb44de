import { expect, it } from "vitest";
import { FakeClock } from "../../test/support/fake-clock.ts";
import { CallError, retry } from "./retry.ts";

async function attemptTimes(errors) {
  const clock = new FakeClock();
  const times = [];
  const attempt = async () => {
    const error = errors[times.push(clock.monotonic()) - 1];
    if (error) throw error;
    return "done";
  };
  const result = retry(attempt, { clock }).catch(({ message }) => message);
  await clock.advance(120_000);
  return { times, result: await result };
}
const throttle = new CallError("throttled", { isTransient: true, retryAfterMs: 3_000 });

it("rides out a throttle, and waits as long as it is told", async () => {
  expect(await attemptTimes([throttle])).toEqual({ times: [0, 3_000], result: "done" });
});

it("gives up on an outage after six attempts", async () => {
  expect(await attemptTimes(Array(9).fill(throttle))).toMatchObject({
    times: { length: 6 },
    result: "throttled",
  });
});

it.each([new CallError("denied", { isTransient: false }), new TypeError("a bug")])(
  "does not retry %s",
  async (error) => {
    expect(await attemptTimes([error])).toEqual({ times: [0], result: error.message });
  },
);
