/** The Describe calls that only commands make, under the one retry policy. */
import { retry } from "../base/retry.ts";
import { clientConfig, type ClientConfig } from "./clients.ts";
import { AwsFailure } from "./failures.ts";

/** The SDK's own retries are off, so that `callAws` alone decides. */
export function commandClientConfig(region: string | undefined): ClientConfig & { maxAttempts: 1 } {
  return { ...clientConfig(region), maxAttempts: 1 };
}

/** A failure names `action`, because AWS's refusals do not always say which right was missing. */
export function callAws<Reply>(action: string, send: () => Promise<Reply>): Promise<Reply> {
  return retry(() =>
    send().catch((error: unknown) => {
      throw new AwsFailure(action, error);
    }),
  );
}
