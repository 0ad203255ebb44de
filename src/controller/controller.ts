/** Wires the parts together: nodes in, facts beside them, and writes out. */
import { pause } from "../base/clock.ts";
import { allIdle } from "../base/work-queue.ts";
import { Informer } from "../kube/informer.ts";
import { NODES } from "../kube/nodes.ts";
import { isGated, isInService } from "../model/node-state.ts";
import type { KubeNode, NodeView } from "../model/node.ts";
import type { Policy } from "../model/policy.ts";
import type { BrakedPlan } from "../plan/disruption.ts";
import { isConfigLost, LOST_CONFIG } from "../plan/gate.ts";
import { Brake } from "./brake.ts";
import type { Context } from "./context.ts";
import { FactCache } from "./fact-cache.ts";
import { NodeCache, type CachedNode } from "./node-cache.ts";
import { NodeReconciler } from "./node-reconciler.ts";
import { NodeWriter } from "./node-writer.ts";
import { PinReconciler } from "./pin-reconciler.ts";
import { Reporter } from "./reporter.ts";
import { resyncMsOf } from "./resync.ts";
import { TagReconciler } from "./tag-reconciler.ts";

const MAX_BACKLOG = 400;
const BACKLOG_POLL_MS = 10;
const PAGE_PAUSE_MS = 500;
const DRAIN_LIMIT_MS = 10_000;
/** Longer than every timeout and backoff put together. */
const STUCK_AFTER_MS = 5 * 60_000;

export const UNREAD = "nodes with unknown facts";

/** What `cleanup` puts in the place of the config's rules. */
export interface Task {
  concerns(uid: string | undefined): boolean;
  plan(cached: CachedNode): BrakedPlan;
}

/** Something that a pass could not do. */
export interface Undone {
  what: string;
  subject: string;
  error: unknown;
}

export class Controller {
  readonly context: Context;
  readonly nodes: NodeCache;
  readonly pins: PinReconciler;
  readonly informer: Informer<KubeNode>;
  readonly reporter: Reporter;
  readonly tags: TagReconciler;
  readonly #facts: FactCache;
  readonly #brake: Brake;
  readonly #reconciler: NodeReconciler;
  #cancelResync: (() => void) | undefined;

  constructor(context: Context, task?: Task) {
    const enqueue = (cached: CachedNode): void => this.#reconciler.enqueue(cached);
    const nodes = new NodeCache(
      {
        changed: (cached, before) => this.#changed(cached, before),
        removed: (cached) => this.#removed(cached),
      },
      context.clock,
    );
    const writer = new NodeWriter(context, nodes);
    const reporter = new Reporter(context, nodes);
    const facts = new FactCache(context, enqueue);
    const brake = new Brake(context, {
      nodes,
      facts,
      onReleased: (cached) => this.#reconciler.queue.add(cached),
      onHolds: (holds) => reporter.setHolds("nodes", holds),
    });
    const tags = new TagReconciler(context, {
      facts,
      plan: (cached) => task?.plan(cached) ?? brake.planListed(cached),
      onChange: enqueue,
    });
    this.pins = new PinReconciler(context, { nodes, writer, reporter, brake });
    this.#reconciler = new NodeReconciler(context, {
      facts,
      tags,
      writer,
      reporter,
      plan: (cached) => task?.plan(cached) ?? brake.plan(cached),
      onWritten: (cached, before, plan) => {
        brake.written(cached, plan);
        this.pins.nodeChanged(cached.node, before);
      },
    });
    this.informer = new Informer<KubeNode>(context, NODES, {
      listStarted: () => nodes.listStarted(),
      listed: (raw) => {
        if (task?.concerns(raw.metadata.uid) ?? true) nodes.listed(raw);
      },
      backpressure: (signal) => this.#backpressure(signal),
      listFinished: () => this.#synced(),
      watched: (raw, isAdded) => nodes.watched(raw, isAdded),
      deleted: (raw) => nodes.deleted(raw),
    });
    [this.context, this.nodes, this.reporter, this.tags] = [context, nodes, reporter, tags];
    [this.#facts, this.#brake] = [facts, brake];
    context.isConfigLost = context.policy.isEmpty;
  }

  /** An outage of AWS or of the API server is not being stuck, since a restart would not help. */
  get isStuck(): boolean {
    const { queue } = this.#reconciler;
    const lastAlive = Math.min(
      this.informer.lastActivity,
      queue.size > 0 ? queue.lastProgress : Infinity,
    );
    return this.context.clock.monotonic() - lastAlive > STUCK_AFTER_MS;
  }

  get resyncMs(): number {
    return resyncMsOf(this.context.policy, this.nodes.size);
  }

  /** Runs until `stop`, then lets the writes in flight finish. */
  async run(stop: AbortSignal): Promise<void> {
    this.#scheduleResync();
    this.pins.run(stop);
    await this.informer.run(stop);
    await this.#drain();
  }

  /** Lists the nodes, works until nothing is left to do or to retry, and gives what could not be done. */
  async runOnce(stop: AbortSignal): Promise<Undone[]> {
    const queues = [this.#facts, this.#reconciler, this.#brake, this.tags, this.pins].map(
      ({ queue }) => queue,
    );
    const pass = async (): Promise<void> => {
      await Promise.all([this.informer.list(stop), this.pins.claims.refresh()]);
      await allIdle(queues);
      // Pins are decided last, on nodes that have all their labels.
      this.pins.start();
      await allIdle(queues);
    };
    try {
      await Promise.race([pass(), pause(Infinity, stop)]);
    } catch (error) {
      if (!stop.aborted) throw error;
    }
    const wasStopped = stop.aborted;
    await this.#drain();
    if (wasStopped) throw new Error("the pass is incomplete: it was stopped");

    const undone = (
      what: string,
      failures: ReadonlyMap<CachedNode | string, { error: unknown }>,
    ): Undone[] =>
      [...failures].map(([item, { error }]) => ({
        what,
        subject: typeof item === "string" ? item : item.node.name,
        error,
      }));
    return [
      ...undone(UNREAD, this.#facts.queue.failures),
      ...undone("nodes not updated", this.#reconciler.queue.failures),
      ...undone("nodes whose EC2 tags were not updated", this.tags.queue.failures),
      ...undone("pins not moved", this.pins.queue.failures),
      ...undone("claims not read", this.pins.claims.failures),
    ];
  }

  reload(policy: Policy): void {
    const previous = this.context.policy;
    this.context.policy = policy;
    this.context.aws.forget();
    this.nodes.stopPretending();
    this.#checkForLostConfig();
    this.#brake.reset(true);
    for (const cached of this.nodes.all()) {
      // A node that had all its keys under the last config may run pods, however young it is.
      cached.wasInService ||= cached.state === "settled" && !isGated(previous, cached.node);
      this.#facts.policyChanged(cached, previous);
      this.#reconciler.enqueue(cached);
    }
    this.#scheduleResync();
    void this.pins.claims.refresh();
    this.pins.policyChanged();
  }

  becameLeader(): void {
    const { policy } = this.context;
    // A standby's watch may lag, and a pin must not be added on the word of a stale copy.
    if (policy.pins.length > 0) this.informer.relist();
    this.#facts.beginTerm();
    this.#brake.reset(false);
    for (const cached of this.nodes.all()) {
      // The last leader may have written tags since we read them.
      this.#facts.expire(cached);
      this.#reconciler.enqueue(cached);
    }
  }

  #changed(cached: CachedNode, before: NodeView | undefined): void {
    const { policy, clock } = this.context;
    if (before) {
      cached.wasInService ||= isInService({ policy, node: before, now: clock.now() });
      this.#reconciler.edited(cached);
    } else this.#reconciler.enqueue(cached);
    this.pins.nodeChanged(cached.node, before);
  }

  #removed(cached: CachedNode): void {
    for (const { queue } of [this.tags, this.#reconciler]) queue.forget(cached);
    this.#facts.forget(cached);
    this.#brake.forget(cached);
    this.pins.nodeChanged(cached.node, undefined);
  }

  #synced(): void {
    const { log, kube } = this.context;
    const isFirst = !this.nodes.hasEverSynced;
    this.nodes.listFinished();
    log.info({ nodes: this.nodes.size, server: kube.server }, "watching nodes");
    if (isFirst) this.#checkForLostConfig();
    this.#brake.recount();
    this.pins.wakeAll();
  }

  /** The answer stands until the next reload, so that it outlasts the nodes whose records gave it. */
  #checkForLostConfig(): void {
    const { context, nodes } = this;
    const all = [...nodes.all()];
    const isLost = isConfigLost(
      context.policy,
      all.map(({ node }) => node),
    );
    const wasLost = context.isConfigLost;
    context.isConfigLost = isLost || (context.policy.isEmpty && !nodes.hasEverSynced);
    if (isLost) context.log.error(`${LOST_CONFIG}; no gate is lifted until the config is back`);
    if (wasLost && !context.isConfigLost)
      for (const cached of all)
        if (isGated(context.policy, cached.node)) this.#reconciler.enqueue(cached);
  }

  /** A first list that runs far ahead of the writes only fills memory. Stuck work does not hold it up. */
  async #backpressure(signal: AbortSignal): Promise<void> {
    if (this.nodes.hasEverSynced) return;
    const { clock } = this.context;
    const { queue } = this.#reconciler;
    const deadline = clock.monotonic() + PAGE_PAUSE_MS;
    const mustWait = (): boolean =>
      this.#facts.queue.size + queue.size > MAX_BACKLOG &&
      clock.monotonic() < Math.min(deadline, queue.lastProgress + 2 * PAGE_PAUSE_MS);
    while (mustWait() && (await pause(BACKLOG_POLL_MS, signal, clock)));
  }

  #scheduleResync(): void {
    const { clock, aws } = this.context;
    const since = clock.monotonic();
    const check = (): void => {
      // The default interval follows the size of the fleet, which may have grown meanwhile.
      const leftMs = since + this.resyncMs - clock.monotonic();
      if (leftMs > 0) return void (this.#cancelResync = clock.after(leftMs, check));
      aws.forget();
      for (const cached of this.nodes.all()) this.#facts.refresh(cached);
      this.#scheduleResync();
    };
    this.#cancelResync?.();
    check();
  }

  async #drain(): Promise<void> {
    const writers = [this.#reconciler, this.pins, this.tags].map(({ queue }) => queue);
    this.#cancelResync?.();
    this.tags.stop();
    this.#facts.stop();
    for (const queue of [...writers, this.#brake.queue]) queue.stop();
    const deadline = AbortSignal.timeout(DRAIN_LIMIT_MS);
    await Promise.race([allIdle(writers), pause(Infinity, deadline)]);
    await Promise.race([this.reporter.flush(), pause(1000, deadline)]);
  }
}
