/** Keeps each node's facts fresh: on first sight, at each resync, and again after any failure. */
import { isDeepStrictEqual } from "node:util";
import { kindOf } from "../aws/failures.ts";
import { RetrySchedule } from "../base/retry-schedule.ts";
import type { Facts } from "../facts/facts.ts";
import { attachedKinds, gatherAttached, gatherFacts, type Request } from "../facts/gather.ts";
import { isManaged } from "../plan/node.ts";
import { isGated } from "../rules/proposals.ts";
import { mayRetry, type Context } from "./context.ts";
import type { Tracked } from "./node-cache.ts";

// Tags can lag a launch, so a node of about these ages is read again.
const REREAD_AGES_MS = [15_000, 60_000];
const REREAD_STEP_MS = 2_000;

export class FactKeeper {
  /** Nodes whose last reading failed, with how many times in a row. */
  readonly failures = new Map<Tracked, number>();
  readonly #context: Context;
  readonly #onFacts: (tracked: Tracked) => void;
  readonly #loading = new Set<Tracked>();
  readonly #stale = new WeakSet<Tracked>();
  readonly #schedule = new RetrySchedule<Tracked>((tracked) => this.refresh(tracked));

  constructor(context: Context, onFacts: (tracked: Tracked) => void) {
    this.#context = context;
    this.#onFacts = onFacts;
  }

  get isIdle(): boolean {
    return this.#loading.size === 0 && this.#schedule.size === 0;
  }

  get loading(): number {
    return this.#loading.size;
  }

  isLoading(tracked: Tracked): boolean {
    return this.#loading.has(tracked);
  }

  /** Whether the node's facts are known to be out of date. */
  isStale(tracked: Tracked): boolean {
    return this.#stale.has(tracked);
  }

  /** Whether the node must wait for its first reading, which this starts. */
  isAwaited(tracked: Tracked): boolean {
    if (tracked.facts || !this.#hasFacts(tracked)) return false;
    this.refresh(tracked);
    return true;
  }

  refresh(tracked: Tracked): void {
    const { policy, aws } = this.#context;
    const { node, facts } = tracked;
    if (this.#loading.has(tracked)) return;
    if (typeof node.instance === "string" || !this.#hasFacts(tracked)) {
      tracked.facts = undefined;
      return this.forget(tracked);
    }
    this.#schedule.cancel(tracked);
    this.#loading.add(tracked);
    void this.#load(tracked, {
      policy,
      lookups: aws,
      subject: { ...node.instance, urgent: tracked.isJoining || isGated(policy, node) },
      attached: attachedKinds(policy, node),
      isOnDemand: facts?.instance?.hasSpotRequest === false,
    });
  }

  /** Reads the node again, and counts what we have as stale until then. */
  invalidate(tracked: Tracked): void {
    this.#stale.add(tracked);
    this.refresh(tracked);
  }

  /** Reads the node again after a backoff. */
  retry(tracked: Tracked, failures: number): void {
    if (mayRetry(this.#context, failures)) this.#schedule.add(tracked, failures - 1);
  }

  forget(tracked: Tracked): void {
    this.#schedule.cancel(tracked);
    this.failures.delete(tracked);
  }

  #hasFacts({ node, isGone }: Tracked): boolean {
    return !isGone && typeof node.instance !== "string" && isManaged(this.#context.policy, node);
  }

  async #load(tracked: Tracked, request: Request): Promise<void> {
    const facts = await gatherFacts(request);
    // The last reading stays good for repairs while AWS is down.
    const keepsOld = !facts.instance && tracked.facts?.instance !== undefined;
    if (keepsOld) this.#stale.add(tracked);
    else this.#stale.delete(tracked);
    const isWanted = !keepsOld && this.#isCurrent(tracked, request);
    const error = isWanted ? await this.#complete(tracked, request, facts) : undefined;

    this.#loading.delete(tracked);
    if (!this.#isCurrent(tracked, request)) return this.refresh(tracked);
    if ((facts.gap && facts.gap.reason !== "instance-gone") || error) {
      const failures = (this.failures.get(tracked) ?? 0) + 1;
      this.failures.set(tracked, failures);
      // A right that only EC2 tags need can wait for the next resync.
      if (facts.gap || kindOf(error) !== "denied") this.retry(tracked, failures);
    } else {
      this.failures.delete(tracked);
      this.#rereadIfYoung(tracked);
    }
  }

  /** Stores a reading, then adds its volumes and interfaces. Gives the error if that fails. */
  async #complete(tracked: Tracked, request: Request, facts: Facts): Promise<unknown> {
    if (!facts.instance || request.attached.length === 0) return this.#store(tracked, facts);
    // Most resyncs bring no news, and then one plan at the end of the reading is enough.
    const { attached: _, ...before } = tracked.facts ?? {};
    if (isDeepStrictEqual(facts, before)) tracked.facts = facts;
    else this.#store(tracked, facts);

    const { attached, error } = await gatherAttached(request, facts.instance);
    if (this.#isCurrent(tracked, request)) this.#store(tracked, { ...tracked.facts, attached });
    return error;
  }

  #isCurrent({ isGone }: Tracked, { policy }: Request): boolean {
    return policy === this.#context.policy && !isGone;
  }

  #store(tracked: Tracked, facts: Facts): void {
    tracked.facts = facts;
    this.#onFacts(tracked);
  }

  #rereadIfYoung(tracked: Tracked): void {
    const { policy, once } = this.#context;
    const { tags, cluster, instance } = policy.needs.reads;
    const readsTags = tags ?? cluster ?? (instance === "all" || instance?.has("Tags"));
    const age = Date.now() - (tracked.node.createdAt ?? 0);
    const next = REREAD_AGES_MS.find((due) => due > age + REREAD_STEP_MS);
    if (once || !readsTags || next === undefined || this.#schedule.has(tracked)) return;
    this.#schedule.addAt(tracked, performance.now() + next - age, REREAD_STEP_MS);
  }
}
