import type { Aws } from "../aws/lookups.ts";
import type { Logger } from "../base/log.ts";
import type { Meter } from "../base/meter.ts";
import type { KubeClient } from "../kube/client.ts";
import type { Leadership } from "../kube/lease.ts";
import type { Policy } from "../model/policy.ts";

/** What every part of the controller shares. */
export interface Context {
  /** Replaced when the config is reloaded. */
  policy: Policy;
  readonly kube: KubeClient;
  readonly aws: Aws;
  readonly leadership: Leadership;
  readonly log: Logger;
  readonly meter: Meter | undefined;
  readonly dryRun: boolean;
  /** One pass: nothing is scheduled for later, and a failure is retried only a few times. */
  readonly once: boolean;
}

const ATTEMPTS_IN_ONE_PASS = 6;

export function mayRetry({ once }: Context, failures: number): boolean {
  return !once || failures < ATTEMPTS_IN_ONE_PASS;
}
