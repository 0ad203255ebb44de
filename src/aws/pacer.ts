import { pause, systemClock, type Clock } from "../base/clock.ts";
import { kindOf } from "./failures.ts";

// The whole account shares one token bucket for each EC2 action, and the smallest refill at 10 calls
// a second: https://docs.aws.amazon.com/ec2/latest/devguide/ec2-api-throttling.html
// This spacing stays under that rate, with a margin for calls that bunch up on the way.
export const SPACING_MS = 105;
const MAX_SPACING_MS = 2_000;
const MAX_IN_FLIGHT = 4;

/** Starts a call with the work that has collected, or gives nothing if there is none. */
type StartCall = () => Promise<void> | undefined;

/**
 * Decides when the next call may leave: at once when idle, and otherwise as soon as the budget
 * allows. Work collects in the meantime, and that is how calls come to be batched.
 */
export class Pacer {
  readonly #startCall: StartCall;
  readonly #clock: Clock;
  readonly #minSpacingMs: number;
  #spacingMs: number;
  #lastStart = -Infinity;
  #inFlight = 0;
  #isScheduled = false;

  constructor(startCall: StartCall, clock = systemClock, spacingMs = SPACING_MS) {
    this.#startCall = startCall;
    this.#clock = clock;
    this.#spacingMs = this.#minSpacingMs = spacingMs;
  }

  wake(): void {
    if (this.#isScheduled || this.#inFlight >= MAX_IN_FLIGHT) return;
    this.#isScheduled = true;
    this.#clock.after(this.#waitMs(), () => this.#next());
  }

  /** Resolves when a call in flight may ask for its next page, which costs as much as a call. */
  async turn(): Promise<void> {
    while (this.#waitMs() > 0) await pause(this.#waitMs(), undefined, this.#clock);
    this.#lastStart = this.#clock.monotonic();
  }

  #waitMs(): number {
    return Math.max(0, Math.ceil(this.#lastStart + this.#spacingMs - this.#clock.monotonic()));
  }

  #next(): void {
    this.#isScheduled = false;
    if (this.#waitMs() > 0) return this.wake();
    const call = this.#startCall();
    if (!call) return;
    this.#lastStart = this.#clock.monotonic();
    this.#inFlight += 1;
    void call
      .then(
        () => (this.#spacingMs = Math.max(this.#minSpacingMs, this.#spacingMs / 2)),
        (error: unknown) => {
          if (kindOf(error) === "throttled")
            this.#spacingMs = Math.min(MAX_SPACING_MS, this.#spacingMs * 2);
        },
      )
      .then(() => {
        this.#inFlight -= 1;
        this.wake();
      });
    this.wake();
  }
}
