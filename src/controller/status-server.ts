import { createServer, type Server } from "node:http";
import type { Controller } from "./controller.ts";
import type { Metrics } from "./metrics.ts";

export function createStatusServer(
  controller: Controller,
  { registry }: Metrics,
  stop: AbortSignal,
): Server {
  return createServer({ requestTimeout: 10_000, headersTimeout: 10_000 }, (request, response) => {
    const reply = (code: number, body: string, type = "text/plain"): void =>
      void response.writeHead(code, { "content-type": type }).end(body);
    const probe = (isWell: boolean, otherwise: string): void =>
      isWell ? reply(200, "ok\n") : reply(503, `${otherwise}\n`);
    switch (request.url?.split("?")[0]) {
      case "/healthz":
        return probe(!controller.isStuck, "the controller has stopped making progress");
      case "/readyz":
        return probe(
          controller.nodes.hasEverSynced && !stop.aborted,
          stop.aborted ? "stopping" : "the nodes have not been listed",
        );
      case "/metrics":
        return void registry.metrics().then(
          (text) => reply(200, text, registry.contentType),
          () => reply(500, "cannot collect metrics\n"),
        );
      default:
        return reply(404, "not found\n");
    }
  });
}
