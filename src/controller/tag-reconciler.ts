/** Sends tag plans to EC2, beside the node's own write and never in its way. */
import { AwsFailure } from "../aws/failures.ts";
import { messageOf } from "../base/errors.ts";
import { checkLeadership } from "../kube/lease.ts";
import { describeChanges } from "../model/changes.ts";
import { applyTagPlan, type TagPlan } from "../plan/ec2-tags.ts";
import type { Context } from "./context.ts";
import type { FactCache } from "./fact-cache.ts";
import type { CachedNode } from "./node-cache.ts";

interface Failure {
  count: number;
  /** The reading that the failed write was planned on. The next attempt needs a newer one. */
  reading: object | undefined;
}

export class TagReconciler {
  /** By node, then by resource. */
  readonly failures = new Map<CachedNode, Map<string, Failure>>();
  readonly #context: Context;
  readonly #facts: FactCache;
  readonly #onDone: (cached: CachedNode) => void;
  readonly #writing = new Set<string>();
  /** Readings that were found to need nothing. What they say may be a whole resync old. */
  readonly #spent = new WeakSet<object>();
  /** Resources written while a reading was under way, which may show them as they were before. */
  readonly #crossed = new WeakMap<CachedNode, Set<string>>();
  #isStopped = false;

  constructor(context: Context, facts: FactCache, onDone: (cached: CachedNode) => void) {
    this.#context = context;
    this.#facts = facts;
    this.#onDone = onDone;
  }

  get isIdle(): boolean {
    return this.#writing.size === 0;
  }

  submit(cached: CachedNode, plans: readonly TagPlan[]): void {
    const wanted = plans.filter(({ changes }) => changes.length > 0);
    const reading = readingOf(cached);
    const isLoading = this.#facts.isLoading(cached);
    const crossed = this.#crossed.get(cached);
    if (!isLoading) this.#crossed.delete(cached);
    if (wanted.length === 0 && !isLoading) {
      this.forget(cached);
      if (reading && this.#context.policy.ec2Tags.length > 0) this.#spent.add(reading);
    }
    // Old facts cannot say whose a tag is, and a record built on them would lose our own.
    if (wanted.length === 0 || this.#facts.isStale(cached)) return;
    if ((reading && this.#spent.has(reading)) || wanted.some(({ id }) => crossed?.has(id))) {
      if (!isLoading) this.#facts.invalidate(cached);
      return;
    }
    for (const plan of wanted) {
      const failure = this.failures.get(cached)?.get(plan.id);
      if (this.#writing.has(plan.id) || (failure && failure.reading === reading)) continue;
      void this.#write(cached, plan);
    }
  }

  /** Calls that have not left yet are dropped. */
  stop(): void {
    this.#isStopped = true;
  }

  forget(cached: CachedNode): void {
    this.failures.delete(cached);
  }

  async #write(cached: CachedNode, plan: TagPlan): Promise<void> {
    const { policy, aws, leadership, log, dryRun } = this.#context;
    const { name, instance } = cached.node;
    const entry = { node: name, resource: plan.id, changes: describeChanges(plan.changes) };
    const guard = (): void => {
      checkLeadership(leadership);
      if (policy !== this.#context.policy || cached.isGone || this.#isStopped)
        throw new Error("the plan is out of date");
    };
    this.#writing.add(plan.id);
    try {
      if (!dryRun && typeof instance !== "string")
        await aws.tagWriter(instance.region).write(plan, guard, instance.zone);
      log.info(entry, dryRun ? "would update EC2 tags" : "updated EC2 tags");
      cached.facts &&= applyTagPlan(cached.facts, plan);
      this.failures.get(cached)?.delete(plan.id);
      if (this.failures.get(cached)?.size === 0) this.forget(cached);
    } catch (error) {
      if (error instanceof AwsFailure && !cached.isGone) this.#failed(cached, plan, error);
    }
    this.#writing.delete(plan.id);
    if (this.#facts.isLoading(cached))
      this.#crossed.set(cached, (this.#crossed.get(cached) ?? new Set<string>()).add(plan.id));
    this.#onDone(cached);
  }

  #failed(cached: CachedNode, { id }: TagPlan, error: AwsFailure): void {
    const failures = this.failures.get(cached) ?? new Map<string, Failure>();
    const count = (failures.get(id)?.count ?? 0) + 1;
    this.failures.set(cached, failures.set(id, { count, reading: readingOf(cached) }));
    this.#context.log.debug(
      { node: cached.node.name, resource: id, error: messageOf(error) },
      "cannot update EC2 tags",
    );
    // A refusal waits for the next resync. A new resource can be "not found" for minutes.
    const isRefusal =
      error.kind === "denied" || (error.kind === "rejected" && !error.code.endsWith("NotFound"));
    if (!isRefusal) this.#facts.retry(cached, count);
  }
}

/** Each reading makes a new `fields` object, and our own updates keep it. */
function readingOf({ facts }: CachedNode): object | undefined {
  return facts?.instance?.fields;
}
