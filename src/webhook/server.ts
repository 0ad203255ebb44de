/** The admission webhook. It never denies: a review that it cannot serve leaves the node unchanged. */
import { createHash, timingSafeEqual } from "node:crypto";
import type { IncomingMessage, ServerResponse } from "node:http";
import { createServer, type Server } from "node:https";
import { pause } from "../base/clock.ts";
import { messageOf } from "../base/errors.ts";
import type { AdmissionOutcome } from "../base/meter.ts";
import type { Context } from "../controller/context.ts";
import type { Operation } from "../model/changes.ts";
import { admit } from "./admit.ts";
import { followCertificate, readCertificate } from "./certificate.ts";
import { queueConnections } from "./connection-queue.ts";
import {
  BodyBudget,
  declaredBytes,
  MAX_BODY_BYTES,
  parseReview,
  readBody,
  type AdmissionRequest,
} from "./review.ts";

const DEADLINE_MS = 1_000;
const MAX_IN_FLIGHT = 256;
const MAX_CONNECTIONS = 1024;
const SLOW_CLIENT_MS = 5_000;
const REPEAT_LOG_MS = 5 * 60_000;
const MAX_NODE_NAME_LENGTH = 253;

const REFUSALS = {
  400: "the body is not an AdmissionReview",
  404: "the path or its token is wrong",
  405: "the method is not POST",
  413: `the body is over ${MAX_BODY_BYTES / 1024} KiB`,
  503: "too many large reviews arrived at once",
};

export interface WebhookOptions {
  certDir: string;
  token: string | undefined;
}

interface Decision {
  outcome: AdmissionOutcome;
  operations?: Operation[];
  error?: string;
}

export async function createWebhookServer(
  context: Context,
  { certDir, token }: WebhookOptions,
  stop: AbortSignal,
): Promise<Server> {
  const webhook = new Webhook(context, token);
  const certificate = await readCertificate(certDir);
  const server = createServer(
    {
      ...certificate,
      pauseOnConnect: true,
      handshakeTimeout: SLOW_CLIENT_MS,
      requestTimeout: SLOW_CLIENT_MS,
      headersTimeout: SLOW_CLIENT_MS,
      connectionsCheckingInterval: 1_000,
      // The API server closes an idle connection after 90 s. If we closed first, a request could be lost.
      keepAliveTimeout: 120_000,
    },
    (incoming, response) => void webhook.serve(incoming, response).catch(() => response.destroy()),
  );
  server.maxConnections = MAX_CONNECTIONS;
  queueConnections(server);
  void followCertificate(server, certDir, certificate, context.log, stop);
  return server;
}

class Webhook {
  readonly #context: Context;
  readonly #expectedPath: Buffer;
  readonly #bodies = new BodyBudget();
  /** Lookups that outlive their deadline count too, or a hanging EC2 would let them pile up. */
  #inFlight = 0;
  readonly #logged = new Set<string>();
  #loggedSince = performance.now();

  constructor(context: Context, token: string | undefined) {
    this.#context = context;
    this.#expectedPath = digest(token === undefined ? "/mutate" : `/mutate/${token}`);
  }

  async serve(incoming: IncomingMessage, response: ServerResponse): Promise<void> {
    const started = performance.now();
    if (!timingSafeEqual(digest(incoming.url?.split("?")[0] ?? ""), this.#expectedPath))
      return this.#refuse(response, 404);
    if (incoming.method !== "POST") return this.#refuse(response, 405);
    const bytes = declaredBytes(incoming);
    if (bytes > MAX_BODY_BYTES) return this.#refuse(response, 413);
    const release = this.#bodies.reserve(bytes);
    if (!release) {
      this.#context.meter?.admission("overloaded", 0);
      return this.#refuse(response, 503);
    }
    try {
      const body = await readBody(incoming);
      if (body === undefined) return this.#refuse(response, 413);
      const request = parseReview(body);
      if (!request) return this.#refuse(response, 400);

      const lookup = this.#decide(request);
      const decision = await withDeadline(lookup);
      respond(response, request, decision);
      if (!request.dryRun) this.#record(request, decision, (performance.now() - started) / 1000);
      // A lookup that is past its deadline still holds the node, and so keeps its room.
      await lookup;
    } finally {
      release();
    }
  }

  async #decide({ operation, kind, object }: AdmissionRequest): Promise<Decision> {
    if (operation !== "CREATE" || kind?.kind !== "Node") return { outcome: "unchanged" };
    if (this.#inFlight >= MAX_IN_FLIGHT) return { outcome: "overloaded" };
    this.#inFlight += 1;
    try {
      const { policy, aws, dryRun, isConfigLost } = this.#context;
      const operations = await admit(policy, aws, object, isConfigLost);
      if (operations.length === 0 || dryRun) return { outcome: "unchanged" };
      return { outcome: "patched", operations };
    } catch (error) {
      return { outcome: "error", error: messageOf(error) };
    } finally {
      this.#inFlight -= 1;
    }
  }

  #record({ object }: AdmissionRequest, { outcome, error }: Decision, seconds: number): void {
    const { meter, log } = this.#context;
    meter?.admission(outcome, seconds);
    // The API server validates the name only after admission, so it can have any length.
    const node = String(object?.metadata?.name ?? "").slice(0, MAX_NODE_NAME_LENGTH);
    const level = this.#isNews(`${outcome} ${node}`) ? "info" : "debug";
    log[level]({ node, outcome, error }, "admitted node");
  }

  /** The API server ignores a refusal, so only this warning shows that its token is out of date. */
  #refuse(response: ServerResponse, status: keyof typeof REFUSALS): void {
    response.writeHead(status, { connection: "close" }).end();
    if (this.#isNews(String(status)))
      this.#context.log.warn({ status, reason: REFUSALS[status] }, "the webhook refused a request");
  }

  /** True once for each subject in five minutes, so that a kubelet that retries cannot flood the log. */
  #isNews(subject: string): boolean {
    if (performance.now() - this.#loggedSince > REPEAT_LOG_MS) {
      this.#logged.clear();
      this.#loggedSince = performance.now();
    }
    if (this.#logged.has(subject)) return false;
    // A slice of a long name would keep the whole name in memory, and a copy does not.
    this.#logged.add(structuredClone(subject));
    return true;
  }
}

async function withDeadline(lookup: Promise<Decision>): Promise<Decision> {
  const timer = new AbortController();
  const late = pause(DEADLINE_MS, timer.signal).then((): Decision => ({ outcome: "deadline" }));
  return Promise.race([lookup, late]).finally(() => timer.abort());
}

function respond(
  response: ServerResponse,
  { uid }: AdmissionRequest,
  { operations }: Decision,
): void {
  const patch = operations && {
    patchType: "JSONPatch",
    patch: Buffer.from(JSON.stringify(operations)).toString("base64"),
  };
  const review = {
    apiVersion: "admission.k8s.io/v1",
    kind: "AdmissionReview",
    response: { uid, allowed: true, ...patch },
  };
  response.writeHead(200, { "content-type": "application/json" }).end(JSON.stringify(review));
}

/** Digests have equal lengths, so comparing them takes the same time whatever was guessed. */
function digest(text: string): Buffer {
  return createHash("sha256").update(text).digest();
}
