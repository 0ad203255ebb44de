import type { AwsFailure } from "../aws/failures.ts";
import type { Logger } from "../base/log.ts";

const REPEAT_AFTER_MS = 60_000;

/** Logs AWS failures by action and not by node. A denied source is logged once, and others once a minute. */
export class AwsLog {
  /** When DescribeInstances last worked, by the wall clock. */
  lastGoodRead = 0;
  readonly #log: Logger;
  readonly #quietUntil = new Map<string, number>();

  constructor(log: Logger) {
    this.#log = log;
  }

  record(action: string, failure: AwsFailure | undefined): void {
    if (!failure) {
      if (action === "DescribeInstances") this.lastGoodRead = Date.now();
      return;
    }
    const name = `${action} ${failure.code}`;
    const isRepeat = performance.now() < (this.#quietUntil.get(name) ?? 0);
    this.#log[isRepeat ? "debug" : "warn"](
      { action, kind: failure.kind, error: failure.message },
      "an AWS call failed",
    );
    const isOptionalRight =
      failure.isDenied && action.startsWith("Describe") && action !== "DescribeInstances";
    if (!isRepeat)
      this.#quietUntil.set(name, isOptionalRight ? Infinity : performance.now() + REPEAT_AFTER_MS);
  }
}
