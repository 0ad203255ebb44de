/** Lists a resource and watches it, for ever, through every kind of failure. */
import { backoffMs } from "../base/backoff.ts";
import { pause, type Clock } from "../base/clock.ts";
import { messageOf } from "../base/errors.ts";
import type { Logger } from "../base/log.ts";
import { retryAfterOf } from "../base/retry.ts";
import { ApiError, type KubeClient } from "./client.ts";
import { list, watch, type Resource } from "./list-watch.ts";

const HEALTHY_WATCH_MS = 5_000;

export interface Sink<Item> {
  listStarted(): void;
  /** The item is on a page of the list, which may be older than what the watch has told. */
  listed(item: Item): void;
  /** Awaited between the pages of a list, so that the items in hand can be worked on first. */
  backpressure?(signal: AbortSignal): Promise<void>;
  listFinished(): void;
  watched(item: Item, isAdded: boolean): void;
  deleted(item: Item): void;
  /**
   * Hears of each failure. If it gives a wait in milliseconds, the informer logs nothing, and lists
   * again after that time.
   */
  failed?(error: unknown): number | undefined;
}

export interface InformerContext {
  kube: KubeClient;
  log: Logger;
  clock: Clock;
}

export class Informer<Item extends { metadata: { resourceVersion?: string } }> {
  /** When the API server last told us anything, by the wall clock. */
  lastContact = 0;
  /** When this loop last did anything, failing included, by the monotonic clock. */
  lastActivity: number;
  readonly #context: InformerContext;
  readonly #resource: Resource;
  readonly #sink: Sink<Item>;
  #attempt = new AbortController();
  #failures = 0;

  constructor(context: InformerContext, resource: Resource, sink: Sink<Item>) {
    this.#resource = resource;
    this.#context = context;
    this.#sink = sink;
    this.lastActivity = context.clock.monotonic();
  }

  async run(stop: AbortSignal): Promise<void> {
    stop.addEventListener("abort", () => this.#attempt.abort());
    while (!stop.aborted) {
      const attempt = (this.#attempt = new AbortController());
      try {
        await this.#listAndWatch(attempt.signal);
      } catch (error) {
        if (attempt.signal.aborted) continue;
        attempt.abort();
        const waitMs = this.#sink.failed?.(error);
        await (waitMs === undefined
          ? this.#backOff(error, stop)
          : pause(waitMs, stop, this.#context.clock));
      }
    }
  }

  /** Starts again from a fresh list. */
  relist(): void {
    this.#sink.listStarted();
    this.#attempt.abort();
  }

  /** Reads every page. `onVersion` is told the version of the list as soon as it is known. */
  async list(signal: AbortSignal, onVersion?: (version: string) => void): Promise<void> {
    this.#sink.listStarted();
    for await (const { items, metadata } of list<Item>(this.#context.kube, this.#resource, {
      signal,
    })) {
      signal.throwIfAborted();
      this.#heard();
      // The page is emptied, so that whole items are not kept in memory during the pause.
      for (const item of items.splice(0)) this.#sink.listed(item);
      onVersion?.(metadata.resourceVersion);
      if (metadata.continue) await this.#sink.backpressure?.(signal);
    }
    signal.throwIfAborted();
    this.#sink.listFinished();
  }

  /** The watch starts after the first page, so a node that joins does not wait for the others. */
  async #listAndWatch(signal: AbortSignal): Promise<void> {
    const { promise: version, resolve: onVersion } = Promise.withResolvers<string>();
    await Promise.all([
      this.list(signal, onVersion),
      version.then((from) => this.#watch(from, signal)),
    ]);
  }

  /** Renews the watch until it is aborted. Rejects when only a new list can help. */
  async #watch(from: string, signal: AbortSignal): Promise<void> {
    const { kube, clock } = this.#context;
    let version = from;
    while (!signal.aborted) {
      const started = clock.monotonic();
      let failure: unknown;
      try {
        await watch<Item>(kube, this.#resource, version, signal, ({ type, object }) => {
          if (signal.aborted) return;
          version = object.metadata.resourceVersion ?? version;
          this.#heard();
          if (type === "DELETED") this.#sink.deleted(object);
          else if (type !== "BOOKMARK") this.#sink.watched(object, type === "ADDED");
        });
        this.#heard();
      } catch (error) {
        failure = error;
      }
      const wasHealthy = clock.monotonic() - started >= HEALTHY_WATCH_MS;
      if (wasHealthy) this.#failures = 0;
      if (isVersionLost(failure) || (failure && this.#sink.failed?.(failure))) throw failure;
      // A watch that ends at once counts as a failure even if it ends cleanly, or this would spin.
      if (!signal.aborted && (failure || !wasHealthy)) await this.#backOff(failure, signal);
    }
  }

  async #backOff(error: unknown, signal: AbortSignal): Promise<void> {
    const { log, clock } = this.#context;
    if (error) log.warn({ error: messageOf(error) }, "lost the API server; trying again");
    this.lastActivity = clock.monotonic();
    await pause(Math.max(retryAfterOf(error), backoffMs(this.#failures++)), signal, clock);
  }

  #heard(): void {
    this.lastContact = this.#context.clock.now();
    this.lastActivity = this.#context.clock.monotonic();
  }
}

/** The server has compacted its history, or etcd was restored to before our version. */
function isVersionLost(error: unknown): boolean {
  if (!(error instanceof ApiError)) return false;
  return (
    error.code === 410 ||
    (error.status.details?.causes ?? []).some(({ reason }) => reason === "ResourceVersionTooLarge")
  );
}
