/** Collects the disruptive changes that nodes are waiting for, has them counted, and releases or reports them. */
import { pause } from "../base/clock.ts";
import { WorkQueue } from "../base/work-queue.ts";
import { dependsOnChangingFacts } from "../facts/sources/index.ts";
import { isInService } from "../model/node-state.ts";
import { brakeKeyId } from "../model/safety.ts";
import { findHolds, isExposed, isUnlimited, lacksFacts, type Hold } from "../plan/brake.ts";
import { applyBrake, countedKeyOf, type BrakedPlan, type Disruption } from "../plan/disruption.ts";
import { planNode } from "../plan/node.ts";
import type { Context } from "./context.ts";
import type { FactCache } from "./fact-cache.ts";
import type { CachedNode, NodeCache } from "./node-cache.ts";

/** Half of a file that is still being written can be a valid config, and the rest takes this long to load. */
const NEW_CONFIG_MS = 3_000;
/** Plans arrive in bursts, and each count reads the whole fleet. */
const GATHER_MS = 25;
/** A hold also ends by the passing of time, when earlier changes leave the last hour. */
const RECOUNT_MS = 30_000;
/** A hold is reported once its count is complete, or after this long if some nodes stay unplanned. */
const REPORT_AFTER_MS = 10_000;

export type BrakeContext = Pick<Context, "policy" | "isConfigLost" | "clock" | "leadership">;

export interface Parts {
  nodes: NodeCache;
  facts: Pick<FactCache, "isLoading" | "isStale" | "isFromEarlierTerm" | "request">;
  onReleased(cached: CachedNode): void;
  onHolds(holds: readonly Hold[]): void;
}

export class Brake {
  readonly queue: WorkQueue<"count">;
  readonly #context: BrakeContext;
  readonly #parts: Parts;
  /** A node stays here until its change is in its history, so that it always counts once. */
  readonly #waiting = new Map<CachedNode, readonly Disruption[]>();
  /** What the last count let through. A change that it did not include waits for the next. */
  #released = new Map<CachedNode, readonly Disruption[]>();
  #reloadedAt = -Infinity;
  /** Since when each key has been held. A key that has been reported has -Infinity. */
  #heldSince = new Map<string, number>();

  constructor(context: BrakeContext, parts: Parts) {
    this.#context = context;
    this.#parts = parts;
    const work = (): Promise<void> => this.#count();
    this.queue = new WorkQueue({
      concurrency: 1,
      clock: context.clock,
      retries: () => false,
      work,
    });
  }

  /** How much longer the config counts as too new for disruptive changes. */
  get newConfigMs(): number {
    return Math.max(0, this.#reloadedAt + NEW_CONFIG_MS - this.#context.clock.monotonic());
  }

  /** The node's plan, with the disruptive changes that may go ahead now. */
  plan(cached: CachedNode): BrakedPlan {
    const { policy, clock } = this.#context;
    const released = this.#released.get(cached) ?? [];
    const { facts } = this.#parts;
    const { newConfigMs } = this;
    const needsReading = facts.isFromEarlierTerm(cached) && dependsOnChangingFacts(policy);
    const plan = this.#plan(
      cached,
      newConfigMs > 0 || needsReading,
      (wanted) =>
        isUnlimited(policy, wanted, clock.now()) ||
        released.some(
          (each) => brakeKeyId(each) === brakeKeyId(wanted) && (each.evicts || !wanted.evicts),
        ),
    );
    if (plan.held.length > 0 && needsReading) facts.request(cached);
    if (plan.held.length > 0 && newConfigMs > 0)
      plan.recheckAt = Math.min(plan.recheckAt ?? Infinity, clock.now() + newConfigMs);
    cached.isPlanned = true;
    this.#setWaiting(cached, plan.disruptions);
    return plan;
  }

  /** The node's plan, with no disruptive change that its history does not list yet. */
  planListed(cached: CachedNode): BrakedPlan {
    return this.#plan(cached, true, () => false);
  }

  /** The plan's released changes are now in the node's history. */
  written(cached: CachedNode, { disruptions, held }: BrakedPlan): void {
    const { policy, clock } = this.#context;
    const heldIds = new Set(
      held.map((change) => brakeKeyId(countedKeyOf(policy, change, clock.now()))),
    );
    this.#released.delete(cached);
    this.#setWaiting(
      cached,
      disruptions.filter((each) => heldIds.has(brakeKeyId(each))),
    );
  }

  forget(cached: CachedNode): void {
    this.#setWaiting(cached, []);
  }

  /** Takes back every release, since it was given under another config or before another leader's writes. */
  reset(isNewConfig: boolean): void {
    this.#released.clear();
    if (isNewConfig) this.#reloadedAt = this.#context.clock.monotonic();
    this.recount();
  }

  recount(): void {
    if (this.#waiting.size + this.#released.size > 0 || this.#heldSince.size > 0)
      this.queue.add("count");
  }

  #plan(
    cached: CachedNode,
    mustWait: boolean,
    isReleased: (disruption: Disruption) => boolean,
  ): BrakedPlan {
    const { policy, isConfigLost, clock } = this.#context;
    const { node, facts = {}, baseline } = cached;
    const now = clock.now();
    const wasInService = (cached.wasInService ||= isInService({ policy, node, now }));
    const plan = planNode(policy, node, facts, now, { wasInService, isConfigLost });
    return applyBrake({ policy, node, now, wasInService, baseline, mustWait }, plan, isReleased);
  }

  #setWaiting(cached: CachedNode, disruptions: readonly Disruption[]): void {
    if (disruptions.length > 0 && !cached.isGone) this.#waiting.set(cached, disruptions);
    else this.#waiting.delete(cached);
    this.recount();
  }

  async #count(): Promise<void> {
    await pause(GATHER_MS, undefined, this.#context.clock);
    const { policy, clock, leadership } = this.#context;
    const { nodes, facts } = this.#parts;
    // The end of a list, and a new term, each ask for another count.
    if (!nodes.isSynced || !leadership.isLeader) return;
    if (this.newConfigMs > 0) return this.queue.addAfter("count", this.newConfigMs);

    const now = clock.now();
    const factsChange = dependsOnChangingFacts(policy);
    let isComplete = true;
    const fleet = [...nodes.all()].map((cached) => {
      const { node, isPlanned, wasInService } = cached;
      const isPending = !isPlanned || facts.isLoading(cached);
      const isUnread =
        lacksFacts(node, cached.facts ?? {}) || (factsChange && isUnconfirmed(cached, facts));
      const isUnknown = (isPending || isUnread) && isExposed(policy, node, now, wasInService);
      if (isUnknown && isPending) isComplete = false;
      return { node, waiting: this.#waiting.get(cached) ?? [], isUnknown };
    });
    const holds = findHolds(policy, fleet, now);
    this.#release(holds);
    this.#report(holds, isComplete);
  }

  #report(holds: ReadonlyMap<string, Hold>, isComplete: boolean): void {
    const now = this.#context.clock.monotonic();
    const before = this.#heldSince;
    const due: Hold[] = [];
    this.#heldSince = new Map();
    for (const [id, hold] of holds) {
      const since = before.get(id) ?? now;
      const isDue = isComplete || now - since >= REPORT_AFTER_MS;
      if (isDue) due.push(hold);
      this.#heldSince.set(id, isDue ? -Infinity : since);
      this.queue.addAfter("count", isDue ? RECOUNT_MS : since + REPORT_AFTER_MS - now);
    }
    this.#parts.onHolds(due);
  }

  #release(holds: ReadonlyMap<string, Hold>): void {
    const before = this.#released;
    this.#released = new Map();
    for (const [cached, waiting] of this.#waiting) {
      const released = waiting.filter((disruption) => !holds.has(brakeKeyId(disruption)));
      if (released.length === 0) continue;
      this.#released.set(cached, released);
      const describe = (all: readonly Disruption[] = []): string => JSON.stringify(all);
      if (describe(released) !== describe(before.get(cached))) this.#parts.onReleased(cached);
    }
  }
}

/** A node that is not Ready and can no longer be read is most likely gone. */
function isUnconfirmed(cached: CachedNode, facts: Parts["facts"]): boolean {
  return facts.isStale(cached) && cached.node.notReadySince === undefined;
}
