/** Wires the parts together: nodes in, facts beside them, and writes out. */
import { backoffMs } from "../base/backoff.ts";
import { pause } from "../base/clock.ts";
import { messageOf } from "../base/errors.ts";
import { isTransient, retryAfterOf } from "../base/retry.ts";
import { NodeInformer, type Backpressure } from "../kube/informer.ts";
import type { Policy } from "../model/policy.ts";
import { mayRetry, type Context } from "./context.ts";
import { FactCache } from "./fact-cache.ts";
import { NodeCache, type CachedNode } from "./node-cache.ts";
import { NodeReconciler } from "./node-reconciler.ts";
import { NodeWriter } from "./node-writer.ts";
import { PinReconciler } from "./pin-reconciler.ts";
import { Reporter } from "./reporter.ts";
import { TagReconciler } from "./tag-reconciler.ts";

const IDLE_POLL_MS = 10;
const MAX_BACKLOG = 400;
const PAGE_PAUSE_MS = 500;
const DRAIN_LIMIT_MS = 10_000;
// Longer than every timeout and backoff put together.
const STUCK_AFTER_MS = 5 * 60_000;

export class Controller {
  readonly context: Context;
  readonly nodes: NodeCache;
  readonly pins: PinReconciler;
  readonly informer: NodeInformer;
  readonly #facts: FactCache;
  readonly #tags: TagReconciler;
  readonly #reconciler: NodeReconciler;
  readonly #reporter: Reporter;
  #resyncTimer: NodeJS.Timeout | undefined;

  constructor(context: Context) {
    const enqueue = (cached: CachedNode): void => this.#reconciler.enqueue(cached);
    this.context = context;
    this.nodes = new NodeCache({
      changed: (cached, before) => {
        enqueue(cached);
        this.pins.nodeChanged(cached.node, before);
      },
      removed: (cached) => {
        for (const part of [this.#facts, this.#tags, this.#reconciler]) part.forget(cached);
        this.pins.nodeChanged(cached.node, undefined);
      },
      synced: () => {
        context.log.info({ nodes: this.nodes.size, server: context.kube.server }, "watching nodes");
        this.pins.wakeAll();
      },
    });
    const writer = new NodeWriter(context, this.nodes);
    this.informer = new NodeInformer(context.kube, this.nodes, this.#backpressure, context.log);
    this.pins = new PinReconciler(context, this.nodes, writer);
    this.#facts = new FactCache(context, enqueue);
    this.#tags = new TagReconciler(context, this.#facts, enqueue);
    this.#reporter = new Reporter(context);
    this.#reconciler = new NodeReconciler(context, {
      facts: this.#facts,
      tags: this.#tags,
      writer,
      reporter: this.#reporter,
      onWritten: (cached, before) => this.pins.nodeChanged(cached.node, before),
    });
  }

  /** An outage of AWS or of the API server is not being stuck: a restart would not help. */
  get isStuck(): boolean {
    const { queue } = this.#reconciler;
    const lastAlive = Math.min(
      this.informer.lastActivity,
      queue.size > 0 ? queue.lastProgress : Infinity,
    );
    return performance.now() - lastAlive > STUCK_AFTER_MS;
  }

  get failingTagWrites(): number {
    return this.#tags.failures.size;
  }

  /** Runs until `stop`, then lets the writes in flight finish. */
  async run(stop: AbortSignal): Promise<void> {
    this.#scheduleResync();
    void this.pins.claims.run(stop);
    await this.informer.run(stop);
    await this.#drain();
  }

  /** One pass over the fleet. Gives what could not be done. */
  async runOnce(stop: AbortSignal): Promise<string[]> {
    await Promise.all([this.#listWithRetries(stop), this.pins.claims.refresh()]);
    const parts = [this.#facts, this.#reconciler, this.#tags, this.pins];
    const untilIdle = async (): Promise<void> => {
      while (!parts.every(({ isIdle }) => isIdle) && (await pause(IDLE_POLL_MS, stop)));
    };
    await untilIdle();
    this.pins.isPaused = false;
    this.pins.wakeAll();
    await untilIdle();
    const wasCutShort = stop.aborted;
    await this.#drain();
    if (wasCutShort) return ["it was stopped"];

    const undone: [{ size: number }, string][] = [
      [this.#facts.failures, "nodes with unknown facts"],
      [this.#reconciler.failures, "nodes not updated"],
      [this.#tags.failures, "nodes whose EC2 tags were not updated"],
      [this.pins.failures, "pins not moved"],
      [this.pins.claims.failing, "claims not read"],
    ];
    return undone.flatMap(([{ size }, what]) => (size > 0 ? [`${what}: ${size}`] : []));
  }

  reload(policy: Policy): void {
    this.context.policy = policy;
    this.context.aws.forget();
    this.nodes.stopPretending();
    for (const cached of this.nodes.all()) {
      // They were trimmed to what the old policy read.
      cached.facts = undefined;
      this.#reconciler.enqueue(cached);
    }
    this.#scheduleResync();
    void this.pins.claims.refresh();
    this.pins.wakeAll();
  }

  becameLeader(): void {
    const { policy } = this.context;
    // A standby's watch may lag, and a pin must not be added on the word of a stale copy.
    if (policy.pins.length > 0) this.informer.relist();
    for (const cached of this.nodes.all()) {
      // The last leader has written tags since we read them.
      if (policy.ec2Tags.length > 0) this.#facts.invalidate(cached);
      this.#reconciler.enqueue(cached);
    }
  }

  /**
   * A first list that runs far ahead of the writes only fills memory, and the watch after it starts
   * by replaying those writes. But work that is slow or stuck must not keep new nodes unseen.
   */
  readonly #backpressure: Backpressure = async (isLastPage, signal) => {
    if (this.nodes.hasEverSynced) return;
    const { queue } = this.#reconciler;
    const [room, maxMs] = isLastPage ? [0, 2 * PAGE_PAUSE_MS] : [MAX_BACKLOG, PAGE_PAUSE_MS];
    const start = performance.now();
    const mustWait = (): boolean =>
      this.#facts.loading + queue.size > room &&
      performance.now() < Math.min(start + maxMs, queue.lastProgress + 2 * PAGE_PAUSE_MS);
    while (mustWait() && (await pause(IDLE_POLL_MS, signal)));
  };

  #scheduleResync(): void {
    clearInterval(this.#resyncTimer);
    this.#resyncTimer = setInterval(() => {
      this.context.aws.forget();
      for (const cached of this.nodes.all()) this.#facts.refresh(cached);
    }, this.context.policy.resyncMs);
  }

  async #listWithRetries(stop: AbortSignal): Promise<void> {
    for (let failures = 1; !stop.aborted; failures++) {
      try {
        await this.informer.list(stop);
        return;
      } catch (error) {
        if (stop.aborted) return;
        if (!isTransient(error) || !mayRetry(this.context, failures)) throw error;
        this.context.log.warn({ error: messageOf(error) }, "lost the API server; trying again");
        await pause(Math.max(retryAfterOf(error), backoffMs(failures - 1)), stop);
      }
    }
  }

  async #drain(): Promise<void> {
    clearInterval(this.#resyncTimer);
    this.#reconciler.queue.stop();
    this.pins.stop();
    this.#tags.stop();
    const deadline = AbortSignal.timeout(DRAIN_LIMIT_MS);
    const isBusy = (): boolean =>
      this.#reconciler.queue.size > 0 || !this.pins.isIdle || !this.#tags.isIdle;
    while (isBusy() && (await pause(IDLE_POLL_MS, deadline)));
    await Promise.race([this.#reporter.flush(), pause(1000, deadline)]);
  }
}
