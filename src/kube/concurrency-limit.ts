/**
 * Adapts the number of requests in flight to the API server's priority level, which grants a client
 * a number of seats and answers 429 beyond it. There is no limit until the first 429.
 * https://kubernetes.io/docs/concepts/cluster-administration/flow-control/
 */
import type { Clock } from "../base/clock.ts";

/** The server lengthens Retry-After while it keeps refusing, so the limit is probed only rarely. */
const QUIET_MS = 5_000;
const DOUBLING_MS = 1_000;
const UNLIMITED_FROM = 256;
/** A request that is unanswered for this long stops counting, so that slow ones block nothing. */
const SLOT_MS = 500;
/** The longest that a vital request waits for those in flight. */
const DRAIN_MS = 100;

/** Ends a request's turn. */
export type Release = (wasThrottled: boolean) => void;

export class ConcurrencyLimit {
  readonly #clock: Clock;
  readonly #waiting: (() => void)[] = [];
  readonly #vitalWaiting = new Set<() => void>();
  /** Each request in flight, with the time at which it left. */
  readonly #inFlight = new Set<{ at: number; isVital: boolean }>();
  #lowered = { to: Infinity, at: -Infinity };
  #isTimerSet = false;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  get limit(): number {
    const quietMs = Math.max(0, this.#clock.monotonic() - this.#lowered.at - QUIET_MS);
    const limit = Math.floor(this.#lowered.to * 2 ** (quietMs / DOUBLING_MS));
    return limit < UNLIMITED_FROM ? limit : Infinity;
  }

  /**
   * Waits for a turn. While there is a limit, a vital request (a Lease renewal or a list) goes
   * first and alone, so that our own writes cannot take the seats that it needs.
   */
  acquire(isVital: boolean): Release | Promise<Release> {
    if (this.limit === Infinity && this.#waiting.length === 0) return this.#start(isVital);
    return new Promise((resolve) => {
      const start = (): void => {
        if (!isVital || this.#vitalWaiting.delete(start)) resolve(this.#start(isVital));
      };
      if (isVital) {
        this.#vitalWaiting.add(start);
        this.#clock.after(DRAIN_MS, start);
      } else this.#waiting.push(start);
      this.#admit();
    });
  }

  #start(isVital: boolean): Release {
    const request = { at: this.#clock.monotonic(), isVital };
    this.#inFlight.add(request);
    return (wasThrottled) => {
      // Requests that left before the limit was lowered say nothing about the new one.
      if (wasThrottled && request.at > this.#lowered.at) {
        const to = Math.max(1, Math.floor(Math.min(this.limit, this.#inFlight.size) / 2));
        this.#lowered = { to, at: this.#clock.monotonic() };
      }
      this.#inFlight.delete(request);
      this.#admit();
    };
  }

  #admit(): void {
    if (this.#waiting.length + this.#vitalWaiting.size === 0) return;
    const since = this.#clock.monotonic() - SLOT_MS;
    const counted = [...this.#inFlight].filter(({ at }) => at > since);
    const [vital] = this.#vitalWaiting;
    if (vital) {
      if (counted.length === 0) vital();
    } else if (!counted.some(({ isVital }) => isVital)) {
      for (const start of this.#waiting.splice(0, Math.max(0, this.limit - counted.length)))
        start();
    }
    if (this.#isTimerSet || this.#waiting.length === 0) return;
    this.#isTimerSet = true;
    this.#clock.after(DRAIN_MS, () => {
      this.#isTimerSet = false;
      this.#admit();
    });
  }
}
