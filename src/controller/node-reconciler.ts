/** Brings one node at a time to its plan, and tries again with backoff until that works. */
import { messageOf } from "../base/errors.ts";
import { RetrySchedule } from "../base/retry-schedule.ts";
import { WorkQueue } from "../base/work-queue.ts";
import { retryAfterOf } from "../kube/client.ts";
import type { NodeView } from "../model/node.ts";
import { isManaged, planNode } from "../plan/node.ts";
import { isGated } from "../rules/proposals.ts";
import { mayRetry, type Context } from "./context.ts";
import type { FactKeeper } from "./fact-cache.ts";
import type { State, Tracked } from "./node-cache.ts";
import type { NodeWriter } from "./node-writer.ts";
import type { Reporter } from "./reporter.ts";
import type { TagKeeper } from "./tag-reconciler.ts";

const CONCURRENCY = 32;
const REPLANS_BEFORE_BACKOFF = 8;
const RECHECK_STEP_MS = 200;

export interface Parts {
  facts: FactKeeper;
  tags: TagKeeper;
  writer: NodeWriter;
  reporter: Reporter;
  /** Our own writes do not come back through the watch as changes. */
  onWritten(tracked: Tracked, before: NodeView): void;
}

export class Reconciler {
  readonly queue = new WorkQueue<Tracked>(CONCURRENCY, (tracked) => this.#attempt(tracked));
  /** Nodes whose last write failed, with how many times in a row. */
  readonly failures = new Map<Tracked, number>();
  readonly #context: Context;
  readonly #parts: Parts;
  readonly #retries = new RetrySchedule<Tracked>((tracked) => this.enqueue(tracked));
  readonly #rechecks = new RetrySchedule<Tracked>((tracked) => this.enqueue(tracked));
  readonly #planned = new WeakSet<Tracked>();

  constructor(context: Context, parts: Parts) {
    this.#context = context;
    this.#parts = parts;
  }

  get isIdle(): boolean {
    return this.queue.size === 0 && this.#retries.size === 0;
  }

  enqueue(tracked: Tracked): void {
    if (tracked.isGone || this.#retries.has(tracked) || this.#parts.facts.isAwaited(tracked))
      return;
    this.queue.add(tracked, tracked.isJoining || isGated(this.#context.policy, tracked.node));
  }

  forget(tracked: Tracked): void {
    this.#retries.cancel(tracked);
    this.#rechecks.cancel(tracked);
    this.failures.delete(tracked);
  }

  async #attempt(tracked: Tracked): Promise<void> {
    if (this.#retries.has(tracked)) return;
    try {
      for (let replans = 0; !(await this.#reconcile(tracked)); replans++) {
        if (replans === REPLANS_BEFORE_BACKOFF)
          throw new Error("the node keeps changing between our read and our write");
      }
      this.failures.delete(tracked);
    } catch (error) {
      // Whoever leads next plans every node again.
      if (tracked.isGone || !this.#context.authority.isHeld) return;
      const failures = (this.failures.get(tracked) ?? 0) + 1;
      this.failures.set(tracked, failures);
      tracked.state = "failing";
      this.#context.log[failures === 1 ? "warn" : "debug"](
        { node: tracked.node.name, error: messageOf(error) },
        "cannot update node",
      );
      if (mayRetry(this.#context, failures))
        this.#retries.add(tracked, failures - 1, retryAfterOf(error));
    }
  }

  /** Gives false where the node changed under the write. */
  async #reconcile(tracked: Tracked): Promise<boolean> {
    const { policy, authority, once } = this.#context;
    const { facts, tags, writer, reporter } = this.#parts;
    if (tracked.isGone || facts.isAwaited(tracked)) return true;
    const { node } = tracked;
    const plan = planNode(policy, node, tracked.facts ?? {}, Date.now());
    const { changes, premises } = plan;
    const isNews =
      changes.length > 0 ||
      tracked.isJoining ||
      this.#planned.has(tracked) ||
      isGated(policy, node);
    if (authority.isHeld && !facts.isLoading(tracked)) this.#planned.add(tracked);
    const recheckIn = (ms: number): void => {
      if (!once)
        this.#rechecks.addAt(
          tracked,
          performance.now() + ms + RECHECK_STEP_MS / 4,
          RECHECK_STEP_MS,
        );
    };
    if (plan.recheckAt !== undefined) recheckIn(plan.recheckAt - Date.now());

    if (changes.length > 0) tracked.state = this.failures.has(tracked) ? "failing" : "pending";
    if (!authority.isHeld) {
      if (changes.length === 0) this.#arrive(tracked);
      return true;
    }
    tags.submit(tracked, plan.tags);
    const backoffMs = changes.length > 0 ? writer.backoffMs(tracked, changes) : 0;
    reporter.skips(tracked, [...plan.skips, ...writer.contested(tracked)], isNews);
    if (backoffMs > 0) {
      recheckIn(backoffMs);
      return true;
    }
    if (changes.length > 0) {
      if (!(await writer.write(tracked, node, changes, { premises }))) return false;
      reporter.warnings(node, plan.warnings);
      this.#parts.onWritten(tracked, node);
    }
    this.#arrive(tracked);
    return true;
  }

  /** The node is as its plan says. */
  #arrive(tracked: Tracked): void {
    tracked.state = this.#restingState(tracked);
    if (!tracked.isJoining || tracked.state !== "settled") return;
    tracked.isJoining = false;
    // A creation time has whole seconds only, so when we saw the node is usually the better figure.
    const registered = Math.min(tracked.firstSeen, (tracked.node.createdAt ?? 0) + 1000);
    this.#context.meter?.nodeLabelled((Date.now() - registered) / 1000);
  }

  #restingState({ node, facts }: Tracked): State {
    if (!isManaged(this.#context.policy, node)) return "unmanaged";
    if (typeof node.instance === "string" || facts?.gap?.reason === "instance-gone")
      return "skipped";
    return !facts || facts.gap ? "waiting" : "settled";
  }
}
