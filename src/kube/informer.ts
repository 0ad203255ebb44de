/** Lists the nodes and then watches them, for ever, through every kind of failure. */
import { backoffMs } from "../base/backoff.ts";
import { pause } from "../base/clock.ts";
import { messageOf } from "../base/errors.ts";
import type { Logger } from "../base/log.ts";
import { retryAfterOf } from "../base/retry.ts";
import type { KubeNode } from "../model/node.ts";
import { ApiError, type KubeClient } from "./client.ts";
import { listNodes, watchNodes } from "./nodes.ts";

const HEALTHY_WATCH_MS = 5_000;

export interface NodeSink {
  listStarted(): void;
  upsert(node: KubeNode): void;
  remove(node: KubeNode): void;
  /** `names` is every node that exists. */
  listFinished(names: ReadonlySet<string>): void;
}

/** Awaited after each page of a list, so that work on the nodes in hand can go first. */
export type Backpressure = (isLastPage: boolean, signal: AbortSignal) => Promise<void>;

export class NodeInformer {
  /** When the API server last told us anything, by the wall clock. */
  lastContact = 0;
  /** When this loop last did anything, failing included, by the monotonic clock. */
  lastActivity = performance.now();
  readonly #client: KubeClient;
  readonly #sink: NodeSink;
  readonly #log: Logger;
  readonly #backpressure: Backpressure;
  #version: string | undefined;
  #attempt = new AbortController();

  constructor(client: KubeClient, sink: NodeSink, backpressure: Backpressure, log: Logger) {
    this.#backpressure = backpressure;
    this.#client = client;
    this.#sink = sink;
    this.#log = log;
  }

  async run(stop: AbortSignal): Promise<void> {
    stop.addEventListener("abort", () => this.#attempt.abort());
    let failures = 0;
    while (!stop.aborted) {
      const { signal } = (this.#attempt = new AbortController());
      let watchStarted = Infinity;
      let retryAfterMs = 0;
      try {
        this.#version ??= await this.list(signal);
        watchStarted = performance.now();
        await watchNodes(this.#client, this.#version, signal, ({ type, object }) => {
          if (signal.aborted) return;
          this.#version = object.metadata.resourceVersion;
          this.#heard();
          if (type === "DELETED") this.#sink.remove(object);
          else if (type !== "BOOKMARK") this.#sink.upsert(object);
        });
        this.#heard();
      } catch (error) {
        if (isVersionLost(error)) this.#version = undefined;
        if (!signal.aborted)
          this.#log.warn({ error: messageOf(error) }, "lost the API server; trying again");
        retryAfterMs = retryAfterOf(error);
      }
      this.lastActivity = performance.now();
      if (signal.aborted) this.#version = undefined;
      // A watch that ends at once counts as a failure even if it ends cleanly, or it would spin.
      failures = performance.now() - watchStarted >= HEALTHY_WATCH_MS ? 0 : failures + 1;
      if (failures > 0) await pause(Math.max(retryAfterMs, backoffMs(failures - 1)), signal);
    }
  }

  /** Starts again from a fresh list. */
  relist(): void {
    this.#version = undefined;
    this.#sink.listStarted();
    this.#attempt.abort();
  }

  async list(signal: AbortSignal): Promise<string> {
    const names = new Set<string>();
    let version = "";
    this.#sink.listStarted();
    for await (const { items, metadata } of listNodes(this.#client, { signal })) {
      signal.throwIfAborted();
      this.#heard();
      version = metadata.resourceVersion;
      // Emptied, so that whole nodes do not outlive the pause.
      for (const node of items.splice(0)) {
        names.add(node.metadata.name);
        this.#sink.upsert(node);
      }
      await this.#backpressure(!metadata.continue, signal);
    }
    signal.throwIfAborted();
    this.#sink.listFinished(names);
    return version;
  }

  #heard(): void {
    this.lastContact = Date.now();
    this.lastActivity = performance.now();
  }
}

/** History has been compacted, or etcd was restored to before our version. */
function isVersionLost(error: unknown): boolean {
  if (!(error instanceof ApiError)) return false;
  return (
    error.code === 410 ||
    (error.status.details?.causes ?? []).some(({ reason }) => reason === "ResourceVersionTooLarge")
  );
}
