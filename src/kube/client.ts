/** HTTP to the API server: kept-alive connections, fresh credentials, and a deadline on everything. */
import http, { type IncomingMessage } from "node:http";
import https, { type RequestOptions } from "node:https";
import { createSecureContext } from "node:tls";
import { urlToHttpOptions } from "node:url";
import { systemClock } from "../base/clock.ts";
import { messageOf } from "../base/errors.ts";
import type { Meter } from "../base/meter.ts";
import { CallError, retry } from "../base/retry.ts";
import { VERSION } from "../base/version.ts";
import { ConcurrencyLimit } from "./concurrency-limit.ts";
import { findTarget, type TargetOptions } from "./find-target.ts";
import { listReader, type BodyReader } from "./protobuf-stream.ts";
import { decode, PROTOBUF, STATUS, type FieldReader } from "./protobuf.ts";
import type { Target } from "./target.ts";

const CREDENTIALS_TTL_MS = 10_000;
const CREDENTIALS_TIMEOUT_MS = 60_000;
const DEFAULT_TIMEOUT_MS = 15_000;
const IDLE_CONNECTION_MS = 60_000;
const UNTRUSTED_SERVER = /certificate/;

export interface Request {
  /** Names the call in errors and metrics: `patch nodes`. */
  action: string;
  method?: "GET" | "POST" | "PUT" | "PATCH";
  path: string;
  query?: Record<string, string | undefined>;
  body?: unknown;
  /** Reads the answer from protobuf, which is then asked for. A server may still answer in JSON. */
  protobuf?: FieldReader;
  /** The answer is a list, of which `protobuf` reads one item. */
  isList?: boolean;
  isMetadataOnly?: boolean;
  /** How long the server may stay silent. */
  timeoutMs?: number;
  signal?: AbortSignal;
  /** The right is optional, so a denial is no fault for the metrics to count. */
  isOptional?: boolean;
  /** Goes ahead of other requests while the API server throttles us. */
  isVital?: boolean;
  /** Runs at the last moment before sending, and may throw to call the request off. */
  guard?: () => void;
}

export interface Status {
  code?: number;
  message?: string;
  details?: { causes?: { reason?: string }[] };
}

/** The API server answered, and said no. */
export class ApiError extends CallError {
  readonly code: number;
  readonly status: Status;

  constructor(action: string, code: number, status: Status, retryAfter = "") {
    super(`cannot ${action}: ${status.message ?? "no message"} (HTTP ${code})`, {
      isTransient: code === 429 || code >= 500,
      retryAfterMs: Math.min(Number(retryAfter) || 0, 60) * 1000,
    });
    this.code = code;
    this.status = status;
  }
}

export function hasCode(error: unknown, ...codes: number[]): error is ApiError {
  return error instanceof ApiError && codes.includes(error.code);
}

export class KubeClient {
  readonly #target: Target;
  readonly #meter: Meter | undefined;
  readonly #concurrency = new ConcurrencyLimit(systemClock);
  #agent: { instance: http.Agent; identity: string } | undefined;
  #session: Promise<RequestOptions> | undefined;
  #sessionEnds = 0;
  #wasRejected = false;

  static async connect(options: TargetOptions, meter?: Meter): Promise<KubeClient> {
    return new KubeClient(await findTarget(options), meter);
  }

  private constructor(target: Target, meter: Meter | undefined) {
    this.#target = target;
    this.#meter = meter;
  }

  get namespace(): string {
    return this.#target.namespace;
  }

  get server(): string {
    return this.#target.server.origin;
  }

  /** Like `call`, with the retries that a command makes. The controller's queues make their own. */
  read<Result>(request: Request): Promise<Result> {
    return retry(() => this.call<Result>(request), { signal: request.signal });
  }

  async call<Result>(request: Request): Promise<Result> {
    const response = await this.open(request);
    try {
      const { protobuf, isList } = request;
      const reader =
        protobuf && isList && isProtobuf(response)
          ? listReader(protobuf)
          : whole((body) => parseBody(response, body, protobuf));
      return (await readBody(response, reader)) as Result;
    } catch (error) {
      throw new CallError(`cannot ${request.action}: the answer broke off: ${messageOf(error)}`, {
        isTransient: true,
        cause: error,
      });
    }
  }

  /** Like `call`, but a missing object is `undefined`. */
  async find<Result>(request: Request): Promise<Result | undefined> {
    try {
      return await this.call<Result>(request);
    } catch (error) {
      if (hasCode(error, 404)) return undefined;
      throw error;
    }
  }

  /** Resolves with the body still to be read. */
  async open(request: Request, isRetry = false): Promise<IncomingMessage> {
    const session = this.#currentSession();
    const options = await session;
    const release = await this.#concurrency.acquire(request.isVital ?? false);
    let response: IncomingMessage | undefined;
    try {
      request.guard?.();
      response = await this.#send(options, request).catch((error: unknown) => {
        this.#meter?.apiCall("kubernetes", request.action, "error");
        throw new CallError(`cannot ${request.action} at ${this.server}: ${messageOf(error)}`, {
          isTransient: !UNTRUSTED_SERVER.test(messageOf(error)),
          cause: error,
        });
      });
    } finally {
      release(response?.statusCode === 429);
    }
    const code = response.statusCode ?? 0;
    const outcome =
      code === 429
        ? "throttled"
        : code === 401 || (code === 403 && !request.isOptional)
          ? "denied"
          : code >= 500
            ? "error"
            : "ok";
    this.#meter?.apiCall("kubernetes", request.action, outcome);
    if (code < 300) return response;

    const status = await readBody(
      response,
      whole((body) => parseStatus(response, body)),
    ).catch((): Status => ({}));
    if (code === 401 && !isRetry) {
      if (this.#session === session) [this.#sessionEnds, this.#wasRejected] = [0, true];
      return this.open(request, true);
    }
    throw new ApiError(request.action, code, status, response.headers["retry-after"]);
  }

  #send(session: RequestOptions, request: Request): Promise<IncomingMessage> {
    const { method = "GET", query = {}, timeoutMs = DEFAULT_TIMEOUT_MS } = request;
    const given = Object.entries(query).filter(
      (entry): entry is [string, string] => entry[1] !== undefined,
    );
    const search = given.length > 0 ? `?${new URLSearchParams(given).toString()}` : "";
    const body = request.body === undefined ? undefined : encodeAsGo(request.body);
    const headers = {
      ...(session.headers as http.OutgoingHttpHeaders),
      accept: acceptHeader(request),
      "content-type": method === "PATCH" ? "application/json-patch+json" : "application/json",
    };
    const path = `${session.path}${request.path}${search}`;
    return new Promise((resolve, reject) => {
      const transport = session.protocol === "http:" ? http : https;
      const outgoing = transport.request({
        ...session,
        method,
        path,
        headers,
        timeout: timeoutMs,
        signal: request.signal,
      });
      let incoming: IncomingMessage | undefined;
      outgoing.on("response", (response) => resolve((incoming = response)));
      outgoing.on("error", reject);
      outgoing.on("timeout", () => {
        (incoming ?? outgoing).destroy(new Error(`no answer for ${timeoutMs / 1000} s`));
        // Whatever silenced this connection has probably silenced the idle ones too.
        for (const socket of Object.values(this.#agent?.instance.freeSockets ?? {}).flat())
          socket?.destroy();
      });
      outgoing.end(body);
    });
  }

  /** Concurrent requests share one lookup, or each would run its own `aws eks get-token`. */
  #currentSession(): Promise<RequestOptions> {
    if (this.#session && performance.now() < this.#sessionEnds) return this.#session;
    this.#sessionEnds = Infinity;
    const session = this.#openSession();
    this.#session = session;
    session.then(
      () => (this.#sessionEnds = performance.now() + CREDENTIALS_TTL_MS),
      () => (this.#sessionEnds = 0),
    );
    return session;
  }

  async #openSession(): Promise<RequestOptions> {
    const renew = this.#wasRejected;
    this.#wasRejected = false;
    const tooSlow = new Promise<never>((_, reject) => {
      AbortSignal.timeout(CREDENTIALS_TIMEOUT_MS).onabort = () =>
        reject(new Error("the credential plugin gave no answer"));
    });
    const { ca, cert, key, agent, headers, ...rest } = await Promise.race([
      this.#target.authenticate(renew),
      tooSlow,
    ]).catch((error: unknown) => {
      throw new Error(`cannot get Kubernetes credentials: ${messageOf(error).trim()}`, {
        cause: error,
      });
    });
    const { protocol, hostname, port } = urlToHttpOptions(this.#target.server);
    return {
      ...rest,
      protocol,
      hostname,
      port,
      path: this.#target.server.pathname.replace(/\/$/, ""),
      headers: {
        ...(headers as http.OutgoingHttpHeaders),
        "user-agent": `eks-node-labeler/${VERSION}`,
      },
      agent: agent ?? this.#agentFor({ ca, cert, key }),
    };
  }

  /** One TLS context for all connections: passing certificates with each request is far slower. */
  #agentFor(tls: Pick<RequestOptions, "ca" | "cert" | "key">): http.Agent {
    const identity = JSON.stringify([tls.ca?.toString(), tls.cert?.toString()]);
    if (this.#agent?.identity !== identity) {
      const pooling = { keepAlive: true, timeout: IDLE_CONNECTION_MS };
      const instance =
        this.#target.server.protocol === "http:"
          ? new http.Agent(pooling)
          : new https.Agent({ ...pooling, secureContext: createSecureContext(tls) });
      // Agent.getName() builds a pool key on each request. We have one host, so return a constant.
      instance.getName = (): string => "api";
      this.#agent = { instance, identity };
    }
    return this.#agent.instance;
  }
}

/** The API server runs a patch's `test` on JSON that is still encoded, so we escape text as Go does. */
function encodeAsGo(value: unknown): string {
  return JSON.stringify(value).replace(
    /[<>&\u2028\u2029]/g,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
}

function readBody<Result>(response: IncomingMessage, reader: BodyReader<Result>): Promise<Result> {
  return new Promise((resolve, reject) => {
    const attempt = (step: () => void): void => {
      try {
        step();
      } catch (error) {
        reject(error);
        response.destroy();
      }
    };
    response.on("data", (chunk: Buffer) => attempt(() => reader.push(chunk)));
    response.on("end", () => attempt(() => resolve(reader.end())));
    response.on("error", reject);
  });
}

/** The chunks are let go of at once, since the finished request would keep them until the next full collection. */
function whole<Result>(parse: (body: Buffer) => Result): BodyReader<Result> {
  const chunks: Buffer[] = [];
  return {
    push: (chunk) => void chunks.push(chunk),
    end: () => parse(Buffer.concat(chunks.splice(0))),
  };
}

function acceptHeader({ protobuf, isMetadataOnly }: Request): string {
  const form = isMetadataOnly ? ";as=PartialObjectMetadata;g=meta.k8s.io;v=v1" : "";
  return protobuf ? `${PROTOBUF}${form},application/json` : "application/json";
}

export function isProtobuf({ headers }: IncomingMessage): boolean {
  return headers["content-type"]?.startsWith(PROTOBUF) ?? false;
}

function parseBody<Result>(
  response: IncomingMessage,
  body: Buffer,
  protobuf?: FieldReader,
): Result {
  return protobuf && isProtobuf(response) ? decode(protobuf, body) : JSON.parse(body.toString());
}

function parseStatus(response: IncomingMessage, body: Buffer): Status {
  try {
    return { ...parseBody<Status>(response, body, STATUS) };
  } catch {
    return { message: body.toString().trim().slice(0, 200) };
  }
}
