/** The admission webhook. Whatever goes wrong, the answer is "allowed". */
import { createHash, timingSafeEqual } from "node:crypto";
import type { IncomingMessage, ServerResponse } from "node:http";
import { createServer, type Server } from "node:https";
import { messageOf } from "../base/errors.ts";
import type { AdmissionOutcome } from "../base/meter.ts";
import type { Context } from "../controller/context.ts";
import type { Operation } from "../model/changes.ts";
import type { KubeNode } from "../model/node.ts";
import { admit } from "./admit.ts";
import { followCertificate, readCertificate } from "./certificate.ts";

const DEADLINE_MS = 1_000;
// A kubelet registers with a few KiB.
const MAX_BODY_BYTES = 512 * 1024;
const MAX_IN_FLIGHT = 256;
const MAX_CONNECTIONS = 1024;
const SLOW_CLIENT_MS = 5_000;
const WARN_EVERY_MS = 5 * 60_000;

const REFUSALS = {
  400: "the body is not an AdmissionReview",
  404: "the path or its token is wrong",
  405: "the method is not POST",
  413: `the body is over ${MAX_BODY_BYTES / 1024} KiB`,
};

export interface WebhookOptions {
  certDir: string;
  token: string | undefined;
}

interface AdmissionRequest {
  uid: string;
  operation?: string;
  kind?: { kind?: string };
  dryRun?: boolean;
  object: KubeNode;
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
  const expectedPath = digest(token === undefined ? "/mutate" : `/mutate/${token}`);
  // Lookups that outlive their deadline count too, or a hanging EC2 would let them pile up.
  let inFlight = 0;
  const lastWarned = new Map<number, number>();

  async function decide(request: AdmissionRequest): Promise<Decision> {
    if (request.operation !== "CREATE" || request.kind?.kind !== "Node")
      return { outcome: "unchanged" };
    if (inFlight >= MAX_IN_FLIGHT) return { outcome: "overloaded" };
    inFlight += 1;
    const patch = admit(context.policy, context.aws, request.object, context.isConfigLost).finally(
      () => (inFlight -= 1),
    );
    let timer: NodeJS.Timeout | undefined;
    try {
      const operations = await Promise.race([
        patch,
        new Promise<void>((resolve) => (timer = setTimeout(resolve, DEADLINE_MS))),
      ]);
      if (!operations) return { outcome: "deadline" };
      if (operations.length === 0 || context.dryRun) return { outcome: "unchanged" };
      return { outcome: "patched", operations };
    } catch (error) {
      return { outcome: "error", error: messageOf(error) };
    } finally {
      clearTimeout(timer);
    }
  }

  async function serve(incoming: IncomingMessage, response: ServerResponse): Promise<void> {
    const started = performance.now();
    const refuse = (status: keyof typeof REFUSALS): void => {
      response.writeHead(status, { connection: "close" }).end();
      // The API server ignores a refusal, so only this shows that its token is out of date.
      if (started - (lastWarned.get(status) ?? -Infinity) < WARN_EVERY_MS) return;
      lastWarned.set(status, started);
      context.log.warn({ status, reason: REFUSALS[status] }, "the webhook refused a request");
    };
    if (!timingSafeEqual(digest(incoming.url?.split("?")[0] ?? ""), expectedPath))
      return refuse(404);
    if (incoming.method !== "POST") return refuse(405);
    const body = await readBody(incoming);
    if (body === undefined) return refuse(413);
    const request = parseReview(body);
    if (!request) return refuse(400);

    const { outcome, operations, error } = await decide(request);
    const patch = operations && {
      patchType: "JSONPatch",
      patch: Buffer.from(JSON.stringify(operations)).toString("base64"),
    };
    const review = {
      apiVersion: "admission.k8s.io/v1",
      kind: "AdmissionReview",
      response: { uid: request.uid, allowed: true, ...patch },
    };
    response.writeHead(200, { "content-type": "application/json" }).end(JSON.stringify(review));
    if (request.dryRun) return;
    context.meter?.admission(outcome, (performance.now() - started) / 1000);
    context.log.info({ node: request.object?.metadata?.name, outcome, error }, "admitted node");
  }

  const certificate = await readCertificate(certDir);
  const timeouts = {
    handshakeTimeout: SLOW_CLIENT_MS,
    requestTimeout: SLOW_CLIENT_MS,
    headersTimeout: SLOW_CLIENT_MS,
  };
  const server = createServer(
    // The API server closes an idle connection after 90 s. If we closed first, a request could be lost.
    { ...certificate, ...timeouts, connectionsCheckingInterval: 1_000, keepAliveTimeout: 120_000 },
    (incoming, response) => void serve(incoming, response).catch(() => response.destroy()),
  );
  server.maxConnections = MAX_CONNECTIONS;
  void followCertificate(server, certDir, certificate, context.log, stop);
  return server;
}

function readBody(incoming: IncomingMessage): Promise<string | undefined> {
  return new Promise((resolve, reject) => {
    const chunks: Buffer[] = [];
    let size = 0;
    incoming.on("data", (chunk: Buffer) => {
      if ((size += chunk.length) > MAX_BODY_BYTES) resolve(undefined);
      else chunks.push(chunk);
    });
    incoming.on("end", () => resolve(Buffer.concat(chunks).toString()));
    incoming.on("error", reject);
  });
}

function parseReview(body: string): AdmissionRequest | undefined {
  try {
    const { request } = JSON.parse(body) as { request: AdmissionRequest };
    return typeof request.uid === "string" ? request : undefined;
  } catch {
    return undefined;
  }
}

/** Equal lengths, so that the comparison takes the same time whatever was guessed. */
function digest(text: string): Buffer {
  return createHash("sha256").update(text).digest();
}
