/** Sends tag plans to EC2, beside the node's own write and never in its way. */
import { AwsFailure } from "../aws/failures.ts";
import { messageOf } from "../base/errors.ts";
import { checkAuthority } from "../kube/lease.ts";
import { describeChanges } from "../model/changes.ts";
import { applyTagPlan, type TagPlan } from "../plan/ec2-tags.ts";
import type { Context } from "./context.ts";
import type { FactKeeper } from "./fact-cache.ts";
import type { Tracked } from "./node-cache.ts";

interface Failure {
  count: number;
  /** The reading that the failed write was planned on. The next attempt needs a newer one. */
  reading: object | undefined;
}

export class TagKeeper {
  /** By node, then by resource. */
  readonly failures = new Map<Tracked, Map<string, Failure>>();
  readonly #context: Context;
  readonly #facts: FactKeeper;
  readonly #onDone: (tracked: Tracked) => void;
  readonly #writing = new Set<string>();
  /** Readings that were found to need nothing. What they say may be a whole resync old. */
  readonly #spent = new WeakSet<object>();
  /** Resources written while a reading was under way, which may show them as they were before. */
  readonly #crossed = new WeakMap<Tracked, Set<string>>();
  #isStopped = false;

  constructor(context: Context, facts: FactKeeper, onDone: (tracked: Tracked) => void) {
    this.#context = context;
    this.#facts = facts;
    this.#onDone = onDone;
  }

  get isIdle(): boolean {
    return this.#writing.size === 0;
  }

  submit(tracked: Tracked, plans: readonly TagPlan[]): void {
    const wanted = plans.filter(({ changes }) => changes.length > 0);
    const reading = readingOf(tracked);
    const isLoading = this.#facts.isLoading(tracked);
    const crossed = this.#crossed.get(tracked);
    if (!isLoading) this.#crossed.delete(tracked);
    if (wanted.length === 0 && !isLoading) {
      this.forget(tracked);
      if (reading && this.#context.policy.ec2Tags.length > 0) this.#spent.add(reading);
    }
    // Old facts cannot say whose a tag is, and a record built on them would lose our own.
    if (wanted.length === 0 || this.#facts.isStale(tracked)) return;
    if ((reading && this.#spent.has(reading)) || wanted.some(({ id }) => crossed?.has(id))) {
      if (!isLoading) this.#facts.invalidate(tracked);
      return;
    }
    for (const plan of wanted) {
      const failure = this.failures.get(tracked)?.get(plan.id);
      if (this.#writing.has(plan.id) || (failure && failure.reading === reading)) continue;
      void this.#write(tracked, plan);
    }
  }

  /** Calls that have not left yet are dropped. */
  stop(): void {
    this.#isStopped = true;
  }

  forget(tracked: Tracked): void {
    this.failures.delete(tracked);
  }

  async #write(tracked: Tracked, plan: TagPlan): Promise<void> {
    const { policy, aws, authority, log, dryRun } = this.#context;
    const { name, instance } = tracked.node;
    const entry = { node: name, resource: plan.id, changes: describeChanges(plan.changes) };
    const guard = (): void => {
      checkAuthority(authority);
      if (policy !== this.#context.policy || tracked.isGone || this.#isStopped)
        throw new Error("the plan is out of date");
    };
    this.#writing.add(plan.id);
    try {
      if (!dryRun && typeof instance !== "string")
        await aws.tagWriter(instance.region).write(plan, guard, instance.zone);
      log.info(entry, dryRun ? "would update EC2 tags" : "updated EC2 tags");
      tracked.facts &&= applyTagPlan(tracked.facts, plan);
      this.failures.get(tracked)?.delete(plan.id);
      if (this.failures.get(tracked)?.size === 0) this.forget(tracked);
    } catch (error) {
      if (error instanceof AwsFailure && !tracked.isGone) this.#failed(tracked, plan, error);
    }
    this.#writing.delete(plan.id);
    if (this.#facts.isLoading(tracked))
      this.#crossed.set(tracked, (this.#crossed.get(tracked) ?? new Set<string>()).add(plan.id));
    this.#onDone(tracked);
  }

  #failed(tracked: Tracked, { id }: TagPlan, error: AwsFailure): void {
    const failures = this.failures.get(tracked) ?? new Map<string, Failure>();
    const count = (failures.get(id)?.count ?? 0) + 1;
    this.failures.set(tracked, failures.set(id, { count, reading: readingOf(tracked) }));
    this.#context.log.debug(
      { node: tracked.node.name, resource: id, error: messageOf(error) },
      "cannot update EC2 tags",
    );
    // A refusal waits for the next resync. A new resource can be "not found" for minutes.
    const isRefusal =
      error.kind === "denied" || (error.kind === "rejected" && !error.code.endsWith("NotFound"));
    if (!isRefusal) this.#facts.retry(tracked, count);
  }
}

/** Each reading makes a new `fields` object, and our own updates keep it. */
function readingOf({ facts }: Tracked): object | undefined {
  return facts?.instance?.fields;
}
