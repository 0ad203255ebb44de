/** Brings one node at a time to its plan, and tries again with backoff until that works. */
import { messageOf } from "../base/errors.ts";
import { RetrySchedule } from "../base/retry-schedule.ts";
import { retryAfterOf } from "../base/retry.ts";
import { WorkQueue } from "../base/work-queue.ts";
import { isGated, isManaged } from "../model/node-state.ts";
import type { NodeView } from "../model/node.ts";
import { planNode } from "../plan/node.ts";
import { mayRetry, type Context } from "./context.ts";
import type { FactCache } from "./fact-cache.ts";
import type { State, CachedNode } from "./node-cache.ts";
import type { NodeWriter } from "./node-writer.ts";
import type { Reporter } from "./reporter.ts";
import type { TagReconciler } from "./tag-reconciler.ts";

const CONCURRENCY = 32;
const REPLANS_BEFORE_BACKOFF = 8;
const RECHECK_STEP_MS = 200;

export interface Parts {
  facts: FactCache;
  tags: TagReconciler;
  writer: NodeWriter;
  reporter: Reporter;
  /** Our own writes do not come back through the watch as changes. */
  onWritten(cached: CachedNode, before: NodeView): void;
}

export class NodeReconciler {
  readonly queue = new WorkQueue<CachedNode>(CONCURRENCY, (cached) => this.#attempt(cached));
  /** Nodes whose last write failed, with how many times in a row. */
  readonly failures = new Map<CachedNode, number>();
  readonly #context: Context;
  readonly #parts: Parts;
  readonly #retries = new RetrySchedule<CachedNode>((cached) => this.enqueue(cached));
  readonly #rechecks = new RetrySchedule<CachedNode>((cached) => this.enqueue(cached));
  readonly #planned = new WeakSet<CachedNode>();

  constructor(context: Context, parts: Parts) {
    this.#context = context;
    this.#parts = parts;
  }

  get isIdle(): boolean {
    return this.queue.size === 0 && this.#retries.size === 0;
  }

  enqueue(cached: CachedNode): void {
    if (cached.isGone || this.#retries.has(cached) || this.#parts.facts.isAwaited(cached)) return;
    this.queue.add(cached, cached.isJoining || isGated(this.#context.policy, cached.node));
  }

  forget(cached: CachedNode): void {
    this.#retries.cancel(cached);
    this.#rechecks.cancel(cached);
    this.failures.delete(cached);
  }

  async #attempt(cached: CachedNode): Promise<void> {
    if (this.#retries.has(cached)) return;
    try {
      for (let replans = 0; !(await this.#reconcile(cached)); replans++) {
        if (replans === REPLANS_BEFORE_BACKOFF)
          throw new Error("the node keeps changing between our read and our write");
      }
      this.failures.delete(cached);
    } catch (error) {
      // Whoever leads next plans every node again.
      if (cached.isGone || !this.#context.leadership.isLeader) return;
      const failures = (this.failures.get(cached) ?? 0) + 1;
      this.failures.set(cached, failures);
      cached.state = "failing";
      this.#context.log[failures === 1 ? "warn" : "debug"](
        { node: cached.node.name, error: messageOf(error) },
        "cannot update node",
      );
      if (mayRetry(this.#context, failures))
        this.#retries.add(cached, failures - 1, retryAfterOf(error));
    }
  }

  /** Gives false where the node changed under the write. */
  async #reconcile(cached: CachedNode): Promise<boolean> {
    const { policy, leadership, once } = this.#context;
    const { facts, tags, writer, reporter } = this.#parts;
    if (cached.isGone || facts.isAwaited(cached)) return true;
    const { node } = cached;
    const plan = planNode(policy, node, cached.facts ?? {}, Date.now());
    const { changes, preconditions } = plan;
    const isNews =
      changes.length > 0 || cached.isJoining || this.#planned.has(cached) || isGated(policy, node);
    if (leadership.isLeader && !facts.isLoading(cached)) this.#planned.add(cached);
    const recheckIn = (ms: number): void => {
      if (!once)
        this.#rechecks.addAt(cached, performance.now() + ms + RECHECK_STEP_MS / 4, RECHECK_STEP_MS);
    };
    if (plan.recheckAt !== undefined) recheckIn(plan.recheckAt - Date.now());

    if (changes.length > 0) cached.state = this.failures.has(cached) ? "failing" : "pending";
    if (!leadership.isLeader) {
      if (changes.length === 0) this.#arrive(cached);
      return true;
    }
    tags.submit(cached, plan.tags);
    const backoffMs = changes.length > 0 ? writer.backoffMs(cached, changes) : 0;
    reporter.skips(cached, [...plan.skips, ...writer.contested(cached)], isNews);
    if (backoffMs > 0) {
      recheckIn(backoffMs);
      return true;
    }
    if (changes.length > 0) {
      if (!(await writer.write(cached, node, changes, { preconditions }))) return false;
      reporter.warnings(node, plan.warnings);
      this.#parts.onWritten(cached, node);
    }
    this.#arrive(cached);
    return true;
  }

  /** The node is as its plan says. */
  #arrive(cached: CachedNode): void {
    cached.state = this.#restingState(cached);
    if (!cached.isJoining || cached.state !== "settled") return;
    cached.isJoining = false;
    // A creation time has whole seconds only, so when we saw the node is usually the better figure.
    const registered = Math.min(cached.firstSeen, (cached.node.createdAt ?? 0) + 1000);
    this.#context.meter?.nodeLabelled((Date.now() - registered) / 1000);
  }

  #restingState({ node, facts }: CachedNode): State {
    if (!isManaged(this.#context.policy, node)) return "unmanaged";
    if (typeof node.instance === "string" || facts?.gap?.reason === "instance-gone")
      return "skipped";
    return !facts || facts.gap ? "waiting" : "settled";
  }
}
