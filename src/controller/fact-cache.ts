/** Keeps each node's facts fresh: on first sight, at each resync, and again after any failure. */
import { isDeepStrictEqual } from "node:util";
import { messageOf } from "../base/errors.ts";
import { CallError, isTransient } from "../base/retry.ts";
import { WorkQueue } from "../base/work-queue.ts";
import { carryOver } from "../facts/carry-over.ts";
import type { Facts } from "../facts/facts.ts";
import { readFacts } from "../facts/read.ts";
import { dependsOnInstanceTags } from "../facts/sources/index.ts";
import { isGated, isManaged } from "../model/node-state.ts";
import type { Policy } from "../model/policy.ts";
import type { Context } from "./context.ts";
import type { CachedNode } from "./node-cache.ts";

/** Tags can arrive some time after a launch, so a new node is read again at about these ages. */
const REREAD_AGES_MS = [15_000, 60_000];
const REREAD_STEP_MS = 2_000;

export type FactContext = Pick<Context, "policy" | "aws" | "clock" | "retries">;

export class FactCache {
  /** Every reading starts at once, because the AWS layer batches and paces the calls. */
  readonly queue: WorkQueue<CachedNode>;
  readonly #context: FactContext;
  readonly #onFacts: (cached: CachedNode) => void;
  readonly #carriedOver = new WeakMap<CachedNode, Facts>();
  readonly #reading = new Set<CachedNode>();
  readonly #onRead = new Map<CachedNode, () => void>();
  /** Nodes whose last reading found no instance, so that their facts are an earlier reading's. */
  readonly #stale = new WeakSet<CachedNode>();
  /** Nodes whose tags may have changed since their latest reading began. */
  readonly #expired = new WeakSet<CachedNode>();
  #term = 0;

  constructor(context: FactContext, onFacts: (cached: CachedNode) => void) {
    this.#context = context;
    this.#onFacts = onFacts;
    this.queue = new WorkQueue({
      concurrency: Infinity,
      clock: context.clock,
      // A denial that leaves no gap, such as that of a right which only EC2 tags need, waits for the next resync.
      retries: (error, failures) =>
        !(error instanceof OptionalFailure) && context.retries(error, failures),
      work: (cached) => this.#read(cached),
    });
  }

  isLoading(cached: CachedNode): boolean {
    return this.#reading.has(cached) || this.queue.isWaiting(cached);
  }

  isStale(cached: CachedNode): boolean {
    return this.#stale.has(cached);
  }

  /** Whether the facts can say whose an EC2 tag is, which a write of tags depends on. */
  isFresh(cached: CachedNode): boolean {
    return !this.isLoading(cached) && !this.#stale.has(cached) && !this.#expired.has(cached);
  }

  /** The last leader may have acted on newer facts than this replica has read. */
  beginTerm(): void {
    this.#term += 1;
  }

  isFromEarlierTerm(cached: CachedNode): boolean {
    return cached.readInTerm < this.#term && this.#hasFacts(cached);
  }

  /** Reads the node again, unless a failed reading is backing off. */
  request(cached: CachedNode): void {
    if (!this.isLoading(cached)) this.queue.add(cached);
  }

  /** Counts the facts, and any reading that is under way, as too old for a write of tags. */
  expire(cached: CachedNode): void {
    this.#expired.add(cached);
  }

  /** Whether the node must wait for its first reading, which this starts. */
  isAwaited(cached: CachedNode): boolean {
    if (cached.facts || !this.#hasFacts(cached)) return false;
    this.refresh(cached);
    return true;
  }

  refresh(cached: CachedNode): void {
    if (!this.isLoading(cached)) this.queue.addNow(cached);
  }

  /** Waits until `isFresh`. Gives false if AWS does not answer; the next good reading brings a new plan. */
  async freshen(cached: CachedNode): Promise<boolean> {
    while (!this.isFresh(cached)) {
      if (!this.#hasFacts(cached) || (this.isStale(cached) && !this.isLoading(cached)))
        return false;
      this.refresh(cached);
      if (!this.isLoading(cached)) return false;
      await new Promise<void>((resolve) => this.#onRead.set(cached, resolve));
    }
    return true;
  }

  /** The facts were trimmed to what the last policy read, so they serve only if the next reading fails. */
  policyChanged(cached: CachedNode, previous: Policy): void {
    const last = cached.facts ?? this.#carriedOver.get(cached);
    if (last) this.#carriedOver.set(cached, carryOver(last, previous, this.#context.policy));
    cached.facts = undefined;
  }

  forget(cached: CachedNode): void {
    this.queue.forget(cached);
    this.#finishReading(cached);
  }

  stop(): void {
    this.queue.stop();
    for (const cached of this.#onRead.keys()) this.#finishReading(cached);
  }

  #finishReading(cached: CachedNode): void {
    this.#reading.delete(cached);
    this.#onRead.get(cached)?.();
    this.#onRead.delete(cached);
  }

  #hasFacts({ node, isGone }: CachedNode): boolean {
    return !isGone && typeof node.instance !== "string" && isManaged(this.#context.policy, node);
  }

  async #read(cached: CachedNode): Promise<void> {
    const { policy, aws } = this.#context;
    if (!this.#hasFacts(cached)) {
      cached.facts = undefined;
      return this.#finishReading(cached);
    }
    const isCurrent = (): boolean => policy === this.#context.policy;
    const term = this.#term;
    this.#reading.add(cached);
    this.#expired.delete(cached);
    const facts = await readFacts(policy, aws, cached.node, {
      urgent: cached.isJoining || isGated(policy, cached.node),
      isOnDemand: cached.facts?.instance?.hasSpotRequest === false,
      // Labels do not wait for volumes and interfaces. Most resyncs bring no news for them.
      onInstance: (early) => {
        const { attached: _, ...before } = cached.facts ?? {};
        if (isCurrent() && !isDeepStrictEqual(early, before)) this.#store(cached, early);
      },
    });
    if (cached.isGone) return;
    if (!isCurrent()) return this.#read(cached);

    if (facts.instance || facts.gap?.reason === "instance-gone") cached.readInTerm = term;
    this.#finishReading(cached);
    this.#store(cached, facts);
    const { gap, error } = facts;
    if (gap && gap.reason !== "instance-gone")
      throw error ?? new CallError(gap.message, { isTransient: true });
    if (error) throw isTransient(error) ? error : new OptionalFailure(error);
    this.#rereadIfYoung(cached);
  }

  /** The last reading stays good for repairs while AWS is down, even across a reload. */
  #store(cached: CachedNode, facts: Facts): void {
    const last = cached.facts ?? this.#carriedOver.get(cached);
    const isStale = !facts.instance && last?.instance !== undefined;
    if (isStale) this.#stale.add(cached);
    else this.#stale.delete(cached);
    this.#carriedOver.delete(cached);
    cached.facts = isStale ? last : facts;
    this.#onFacts(cached);
  }

  #rereadIfYoung(cached: CachedNode): void {
    const { policy, clock } = this.#context;
    const age = clock.now() - (cached.node.createdAt ?? 0);
    const next = REREAD_AGES_MS.find((due) => due > age + REREAD_STEP_MS);
    if (next !== undefined && dependsOnInstanceTags(policy))
      this.queue.addAfter(cached, next - age, REREAD_STEP_MS);
  }
}

class OptionalFailure extends Error {
  constructor(cause: unknown) {
    super(messageOf(cause), { cause });
  }
}
