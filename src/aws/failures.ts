import { messageOf } from "../base/errors.ts";
import { CallError, isTransient } from "../base/retry.ts";

/** `rejected` means that AWS objects to the request, and `error` a fault, a timeout or no route. */
export type FailureKind = "throttled" | "denied" | "no-credentials" | "rejected" | "error";

const KINDS: readonly [RegExp, FailureKind][] = [
  [
    /^(RequestLimitExceeded|Throttling(Exception)?|TooManyRequestsException|RequestThrottled|EC2ThrottledException)$/,
    "throttled",
  ],
  [/^(UnauthorizedOperation|AccessDenied(Exception)?)$/, "denied"],
  [
    /^(AuthFailure|ExpiredToken(Exception)?|InvalidClientTokenId|UnrecognizedClientException|RequestExpired|SignatureDoesNotMatch)$/,
    "no-credentials",
  ],
];

/** The source of credentials failed, so no call was made. */
export class CredentialsError extends CallError {}

export class AwsFailure extends CallError {
  readonly kind: FailureKind;
  readonly code: string;

  constructor(action: string, cause: unknown) {
    const { name = "Error" } = cause as { name?: string };
    // The encoded part differs with every call, and would make each failure look new.
    const text = messageOf(cause).replace(/\s*Encoded authorization failure message:.*/s, "");
    const kind = classify(name, cause);
    super(`${action} failed: ${name === "Error" ? "" : `${name}: `}${text}`, {
      // EC2 can deny knowing a new resource for some minutes:
      // https://docs.aws.amazon.com/ec2/latest/devguide/eventual-consistency.html
      isTransient:
        kind === "throttled" || kind === "error" || name.endsWith("NotFound") || isTransient(cause),
      cause,
    });
    this.code = name;
    this.kind = kind;
  }

  get isDenied(): boolean {
    return this.kind === "denied";
  }

  /** EKS describes one item in a call, and reports a missing one as an error. */
  get isMissingItem(): boolean {
    return this.code === "ResourceNotFoundException";
  }
}

export function kindOf(error: unknown): FailureKind {
  return error instanceof AwsFailure ? error.kind : "error";
}

function classify(name: string, cause: unknown): FailureKind {
  if (cause instanceof CredentialsError) return "no-credentials";
  const status =
    (cause as { $metadata?: { httpStatusCode?: number } }).$metadata?.httpStatusCode ?? 0;
  const byStatus =
    status === 429 ? "throttled" : status >= 400 && status < 500 ? "rejected" : "error";
  return KINDS.find(([pattern]) => pattern.test(name))?.[1] ?? byStatus;
}
