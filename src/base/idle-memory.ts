/**
 * Gives the memory of a start or a burst back to the system once the process is idle. Left alone, V8
 * keeps those pages for good. It needs `--expose-gc`, which scripts/launch.ts passes.
 */
import { pause, systemClock, type Clock } from "./clock.ts";

const CHECK_MS = 5_000;
const IDLE_UTILIZATION = 0.05;
/** The collection blocks the process briefly, so it is made seldom and only when it has much to gain. */
const MIN_GROWTH = 1.25;
const MIN_INTERVAL_MS = 30_000;

export interface Runtime {
  /** The milliseconds for which the event loop has been busy so far. */
  busyMs(): number;
  residentBytes(): number;
  collect(): void;
}

const node: Runtime = {
  busyMs: () => performance.eventLoopUtilization().active,
  residentBytes: () => process.memoryUsage.rss(),
  // Only this flavor also shrinks the young generation and frees V8's pool of pages.
  collect: () => globalThis.gc?.({ type: "major", flavor: "last-resort" }),
};

export async function releaseMemoryWhenIdle(
  stop: AbortSignal,
  runtime: Runtime = node,
  clock: Clock = systemClock,
): Promise<void> {
  let restingBytes = 0;
  let busyMs = runtime.busyMs();
  while (await pause(CHECK_MS, stop, clock)) {
    const isIdle = runtime.busyMs() - busyMs < CHECK_MS * IDLE_UTILIZATION;
    if (isIdle && runtime.residentBytes() > restingBytes * MIN_GROWTH) {
      runtime.collect();
      // A burst may still hold its memory, so a much higher level is believed only step by step.
      restingBytes = Math.min(runtime.residentBytes(), restingBytes * MIN_GROWTH || Infinity);
      await pause(MIN_INTERVAL_MS - CHECK_MS, stop, clock);
    }
    busyMs = runtime.busyMs();
  }
}
