export interface Rate {
  burst: number;
  /** One token comes back after this long. */
  refillMs: number;
}

/** Allows a burst, and after it a steady rate. Times are those of one monotonic clock. */
export class TokenBucket {
  readonly #rate: Rate;
  /** The time at which the bucket was, or will be, empty. */
  #emptyAt = -Infinity;

  constructor(rate: Rate) {
    this.#rate = rate;
  }

  /** Takes a token and gives 0, or takes none and gives the wait until there is one. */
  take(now: number): number {
    const { burst, refillMs } = this.#rate;
    const emptyAt = Math.max(this.#emptyAt, now - burst * refillMs) + refillMs;
    if (emptyAt > now) return emptyAt - now;
    this.#emptyAt = emptyAt;
    return 0;
  }
}
