import type { Aws } from "../aws/lookups.ts";
import type { Clock } from "../base/clock.ts";
import type { Logger } from "../base/log.ts";
import type { Meter } from "../base/meter.ts";
import type { RetryPolicy } from "../base/retry.ts";
import type { KubeClient } from "../kube/client.ts";
import type { Leadership } from "../kube/lease.ts";
import type { Policy } from "../model/policy.ts";

/** What every part of the controller shares. */
export interface Context {
  /** Replaced when the config is reloaded. */
  policy: Policy;
  /** The config is empty and the fleet's records do not yet show that this is meant, so gates hold. */
  isConfigLost?: boolean;
  readonly kube: KubeClient;
  readonly aws: Aws;
  readonly leadership: Leadership;
  readonly log: Logger;
  readonly meter: Meter | undefined;
  readonly clock: Clock;
  readonly retries: RetryPolicy;
  readonly dryRun: boolean;
}
