import { messageOf } from "../base/errors.ts";
import { CallError } from "../base/retry.ts";

/** `rejected`: AWS objects to something in the request. `error`: a fault, a timeout or no route. */
export type FailureKind = "throttled" | "denied" | "no-credentials" | "rejected" | "error";

const KINDS: readonly [RegExp, FailureKind][] = [
  [
    /^(RequestLimitExceeded|Throttling(Exception)?|TooManyRequestsException|RequestThrottled|EC2ThrottledException)$/,
    "throttled",
  ],
  [/^(UnauthorizedOperation|AccessDenied(Exception)?)$/, "denied"],
  [
    /^(AuthFailure|CredentialsProviderError|ExpiredToken|InvalidClientTokenId|RequestExpired|SignatureDoesNotMatch)$/,
    "no-credentials",
  ],
];

export class AwsFailure extends CallError {
  readonly kind: FailureKind;
  readonly code: string;

  constructor(action: string, cause: unknown) {
    const { name = "Error", $metadata } = cause as {
      name?: string;
      $metadata?: { httpStatusCode?: number };
    };
    // The encoded part differs with every call, and would make each failure look new.
    const text = messageOf(cause).replace(/\s*Encoded authorization failure message:.*/s, "");
    const status = $metadata?.httpStatusCode ?? 0;
    const kind =
      KINDS.find(([pattern]) => pattern.test(name))?.[1] ??
      (status >= 400 && status < 500 ? "rejected" : "error");
    super(`${action} failed: ${name === "Error" ? "" : `${name}: `}${text}`, {
      // EC2 can deny knowing a new resource for some minutes.
      isTransient: kind === "throttled" || kind === "error" || name.endsWith("NotFound"),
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
