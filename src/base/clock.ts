/** The source of time for everything that waits. Tests pass a clock that they can move. */
export interface Clock {
  /** Milliseconds since the epoch. It can jump, so it only serves to compare with stored times. */
  now(): number;
  /** Milliseconds since an arbitrary start. It never jumps, so it serves to measure waits. */
  monotonic(): number;
  /** Runs `callback` after `ms`, and returns a function that cancels it. */
  after(ms: number, callback: () => void): () => void;
}

// Node.js fires a longer timer at once.
const MAX_TIMER_MS = 2 ** 31 - 1;

export const systemClock: Clock = {
  now: () => Date.now(),
  monotonic: () => performance.now(),
  after(ms, callback) {
    // A timer of 0 ms takes a whole millisecond, which is as long as a write.
    if (ms <= 0) {
      const immediate = setImmediate(callback);
      return () => clearImmediate(immediate);
    }
    const timer = setTimeout(callback, Math.min(ms, MAX_TIMER_MS));
    return () => clearTimeout(timer);
  },
};

/** Waits for `ms` and gives true, or gives false as soon as `signal` is aborted. */
export function pause(ms: number, signal?: AbortSignal, clock = systemClock): Promise<boolean> {
  if (signal?.aborted) return Promise.resolve(false);
  return new Promise((resolve) => {
    const finish = (): void => {
      cancel();
      signal?.removeEventListener("abort", finish);
      resolve(!signal?.aborted);
    };
    const cancel = clock.after(ms, finish);
    signal?.addEventListener("abort", finish);
  });
}
