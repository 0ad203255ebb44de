import { setImmediate } from "node:timers/promises";
import type { Clock } from "../../src/base/clock.ts";

/** A clock that stands still until a test moves it. */
export class FakeClock implements Clock {
  readonly #timers = new Set<{ due: number; callback: () => void }>();
  #elapsed = 0;
  #start: number;

  constructor(start = Date.parse("2027-01-01T12:00:00Z")) {
    this.#start = start;
  }

  now(): number {
    return this.#start + this.#elapsed;
  }

  monotonic(): number {
    return this.#elapsed;
  }

  after(ms: number, callback: () => void): () => void {
    const timer = { due: this.#elapsed + Math.max(0, ms), callback };
    this.#timers.add(timer);
    return () => void this.#timers.delete(timer);
  }

  /** Moves time on. Each timer fires at its own time, and promises settle between timers. */
  async advance(ms = 0): Promise<void> {
    const end = this.#elapsed + ms;
    for (;;) {
      await setImmediate();
      const [next] = [...this.#timers].sort((a, b) => a.due - b.due);
      if (!next || next.due > end) break;
      this.#elapsed = next.due;
      this.#timers.delete(next);
      next.callback();
    }
    this.#elapsed = end;
  }

  /** Moves only the wall clock, as happens when a suspended machine wakes. */
  jump(ms: number): void {
    this.#start += ms;
  }
}
