import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import type { Filter, Tag } from "@aws-sdk/client-ec2";
import { Faults, type Injection } from "../faults.ts";
import { listen, LOOPBACK, shutDown } from "../loopback.ts";
import { Account } from "./account.ts";
import { AUTO_SCALING } from "./auto-scaling.ts";
import { EC2_READS } from "./ec2-reads.ts";
import { EC2_TAGS } from "./ec2-tags.ts";
import { decodeEksRequest, EKS, encodeEksResponse } from "./eks.ts";
import type { Context } from "./query.ts";
import { TokenBuckets } from "./token-buckets.ts";
import { AwsError, decodeRequest, encodeError, encodeResponse, type Service } from "./wire.ts";

export interface AwsCall {
  service: Service | "eks";
  action: string;
  region: string;
  /** The input, as it was given to the SDK. */
  params: {
    InstanceIds?: string[];
    Filters?: Filter[];
    Resources?: string[];
    Tags?: Tag[];
    [name: string]: unknown;
  };
  /** Every resource id that the call names, directly or in a filter. */
  ids: string[];
  /** Epoch milliseconds. */
  time: number;
  /** The error code, if the call failed. */
  error?: string;
}

export type AwsFault = {
  /** Only this action, such as `DescribeInstances`. */
  action?: string;
  when?: (call: AwsCall) => boolean;
  times?: number;
} & (
  | { kind: "throttle" | "unauthorized" }
  /** By default, a 500 `InternalError`. */
  | { kind: "error"; code?: string; status?: number }
  /** Says nothing until the fault is lifted. */
  | { kind: "hang" }
  /** Leaves out every other result, from the first, with no sign of it. */
  | { kind: "partial" }
  /** Fails EC2 calls that name an instance in the zone, and DescribeInstances that names none. */
  | { kind: "zone"; zone: string }
  /** Treats the resources as not existing yet. */
  | { kind: "invisible"; ids: string[] }
);

type Handler = (input: never, context: Context) => object;

const HANDLERS: Record<AwsCall["service"], Record<string, Handler>> = {
  ec2: { ...EC2_READS, ...EC2_TAGS },
  autoscaling: AUTO_SCALING,
  eks: EKS,
};

const DENIALS = {
  ec2: "UnauthorizedOperation",
  autoscaling: "AccessDenied",
  eks: "AccessDeniedException",
};

const DEFAULTS = { latencyMs: 0, pageSize: 1000, emptyPages: false, throttling: true };

/** EC2, Auto Scaling and EKS on loopback, over their real wire protocols. */
export class AwsSimulator extends Account {
  endpoint = "";
  readonly calls: AwsCall[] = [];
  latencyMs = DEFAULTS.latencyMs;
  /** The most results on a page, whatever the caller asks for. */
  pageSize = DEFAULTS.pageSize;
  /** Put an empty page, with a token, before each real one. */
  emptyPages = DEFAULTS.emptyPages;
  /** Enforce EC2's token buckets. */
  throttling = DEFAULTS.throttling;
  private readonly faults = new Faults<AwsFault>();
  private readonly buckets = new TokenBuckets();
  private readonly extraHandlers = new Map<string, Handler>();
  private readonly server = createServer({ keepAliveTimeout: 0 }, (request, response) => {
    this.serve(request, response).catch(() => response.destroy());
  });

  static async start(): Promise<AwsSimulator> {
    const aws = new AwsSimulator();
    aws.endpoint = `http://${LOOPBACK}:${await listen(aws.server)}`;
    return aws;
  }

  callsTo(...actions: string[]): AwsCall[] {
    return this.calls.filter(({ action }) => actions.includes(action));
  }

  /** When several faults apply to a call, the oldest wins. */
  inject(fault: AwsFault): Injection {
    return this.faults.add(fault);
  }

  /** Answers one more action, in the SDK's shapes, until the next reset. It may throw `AwsError`. */
  handle(action: string, handler: Handler): void {
    this.extraHandlers.set(action, handler);
  }

  /** Lifts every fault. */
  heal(): void {
    this.faults.liftAll();
  }

  /** Empties the call log and refills the token buckets. */
  forgetCalls(): void {
    this.calls.length = 0;
    this.buckets.refill();
  }

  reset(): void {
    this.clear();
    this.heal();
    this.forgetCalls();
    this.extraHandlers.clear();
    Object.assign(this, DEFAULTS);
  }

  stop(): Promise<void> {
    return shutDown(this.server);
  }

  private async serve(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const form = new URLSearchParams(await text(request));
    const delay = this.latencyMs > 0 ? sleep(this.latencyMs) : undefined;
    const scope = /Credential=[^/]+\/\d+\/([^/]+)\/([^/]+)\//;
    const [, region, signedFor] = scope.exec(request.headers.authorization ?? "") ?? [];
    const service = signedFor === "autoscaling" || signedFor === "eks" ? signedFor : "ec2";
    const eks = service === "eks" ? decodeEksRequest(request.url ?? "") : undefined;
    const action = eks?.action ?? form.get("Action") ?? "";
    const call: AwsCall = {
      service,
      action,
      region: region ?? "",
      params: {},
      ids: [],
      time: Date.now(),
    };
    this.calls.push(call);
    let body: string;
    try {
      if (!region) throw new AwsError("AuthFailure", "The request is not signed.", 401);
      call.params = (
        service === "eks" ? eks?.params : decodeRequest(service, form)
      ) as AwsCall["params"];
      call.ids = [...form.values()].filter((value) =>
        /^(i|vol|eni|sir|subnet|ami)-\w+$/.test(value),
      );
      const taken = this.faults.take((fault) => this.applies(fault, call));
      if (taken?.fault.kind === "hang") await taken.lifted;
      if (request.socket.destroyed) return;
      const output = this.answer(call, taken?.fault);
      body =
        service === "eks" ? encodeEksResponse(output) : encodeResponse(service, action, output);
    } catch (cause) {
      const error = cause instanceof AwsError ? cause : new AwsError("SimulatorBug", String(cause));
      call.error = error.code;
      response.statusCode = error.status;
      if (service === "eks") response.setHeader("x-amzn-errortype", error.code);
      body =
        service === "eks"
          ? encodeEksResponse({ message: error.message })
          : encodeError(service, error);
    }
    await delay;
    response.setHeader("content-type", eks ? "application/json" : "text/xml;charset=UTF-8");
    response.end(eks ? body : `<?xml version="1.0" encoding="UTF-8"?>\n${body}`);
  }

  private applies(fault: AwsFault, call: AwsCall): boolean {
    if ((fault.action ?? call.action) !== call.action || fault.when?.(call) === false) return false;
    const { ids } = call;
    if (fault.kind === "invisible")
      return ids.length === 0 || ids.some((id) => fault.ids.includes(id));
    if (fault.kind !== "zone") return true;
    if (ids.length === 0) return call.action === "DescribeInstances";
    return ids.some((id) => this.instances.get(id)?.Placement?.AvailabilityZone === fault.zone);
  }

  private answer(call: AwsCall, fault: AwsFault | undefined): object {
    const { service, action, region, params } = call;
    const error = fault && errorOf(fault, call);
    if (error) throw error;
    const limited = this.throttling && service === "ec2";
    if (limited && !this.buckets.take(region, action, params, performance.now())) {
      throw throttled(service);
    }
    const handler = this.extraHandlers.get(action) ?? HANDLERS[service][action];
    if (!handler) throw new AwsError("InvalidAction", `The simulator lacks ${action}.`);
    if (params.DryRun) throw new AwsError("DryRunOperation", "Request would have succeeded.", 412);
    return handler(params as never, {
      account: this,
      region,
      invisible: fault?.kind === "invisible" ? fault.ids : [],
      partial: fault?.kind === "partial",
      pageSize: this.pageSize,
      emptyPages: this.emptyPages,
    });
  }
}

function errorOf(fault: AwsFault, { service, action }: AwsCall): AwsError | undefined {
  switch (fault.kind) {
    case "throttle":
      return throttled(service);
    case "unauthorized": {
      return new AwsError(
        DENIALS[service],
        `You are not authorized to perform: ${service}:${action}`,
        403,
      );
    }
    case "error":
      return new AwsError(
        fault.code ?? "InternalError",
        "An error has occurred",
        fault.status ?? 500,
      );
    case "zone":
      return new AwsError("Unavailable", "The service is unavailable. Try again shortly.", 503);
    default:
      return undefined;
  }
}

function throttled(service: AwsCall["service"]): AwsError {
  if (service === "eks") return new AwsError("TooManyRequestsException", "Too Many Requests", 429);
  return service === "ec2"
    ? new AwsError("RequestLimitExceeded", "Request limit exceeded.", 503)
    : new AwsError("Throttling", "Rate exceeded");
}
