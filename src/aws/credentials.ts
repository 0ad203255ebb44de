/**
 * Finds AWS credentials where the SDK would, and says which source that is. When a source fails,
 * the SDK's default chain goes on to the next one and reports only that none of them worked.
 */
import { defaultProvider } from "@aws-sdk/credential-provider-node";
import { parseKnownFiles } from "@smithy/core/config";
import type { AwsCredentialIdentityProvider } from "@smithy/types";
import { messageOf } from "../base/errors.ts";
import { CredentialsError } from "./failures.ts";

// The SDK allows the agent one second, but on a pod's first request the agent must itself call EKS.
const AGENT_TIMEOUT_MS = 10_000;
const POD_IDENTITY_HOSTS = /\/\/(169\.254\.170\.23|\[fd00:ec2::23\])[:/]/;
const PROFILE_CREDENTIALS =
  /^(aws_access_key_id|role_arn|credential_process|sso_session|sso_start_url|login_session)$/;
const TRANSIENT = /Timeout|ECONN|EAI_AGAIN|EHOSTUNREACH|Throttling|IDPCommunication|status: 5/;

type Provider = AwsCredentialIdentityProvider & { memoized?: boolean; invalidate?: unknown };

interface CredentialSource {
  /** For people. */
  name: string;
  open(): Promise<Provider>;
  /** Replaces the default chain's message, which says nothing about this source. */
  silence?: string;
}

/** Names the source of the credentials, without calling it. */
export async function describeCredentials(): Promise<string> {
  return (await findSource()).name;
}

export function credentialProvider(): Provider {
  let source: Promise<CredentialSource> | undefined;
  let opening: Promise<Provider> | undefined;
  let opened: Provider | undefined;
  const provide: Provider = async (properties) => {
    const found = await (source ??= findSource());
    try {
      opened ??= await (opening ??= found.open());
      return await opened(properties);
    } catch (error) {
      const cause = causeOf(found, error);
      const isTransient = TRANSIENT.test(cause);
      throw new CredentialsError(`no credentials from ${found.name}: ${cause}`, {
        isTransient,
        cause: error,
      });
    }
  };
  // The SDK's providers cache and refresh for themselves, and drop credentials that AWS rejects.
  provide.memoized = true;
  return Object.defineProperty(provide, "invalidate", { get: () => opened?.invalidate });
}

/** Follows the order of the SDK's default chain. */
async function findSource(): Promise<CredentialSource> {
  const { env } = process;
  // Callers retry, so STS gets one attempt.
  const init = { clientConfig: { maxAttempts: 1 } };
  const chain = async (): Promise<Provider> => defaultProvider(init);
  if (!env.AWS_PROFILE && env.AWS_ACCESS_KEY_ID && env.AWS_SECRET_ACCESS_KEY)
    return { name: "the environment (AWS_ACCESS_KEY_ID)", open: chain };

  const profile = env.AWS_PROFILE || "default";
  const settings = (await parseKnownFiles({}))[profile] ?? {};
  if (Object.keys(settings).some((key) => PROFILE_CREDENTIALS.test(key))) {
    const open = async (): Promise<Provider> =>
      (await import("@aws-sdk/credential-provider-ini")).fromIni(init);
    return { name: `the profile ${profile}`, open };
  }
  if (env.AWS_WEB_IDENTITY_TOKEN_FILE && env.AWS_ROLE_ARN)
    return { name: `IRSA (the role ${env.AWS_ROLE_ARN}, through STS)`, open: chain };

  const uri = env.AWS_CONTAINER_CREDENTIALS_RELATIVE_URI || env.AWS_CONTAINER_CREDENTIALS_FULL_URI;
  if (uri) {
    const isPodIdentity =
      POD_IDENTITY_HOSTS.test(uri) ||
      env.AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE?.includes("pods.eks.amazonaws.com");
    const open = async (): Promise<Provider> =>
      (await import("@aws-sdk/credential-provider-http")).fromHttp({
        timeout: AGENT_TIMEOUT_MS,
        maxRetries: 0,
      });
    const name = isPodIdentity
      ? "the EKS Pod Identity agent"
      : "the container credentials endpoint";
    return { name, open };
  }
  const remedy = env.AWS_PROFILE
    ? `the profile ${profile} does not exist or has no credentials`
    : "in a pod, set up EKS Pod Identity or IRSA; elsewhere, set AWS_PROFILE";
  return {
    name: "the instance's role (instance metadata)",
    open: chain,
    silence: `it is disabled or does not answer, and no other source is set up; ${remedy}`,
  };
}

function causeOf({ silence }: CredentialSource, error: unknown): string {
  const { name, Code, Message } = Object(error) as Record<string, string | undefined>;
  const message = messageOf(error);
  if (silence && message.includes("from any providers")) return silence;
  const kind = name === "Error" || name === "CredentialsProviderError" ? undefined : name;
  return [...new Set([kind, message, Code, Message])].filter(Boolean).join(": ");
}
