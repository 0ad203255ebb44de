import type { IncomingMessage, ServerResponse } from "node:http";
import { Agent, createServer, request as httpsRequest, type Server } from "node:https";
import { buffer } from "node:stream/consumers";
import { Faults, type Injection } from "../faults.ts";
import { listen, LOOPBACK, shutDown } from "../loopback.ts";
import type { ControlPlane } from "./control-plane.ts";
import { endOfFrames, expiryFrame } from "./frames.ts";

export type Verb = "get" | "list" | "watch" | "create" | "update" | "patch" | "delete";

export interface KubeRequest {
  verb: Verb;
  /** Such as `nodes`, `nodes/status` or `leases`. */
  resource: string;
  name?: string;
  /** With its query. */
  path: string;
  headers: IncomingMessage["headers"];
  body: string;
  /** Epoch milliseconds. */
  time: number;
  /** Unset until it is answered. */
  status?: number;
}

/** Picks requests by their fields or by a predicate. */
export type RequestMatch =
  Partial<Pick<KubeRequest, "verb" | "resource" | "name">> | ((request: KubeRequest) => boolean);

export type KubeFault = { match?: RequestMatch; times?: number } & (
  | { kind: "status"; status: number; retryAfterSeconds?: number }
  /** Closes the connection. The API server sees nothing. */
  | { kind: "drop" }
  /** Lets the request take effect, then closes the connection. */
  | { kind: "drop-reply" }
  /** Says nothing until the fault is lifted, then forwards the request. */
  | { kind: "hold" }
);

const WRITE_VERBS: Record<string, Verb> = {
  POST: "create",
  PUT: "update",
  PATCH: "patch",
  DELETE: "delete",
};

/** Stands between a client and the API server, to record requests and inject faults. */
export class KubeProxy {
  readonly requests: KubeRequest[] = [];
  url = "";
  private readonly faults = new Faults<KubeFault>();
  /** Each open watch, and whether events still reach it. */
  private readonly watches = new Map<ServerResponse, { live: boolean; isProtobuf: boolean }>();
  private readonly server: Server;
  private readonly agent: Agent;
  private readonly cluster: ControlPlane;

  private constructor(cluster: ControlPlane) {
    this.cluster = cluster;
    this.agent = new Agent({ ca: cluster.certificate.cert, keepAlive: true });
    // Like the API server, it does not close idle connections under a client's feet.
    this.server = createServer({ ...cluster.certificate, keepAliveTimeout: 0 }, (from, to) => {
      this.serve(from, to).catch(() => to.destroy());
    });
  }

  static async start(cluster: ControlPlane): Promise<KubeProxy> {
    const proxy = new KubeProxy(cluster);
    proxy.url = `https://${LOOPBACK}:${await listen(proxy.server)}`;
    return proxy;
  }

  matching(match: RequestMatch): KubeRequest[] {
    return this.requests.filter((request) => matches(match, request));
  }

  /** Every attempt to change something, or to change one kind of resource. */
  writes(resource?: string): KubeRequest[] {
    const verbs = Object.values(WRITE_VERBS);
    return this.matching({ resource }).filter(
      ({ verb, path }) => verbs.includes(verb) && !path.includes("dryRun=All"),
    );
  }

  get openWatches(): number {
    return this.watches.size;
  }

  inject(fault: KubeFault): Injection {
    return this.faults.add(fault);
  }

  /** Holds the next matching request: await `hit`, race it, then `lift()`. */
  hold(match: RequestMatch): Injection {
    return this.inject({ kind: "hold", match, times: 1 });
  }

  /** Ends each open watch with an ERROR event of 410, inside its HTTP 200. */
  expireWatches(): void {
    const event = `${JSON.stringify({ type: "ERROR", object: failure(410, "Expired") })}\n`;
    for (const [response, watch] of this.watches) {
      watch.live = false;
      if (!response.writableEnded) response.end(watch.isProtobuf ? expiryFrame() : event);
    }
  }

  /** Leaves each open watch connected but mute for ever. Later watches work. */
  silenceWatches(): void {
    for (const watch of this.watches.values()) watch.live = false;
  }

  dropConnections(): void {
    this.server.closeAllConnections();
  }

  /** Lifts every fault. */
  heal(): void {
    this.faults.liftAll();
  }

  forgetRequests(): void {
    this.requests.length = 0;
  }

  async stop(): Promise<void> {
    await shutDown(this.server);
    this.agent.destroy();
  }

  private async serve(from: IncomingMessage, to: ServerResponse): Promise<void> {
    const body = await buffer(from);
    const request = describeRequest(from, body);
    this.requests.push(request);
    const taken = this.faults.take(({ match = {} }) => matches(match, request));
    const fault = taken?.fault;
    if (fault?.kind === "hold") await taken?.lifted;
    if (fault?.kind === "drop" || from.socket.destroyed) return void to.destroy();
    if (fault?.kind === "status") {
      request.status = fault.status;
      if (fault.retryAfterSeconds !== undefined)
        to.setHeader("retry-after", fault.retryAfterSeconds);
      to.writeHead(fault.status, { "content-type": "application/json" });
      return void to.end(JSON.stringify(failure(fault.status, "Injected")));
    }

    const reply = await new Promise<IncomingMessage>((resolve, reject) => {
      const options = { method: from.method, headers: from.headers, agent: this.agent };
      httpsRequest(this.cluster.server + request.path, options, resolve)
        .on("error", reject)
        .end(body);
    });
    request.status = reply.statusCode ?? 502;
    if (fault?.kind === "drop-reply" || from.socket.destroyed) {
      reply.destroy();
      return void to.destroy();
    }
    to.writeHead(request.status, reply.headers).on("close", () => reply.destroy());
    if (request.verb === "watch" && request.status === 200) this.relayWatch(reply, to);
    else reply.on("error", () => to.destroy()).pipe(to);
  }

  /** Relays whole events only, so that an injected event never lands inside a real one. */
  private relayWatch(reply: IncomingMessage, to: ServerResponse): void {
    const isProtobuf = reply.headers["content-type"]?.includes("protobuf") ?? false;
    const watch = { live: true, isProtobuf };
    this.watches.set(to, watch);
    to.on("close", () => this.watches.delete(to)).flushHeaders();
    let pending = Buffer.alloc(0);
    reply
      .on("data", (chunk: Buffer) => {
        if (!watch.live) return;
        pending = Buffer.concat([pending, chunk]);
        const end = isProtobuf ? endOfFrames(pending) : pending.lastIndexOf("\n") + 1;
        if (end > 0) to.write(pending.subarray(0, end));
        pending = pending.subarray(end);
      })
      .on("end", () => watch.live && to.end())
      .on("error", () => watch.live && to.destroy());
  }
}

function describeRequest(from: IncomingMessage, body: Buffer): KubeRequest {
  const path = from.url ?? "/";
  const { pathname, searchParams } = new URL(path, `https://${LOOPBACK}`);
  const [kind = "", name, subresource] = pathname
    .replace(/^\/(api|apis\/[^/]+)\/[^/]+\/(namespaces\/[^/]+\/)?/, "")
    .split("/");
  const watching = ["1", "true"].includes(searchParams.get("watch") ?? "");
  return {
    verb: WRITE_VERBS[from.method ?? ""] ?? (watching ? "watch" : name ? "get" : "list"),
    resource: subresource ? `${kind}/${subresource}` : kind,
    name,
    path,
    headers: from.headers,
    body: body.toString(),
    time: Date.now(),
  };
}

function matches(match: RequestMatch, request: KubeRequest): boolean {
  if (typeof match === "function") return match(request);
  return (["verb", "resource", "name"] as const).every(
    (field) => match[field] === undefined || match[field] === request[field],
  );
}

function failure(code: number, reason: string): object {
  const message = "a fault injected by the sandbox";
  return {
    kind: "Status",
    apiVersion: "v1",
    metadata: {},
    status: "Failure",
    message,
    reason,
    code,
  };
}
