/** Writes each node's EC2 tags, beside the node's own write and never in its way. */
import { AwsFailure } from "../aws/failures.ts";
import { messageOf } from "../base/errors.ts";
import { isTransient } from "../base/retry.ts";
import { TokenBucket } from "../base/token-bucket.ts";
import { WorkQueue } from "../base/work-queue.ts";
import { checkLeadership } from "../kube/lease.ts";
import { describeChanges, withoutBookkeeping } from "../model/changes.ts";
import type { Skip } from "../model/outcome.ts";
import { applyTagPlan, type TagPlan } from "../plan/ec2-tags.ts";
import type { Plan } from "../plan/node.ts";
import type { Context } from "./context.ts";
import type { FactCache } from "./fact-cache.ts";
import type { CachedNode } from "./node-cache.ts";

/** A tag's value can follow a label that a kubelet sets, and EC2's write rate belongs to the whole account. */
const WRITES = { burst: 6, refillMs: 30_000 };

export type TagContext = Omit<Context, "kube" | "meter">;

export interface Parts {
  facts: FactCache;
  /** The node's plan, with no disruptive change that its history does not list yet. */
  plan(cached: CachedNode): Plan;
  /** The node's tags, or what there is to report of them, have changed. */
  onChange: (cached: CachedNode) => void;
}

/**
 * EC2 has no conditional write, and old facts cannot say whose a tag is. So each attempt uses a
 * reading of its own, which began after the last attempt and after the last plan that needed none.
 */
export class TagReconciler {
  readonly queue: WorkQueue<CachedNode>;
  readonly #context: TagContext;
  readonly #parts: Parts;
  readonly #writes = new WeakMap<CachedNode, TokenBucket>();
  readonly #putOff = new WeakMap<CachedNode, Skip[]>();
  #isStopped = false;

  constructor(context: TagContext, parts: Parts) {
    this.#context = context;
    this.#parts = parts;
    this.queue = new WorkQueue({
      // The AWS layer gathers these into shared calls, and paces them.
      concurrency: Infinity,
      clock: context.clock,
      // A refusal waits for the next resync, since asking again soon would only spend the account's rate.
      retries: (error, failures) => isTransient(error) && context.retries(error, failures),
      work: (cached) => this.#reconcile(cached),
    });
  }

  /** Told of each plan of the node. */
  planned(cached: CachedNode, plan: Plan): void {
    const { facts } = this.#parts;
    if (facts.isLoading(cached) || this.queue.has(cached)) return;
    if (plan.tags.some(hasChanges)) {
      // After a failure or under backoff, only a new reading is a reason to try sooner than planned.
      const isWaiting = this.queue.failures.has(cached) || this.#putOff.has(cached);
      if (!isWaiting || facts.isFresh(cached)) this.queue.add(cached);
      return;
    }
    this.queue.forget(cached);
    this.#putOff.delete(cached);
    facts.expire(cached);
    if (this.#context.policy.ec2Tags.length > 0) cached.baseline.facts = cached.facts;
  }

  contested(cached: CachedNode): readonly Skip[] {
    return this.#putOff.get(cached) ?? [];
  }

  /** Calls that have not left yet are dropped. */
  stop(): void {
    this.#isStopped = true;
    this.queue.stop();
  }

  async #reconcile(cached: CachedNode): Promise<void> {
    const { facts, onChange } = this.#parts;
    if (!this.#context.leadership.isLeader || !(await facts.freshen(cached))) return;
    const plans = this.#parts.plan(cached).tags.filter(hasChanges);
    if (plans.length === 0 || this.#mustWait(cached, plans)) return;

    const errors = await Promise.all(plans.map((plan) => this.#write(cached, plan)));
    facts.expire(cached);
    const failures = errors.filter((error) => error !== undefined);
    if (failures.length === 0) cached.baseline.facts = cached.facts;
    onChange(cached);
    if (failures.length > 0) throw failures.find(isTransient) ?? failures[0];
  }

  /** A retry is not counted, because its own backoff limits it. */
  #mustWait(cached: CachedNode, plans: readonly TagPlan[]): boolean {
    if (this.queue.failures.has(cached)) return false;
    const writes = this.#writes.getOrInsertComputed(cached, () => new TokenBucket(WRITES));
    const waitMs = writes.take(this.#context.clock.monotonic());
    const wasPutOff = this.#putOff.delete(cached);
    if (waitMs === 0) return false;

    const message = "its value keeps changing, so it is written with backoff";
    const skips = plans.flatMap(({ changes }) =>
      withoutBookkeeping(changes).map(({ target, key, rule }): Skip => ({
        target,
        key,
        rule,
        reason: "contested",
        message,
      })),
    );
    this.#putOff.set(cached, skips);
    this.#parts.facts.expire(cached);
    this.queue.addAfter(cached, waitMs, 1_000);
    if (!wasPutOff) this.#parts.onChange(cached);
    return true;
  }

  /** Gives the failure of a call to EC2, if there is one. */
  async #write(cached: CachedNode, plan: TagPlan): Promise<AwsFailure | undefined> {
    const { policy, aws, leadership, log, dryRun } = this.#context;
    const { name, instance } = cached.node;
    const entry = { node: name, resource: plan.id, changes: describeChanges(plan.changes) };
    const guard = (): void => {
      checkLeadership(leadership);
      if (policy !== this.#context.policy || cached.isGone || this.#isStopped)
        throw new Error("the plan is out of date");
    };
    try {
      if (!dryRun && typeof instance !== "string")
        await aws.tagWriter(instance.region).write(plan, guard, instance.zone);
      log.info(entry, dryRun ? "would update EC2 tags" : "updated EC2 tags");
      cached.facts &&= applyTagPlan(cached.facts, plan);
      return undefined;
    } catch (error) {
      log.debug(
        { node: name, resource: plan.id, error: messageOf(error) },
        "cannot update EC2 tags",
      );
      return error instanceof AwsFailure ? error : undefined;
    }
  }
}

function hasChanges({ changes }: TagPlan): boolean {
  return changes.length > 0;
}
