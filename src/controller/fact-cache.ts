/** Keeps each node's facts fresh: on first sight, at each resync, and again after any failure. */
import { isDeepStrictEqual } from "node:util";
import { kindOf } from "../aws/failures.ts";
import { RetrySchedule } from "../base/retry-schedule.ts";
import type { Facts } from "../facts/facts.ts";
import { attachedKinds, gatherAttached, gatherFacts, type Request } from "../facts/gather.ts";
import { isGated, isManaged } from "../model/node-state.ts";
import { mayRetry, type Context } from "./context.ts";
import type { CachedNode } from "./node-cache.ts";

// Tags can lag a launch, so a node of about these ages is read again.
const REREAD_AGES_MS = [15_000, 60_000];
const REREAD_STEP_MS = 2_000;

export class FactCache {
  /** Nodes whose last reading failed, with how many times in a row. */
  readonly failures = new Map<CachedNode, number>();
  readonly #context: Context;
  readonly #onFacts: (cached: CachedNode) => void;
  readonly #loading = new Set<CachedNode>();
  readonly #stale = new WeakSet<CachedNode>();
  readonly #schedule = new RetrySchedule<CachedNode>((cached) => this.refresh(cached));

  constructor(context: Context, onFacts: (cached: CachedNode) => void) {
    this.#context = context;
    this.#onFacts = onFacts;
  }

  get isIdle(): boolean {
    return this.#loading.size === 0 && this.#schedule.size === 0;
  }

  get loading(): number {
    return this.#loading.size;
  }

  isLoading(cached: CachedNode): boolean {
    return this.#loading.has(cached);
  }

  /** Whether the node's facts are known to be out of date. */
  isStale(cached: CachedNode): boolean {
    return this.#stale.has(cached);
  }

  /** Whether the node must wait for its first reading, which this starts. */
  isAwaited(cached: CachedNode): boolean {
    if (cached.facts || !this.#hasFacts(cached)) return false;
    this.refresh(cached);
    return true;
  }

  refresh(cached: CachedNode): void {
    const { policy, aws } = this.#context;
    const { node, facts } = cached;
    if (this.#loading.has(cached)) return;
    if (typeof node.instance === "string" || !this.#hasFacts(cached)) {
      cached.facts = undefined;
      return this.forget(cached);
    }
    this.#schedule.cancel(cached);
    this.#loading.add(cached);
    void this.#load(cached, {
      policy,
      lookups: aws,
      subject: { ...node.instance, urgent: cached.isJoining || isGated(policy, node) },
      attached: attachedKinds(policy, node),
      isOnDemand: facts?.instance?.hasSpotRequest === false,
    });
  }

  /** Reads the node again, and counts what we have as stale until then. */
  invalidate(cached: CachedNode): void {
    this.#stale.add(cached);
    this.refresh(cached);
  }

  /** Reads the node again after a backoff. */
  retry(cached: CachedNode, failures: number): void {
    if (mayRetry(this.#context, failures)) this.#schedule.add(cached, failures - 1);
  }

  forget(cached: CachedNode): void {
    this.#schedule.cancel(cached);
    this.failures.delete(cached);
  }

  #hasFacts({ node, isGone }: CachedNode): boolean {
    return !isGone && typeof node.instance !== "string" && isManaged(this.#context.policy, node);
  }

  async #load(cached: CachedNode, request: Request): Promise<void> {
    const facts = await gatherFacts(request);
    // The last reading stays good for repairs while AWS is down.
    const keepsOld = !facts.instance && cached.facts?.instance !== undefined;
    if (keepsOld) this.#stale.add(cached);
    else this.#stale.delete(cached);
    const isWanted = !keepsOld && this.#isCurrent(cached, request);
    const error = isWanted ? await this.#complete(cached, request, facts) : undefined;

    this.#loading.delete(cached);
    if (!this.#isCurrent(cached, request)) return this.refresh(cached);
    if ((facts.gap && facts.gap.reason !== "instance-gone") || error) {
      const failures = (this.failures.get(cached) ?? 0) + 1;
      this.failures.set(cached, failures);
      // A right that only EC2 tags need can wait for the next resync.
      if (facts.gap || kindOf(error) !== "denied") this.retry(cached, failures);
    } else {
      this.failures.delete(cached);
      this.#rereadIfYoung(cached);
    }
  }

  /** Stores a reading, then adds its volumes and interfaces. Gives the error if that fails. */
  async #complete(cached: CachedNode, request: Request, facts: Facts): Promise<unknown> {
    if (!facts.instance || request.attached.length === 0) return this.#store(cached, facts);
    // Most resyncs bring no news, and then one plan at the end of the reading is enough.
    const { attached: _, ...before } = cached.facts ?? {};
    if (isDeepStrictEqual(facts, before)) cached.facts = facts;
    else this.#store(cached, facts);

    const { attached, error } = await gatherAttached(request, facts.instance);
    if (this.#isCurrent(cached, request)) this.#store(cached, { ...cached.facts, attached });
    return error;
  }

  #isCurrent({ isGone }: CachedNode, { policy }: Request): boolean {
    return policy === this.#context.policy && !isGone;
  }

  #store(cached: CachedNode, facts: Facts): void {
    cached.facts = facts;
    this.#onFacts(cached);
  }

  #rereadIfYoung(cached: CachedNode): void {
    const { policy, once } = this.#context;
    const { tags, cluster, instance } = policy.needs.reads;
    const readsTags = tags ?? cluster ?? (instance === "all" || instance?.has("Tags"));
    const age = Date.now() - (cached.node.createdAt ?? 0);
    const next = REREAD_AGES_MS.find((due) => due > age + REREAD_STEP_MS);
    if (once || !readsTags || next === undefined || this.#schedule.has(cached)) return;
    this.#schedule.addAt(cached, performance.now() + next - age, REREAD_STEP_MS);
  }
}
