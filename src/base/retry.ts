/** The one retry policy: which failures are worth another try, how many, and how far apart. */
import { backoffMs } from "./backoff.ts";
import { pause, type Clock } from "./clock.ts";

/** A command makes this many attempts, over about six seconds. The controller never gives up. */
const COMMAND_ATTEMPTS = 6;

/** A call to Kubernetes or AWS failed. */
export class CallError extends Error {
  /** Whether the same call may succeed later without anyone changing anything. */
  readonly isTransient: boolean;
  /** How long the server asked us to wait. */
  readonly retryAfterMs: number;

  constructor(
    message: string,
    options: { isTransient: boolean; retryAfterMs?: number; cause?: unknown },
  ) {
    super(message, { cause: options.cause });
    this.isTransient = options.isTransient;
    this.retryAfterMs = options.retryAfterMs ?? 0;
  }
}

/** Another writer got there first. The work is planned again on what is there now. */
export class Conflict extends CallError {
  constructor(message: string) {
    super(message, { isTransient: true });
  }
}

/** True for throttling, a server's fault, a timeout or a lost race. False for a denial or a bug. */
export function isTransient(error: unknown): boolean {
  return error instanceof CallError && error.isTransient;
}

export function retryAfterOf(error: unknown): number {
  return error instanceof CallError ? error.retryAfterMs : 0;
}

/** Whether to try again after `error`, which is the last of `failures` in a row. */
export type RetryPolicy = (error: unknown, failures: number) => boolean;

/** For commands, which must end. */
export const retryBriefly: RetryPolicy = (error, failures) =>
  isTransient(error) && failures < COMMAND_ATTEMPTS;

/** For the controller, since someone may grant a right or mend a webhook at any time. */
export const retryAlways: RetryPolicy = () => true;

/** Runs `attempt` until it succeeds or `retryBriefly` gives up, and then throws the last error. */
export async function retry<Result>(
  attempt: () => Promise<Result>,
  { signal, clock }: { signal?: AbortSignal; clock?: Clock } = {},
): Promise<Result> {
  for (let failures = 1; ; failures++) {
    try {
      return await attempt();
    } catch (error) {
      if (!retryBriefly(error, failures)) throw error;
      const waitMs = Math.max(retryAfterOf(error), backoffMs(failures - 1));
      if (!(await pause(waitMs, signal, clock))) throw error;
    }
  }
}
