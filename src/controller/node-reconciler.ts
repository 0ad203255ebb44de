/** Brings one node at a time to its plan. */
import { messageOf } from "../base/errors.ts";
import { Conflict } from "../base/retry.ts";
import { TokenBucket } from "../base/token-bucket.ts";
import { WorkQueue, type Failure, type Priority } from "../base/work-queue.ts";
import { ApiError } from "../kube/client.ts";
import { applyChanges, HISTORY_RULE } from "../model/changes.ts";
import { isGated, isManaged, isPaused } from "../model/node-state.ts";
import type { NodeView } from "../model/node.ts";
import type { Skip } from "../model/outcome.ts";
import type { BrakedPlan } from "../plan/disruption.ts";
import { beyondKubelet } from "../plan/withhold.ts";
import type { Context } from "./context.ts";
import type { FactCache } from "./fact-cache.ts";
import type { CachedNode, State } from "./node-cache.ts";
import { WriteDropped, type NodeWriter } from "./node-writer.ts";
import type { Reporter } from "./reporter.ts";
import { StartupTaintTracker } from "./startup-taint-tracker.ts";
import type { TagReconciler } from "./tag-reconciler.ts";

const CONCURRENCY = 32;
/** A kubelet can edit its node without end, and each edit may cost us a plan, a write and a log line. */
const EDITS = { burst: 30, refillMs: 1_000 };
const LOST_RACES_BEFORE_SPLITTING = 3;

export interface Parts {
  facts: FactCache;
  tags: TagReconciler;
  writer: NodeWriter;
  reporter: Reporter;
  plan(cached: CachedNode): BrakedPlan;
  /** Our own writes do not come back through the watch as changes. */
  onWritten(cached: CachedNode, before: NodeView, plan: BrakedPlan): void;
}

export class NodeReconciler {
  readonly queue: WorkQueue<CachedNode>;
  readonly #context: Context;
  readonly #parts: Parts;
  readonly #hasBeenLed = new WeakSet<CachedNode>();
  readonly #edits = new WeakMap<CachedNode, TokenBucket>();
  readonly #startupTaints = new StartupTaintTracker<CachedNode>();
  /** How many patches in a row each node has lost to another writer. */
  readonly #lostRaces = new WeakMap<CachedNode, number>();

  constructor(context: Context, parts: Parts) {
    this.#context = context;
    this.#parts = parts;
    this.queue = new WorkQueue({
      concurrency: CONCURRENCY,
      clock: context.clock,
      retries: context.retries,
      priorityOf: (cached) => this.#priorityOf(cached, "normal"),
      work: (cached) => this.#reconcile(cached),
      onFailure: (cached, failure) => this.#failed(cached, failure),
    });
  }

  enqueue(cached: CachedNode, atLeast: Priority = "normal"): void {
    cached.isPlanned = false;
    if (!cached.isGone && !this.#parts.facts.isAwaited(cached))
      this.queue.add(cached, this.#priorityOf(cached, atLeast));
  }

  /** Another writer has changed the node. Its repair goes ahead of a start's or a reload's backlog. */
  edited(cached: CachedNode): void {
    cached.isPlanned = false;
    const edits = this.#edits.getOrInsertComputed(cached, () => new TokenBucket(EDITS));
    const waitMs = edits.take(this.#context.clock.monotonic());
    if (waitMs === 0) this.enqueue(cached, "high");
    else this.queue.addAfter(cached, waitMs);
  }

  #priorityOf({ isJoining, node }: CachedNode, atLeast: Priority): Priority {
    if (isJoining) return "urgent";
    return isGated(this.#context.policy, node) ? "high" : atLeast;
  }

  async #reconcile(cached: CachedNode): Promise<void> {
    const { policy, leadership, clock } = this.#context;
    const { facts, tags, writer, reporter } = this.#parts;
    if (cached.isGone || facts.isAwaited(cached)) return;
    const { node } = cached;
    const wanted = this.#parts.plan(cached);
    const plan = this.#startupTaints.review(cached, policy, node, wanted, clock.now());
    const hasChanges = plan.changes.length > 0;
    if (plan.recheckAt !== undefined) this.queue.addAfter(cached, plan.recheckAt - clock.now());
    const hasFailed = this.queue.failures.has(cached);
    if (hasChanges) cached.state = hasFailed ? "failing" : "pending";
    if (!leadership.isLeader) return hasChanges ? undefined : this.#arrive(cached, node, plan);

    // A node that we find settled at the start gets no Event, since a restart must write nothing.
    const isNews =
      hasChanges ||
      cached.isJoining ||
      this.#hasBeenLed.has(cached) ||
      isGated(policy, cached.node);
    if (!facts.isLoading(cached)) this.#hasBeenLed.add(cached);
    // A disruptive change to a tag waits until the node's history lists it.
    const tagsWait = plan.changes.some(({ rule }) => rule === HISTORY_RULE);
    if (!tagsWait) tags.planned(cached, plan);
    const backoffMs = hasChanges ? writer.backoffMs(cached, plan.changes) : 0;
    const refusals = hasChanges ? refusalsOf(this.queue.failures.get(cached)?.error) : [];
    const skips = [...plan.skips, ...writer.contested(cached), ...tags.contested(cached)];
    reporter.skips(cached, [...skips, ...refusals], isNews);
    if (backoffMs > 0) return this.queue.addAfter(cached, backoffMs);
    if (hasChanges) {
      await this.#write(cached, plan);
      if (refusals.length > 0) reporter.skips(cached, skips, false);
      if (tagsWait) tags.planned(cached, plan);
    }
    this.#arrive(cached, node, plan);
  }

  /** A kubelet could race every patch, so after a few lost races the keys beyond its reach go alone. */
  async #write(cached: CachedNode, whole: BrakedPlan): Promise<void> {
    const { node } = cached;
    const lost = this.#lostRaces.get(cached) ?? 0;
    const part =
      lost >= LOST_RACES_BEFORE_SPLITTING
        ? beyondKubelet(this.#context.policy, node, whole)
        : undefined;
    const { changes, preconditions, warnings } = part ?? whole;
    try {
      await this.#parts.writer.write(cached, node, changes, { preconditions });
    } catch (error) {
      if (error instanceof Conflict) this.#lostRaces.set(cached, lost + 1);
      throw error;
    }
    this.#lostRaces.delete(cached);
    this.#startupTaints.written(cached, node, changes, this.#context.clock.now());
    this.#parts.reporter.warnings(node, warnings);
    if (part) throw new Conflict("another writer keeps changing the node under our patch");
    this.#parts.onWritten(cached, node, whole);
  }

  #failed(cached: CachedNode, { count, error }: Failure): void {
    const { leadership, log } = this.#context;
    // Whoever leads next plans every node again.
    if (!leadership.isLeader) return this.queue.forget(cached);
    cached.state = "failing";
    log[count === 1 ? "warn" : "debug"](
      { node: cached.node.name, error: messageOf(error) },
      "cannot update node",
    );
    const others = cached.skips.filter(({ reason }) => !reason.startsWith("write-"));
    this.#parts.reporter.skips(cached, [...others, ...refusalsOf(error)], true);
  }

  /** The node is as its plan says. */
  #arrive(cached: CachedNode, planned: NodeView, plan: BrakedPlan): void {
    const { clock, meter } = this.#context;
    // If news has come in meanwhile, it may be drift, which must not pass for the baseline.
    cached.baseline.node = cached.isPlanned ? cached.node : applyChanges(planned, plan.changes);
    cached.state = this.#restingState(cached, plan);
    if (!cached.isJoining || cached.state !== "settled") return;
    cached.isJoining = false;
    // A creation time has whole seconds only, so when we saw the node is usually the better figure.
    const registered = Math.min(cached.firstSeen, (cached.node.createdAt ?? 0) + 1000);
    meter?.nodeLabelled((clock.now() - registered) / 1000);
  }

  #restingState({ node, facts }: CachedNode, { held }: BrakedPlan): State {
    if (isPaused(node)) return "paused";
    if (!isManaged(this.#context.policy, node)) return "unmanaged";
    if (held.length > 0) return "held";
    if (typeof node.instance === "string" || facts?.gap?.reason === "instance-gone")
      return "skipped";
    return !facts || facts.gap ? "waiting" : "settled";
  }
}

/** What to report of a write that admission or RBAC stopped. A passing fault gives nothing. */
function refusalsOf(error: unknown): Skip[] {
  if (error instanceof WriteDropped) {
    const message = "the API server accepted the write, but a mutating webhook or policy undid it";
    return error.changes.map(({ target, key, rule }) => ({
      target,
      key,
      rule,
      reason: "write-dropped",
      message,
    }));
  }
  return error instanceof ApiError && !error.isTransient
    ? [{ reason: "write-refused", message: error.message }]
    : [];
}
