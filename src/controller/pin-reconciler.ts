/** Makes each pin's moves one at a time, removals first, so that there are never too many holders. */
import { messageOf } from "../base/errors.ts";
import { RetrySchedule } from "../base/retry-schedule.ts";
import { isTransient, retryAfterOf } from "../base/retry.ts";
import { WorkQueue } from "../base/work-queue.ts";
import { isGated } from "../model/node-state.ts";
import type { NodeView } from "../model/node.ts";
import type { Pin } from "../model/pin.ts";
import {
  hasLabel,
  isRecorded,
  pinChanges,
  planPin,
  readsWrittenLabel,
  whyIneligible,
  type PinMove,
  type PinPlan,
} from "../plan/pins.ts";
import { mayRetry, type Context } from "./context.ts";
import type { NodeCache, CachedNode } from "./node-cache.ts";
import type { NodeWriter } from "./node-writer.ts";
import { VolumeClaimPoller } from "./volume-claim-poller.ts";

const CONCURRENCY = 4;
const REPLANS_BEFORE_BACKOFF = 8;
// A pin waits this long for labels that it reads, and no longer: it must not depend on AWS.
const SETTLING_MS = 10_000;
const RECHECK_STEP_MS = 40;
// A node's clock can be far ahead, and a timer set for more than 24 days fires at once.
const MAX_RECHECK_MS = 3_600_000;

export class PinReconciler {
  readonly claims: VolumeClaimPoller;
  /** By key, as last planned. */
  readonly plans = new Map<string, Pick<PinPlan, "shortfall" | "skips">>();
  readonly failures = new Map<string, number>();
  /** One pass decides pins last, on nodes that have all their labels. */
  isPaused: boolean;
  readonly #context: Context;
  readonly #nodes: NodeCache;
  readonly #writer: NodeWriter;
  readonly #queue = new WorkQueue<string>(CONCURRENCY, (key) => this.#attempt(key));
  readonly #retries = new RetrySchedule<string>((key) => this.#wake(key));
  readonly #rechecks = new RetrySchedule<string>((key) => this.#wake(key));
  /** An addition that got no answer may have landed, or may yet. Nothing moves until we know. */
  readonly #unconfirmed = new Map<string, { pin: Pin; move: PinMove }>();
  /** Pins whose label someone else has set since the plan, which then has one addition too many. */
  readonly #overtaken = new Set<string>();

  constructor(context: Context, nodes: NodeCache, writer: NodeWriter) {
    this.#context = context;
    this.#nodes = nodes;
    this.#writer = writer;
    this.claims = new VolumeClaimPoller(context, () => this.wakeAll());
    this.isPaused = context.once;
  }

  get isIdle(): boolean {
    return this.#queue.size === 0 && this.#retries.size === 0;
  }

  wakeAll(): void {
    const keys = this.#context.policy.pins.map(({ key }) => key);
    for (const key of this.plans.keys()) if (!keys.includes(key)) this.plans.delete(key);
    for (const key of keys) this.#wake(key);
  }

  /** A pin with all its holders cares about no other node, so most changes cost no scan. */
  nodeChanged(node: NodeView, before: NodeView | undefined): void {
    const { policy } = this.#context;
    for (const pin of policy.pins) {
      const [has, had] = [node, before].map((view) => view && hasLabel(pin, view));
      const isOurs = isRecorded(policy, pin, node);
      if (has && !had && !isOurs) this.#overtaken.add(pin.key);
      const isShort = this.plans.get(pin.key)?.shortfall !== 0;
      const claim = pin.claim === undefined ? undefined : this.claims.zonesOf(pin.claim);
      if (has || had || isOurs || (isShort && !whyIneligible(policy, pin, node, claim, Infinity)))
        this.#wake(pin.key);
    }
  }

  stop(): void {
    this.#queue.stop();
    this.#retries.clear();
    this.#rechecks.clear();
  }

  #wake(key: string): void {
    if (this.#nodes.isSynced && !this.isPaused && !this.#retries.has(key))
      this.#queue.add(key, false);
  }

  async #attempt(key: string): Promise<void> {
    try {
      for (let replans = 0; !(await this.#reconcile(key)); replans++) {
        if (replans === REPLANS_BEFORE_BACKOFF)
          throw new Error("nodes keep changing between our read and our write");
      }
      this.failures.delete(key);
    } catch (error) {
      const failures = (this.failures.get(key) ?? 0) + 1;
      this.failures.set(key, failures);
      this.#context.log.warn({ pin: key, error: messageOf(error) }, "cannot move a pin");
      if (mayRetry(this.#context, failures))
        this.#retries.add(key, failures - 1, retryAfterOf(error));
    }
  }

  /** Gives false where a node changed under a write. */
  async #reconcile(key: string): Promise<boolean> {
    const { policy, leadership } = this.#context;
    const pin = policy.pins.find((each) => each.key === key);
    // A new term starts from a fresh list, which shows what landed.
    if (!pin || !leadership.isLeader) this.#unconfirmed.delete(key);
    const unconfirmed = this.#unconfirmed.get(key);
    if (unconfirmed) await this.#make(unconfirmed.pin, unconfirmed.move);

    const plan = pin && this.#nodes.isSynced ? this.#plan(pin) : undefined;
    if (!plan || !leadership.isLeader) return true;
    for (const { node, holds } of plan.moves) {
      const cached = this.#nodes.get(node.name);
      if (!cached || policy !== this.#context.policy || !this.#nodes.isSynced) return false;
      if (holds && this.#overtaken.has(key)) return false;
      const backoffMs = this.#writer.backoffMs(
        cached,
        pinChanges(policy, plan.pin, { node, holds }),
      );
      if (backoffMs > 0) {
        this.#context.log.warn(
          { node: node.name, key, reason: "contested" },
          "another writer keeps reverting a pin",
        );
        this.#recheckIn(key, backoffMs);
        return true;
      }
      if (!(await this.#make(plan.pin, { node, holds }))) return false;
    }
    return true;
  }

  #plan(pin: Pin): PinPlan | undefined {
    const { policy, log, once } = this.#context;
    const claim = pin.claim === undefined ? undefined : this.claims.zonesOf(pin.claim);
    if (pin.claim !== undefined && !claim) return undefined;
    const now = Date.now();
    const readsWritten = readsWrittenLabel(policy, pin);
    const isSettling = ({ state, firstSeen, node }: CachedNode): boolean =>
      state === "pending" &&
      now - firstSeen < SETTLING_MS &&
      (readsWritten || isGated(policy, node));
    const all = [...this.#nodes.all()];
    const settling = once ? [] : all.filter(isSettling);
    // At start, choosing among the first few nodes to be ready would make the choice a matter of luck.
    if (settling.some(({ isJoining }) => !isJoining)) {
      this.#recheckIn(pin.key, 250);
      return undefined;
    }

    const unsettled = new Set(settling.map(({ node }) => node));
    const unknown = new Set(readsWritten ? all.filter(mayLackLabels).map(({ node }) => node) : []);
    const nodes = all.map(({ node }) => node);
    this.#overtaken.delete(pin.key);
    const plan = planPin(policy, pin, {
      nodes,
      claim,
      now,
      isUnsettled: (node) => unsettled.has(node),
      isUnknown: (node) => unknown.has(node),
    });
    if (plan.shortfall > 0 && unsettled.size > 0) this.#recheckIn(pin.key, 50);
    else if (plan.recheckAt !== undefined) this.#recheckIn(pin.key, plan.recheckAt - now);

    const [skip] = plan.skips;
    if (skip && skip.message !== this.plans.get(pin.key)?.skips[0]?.message) {
      log.warn({ pin: pin.key, shortfall: plan.shortfall, ...skip }, "a pin is short of holders");
    }
    this.plans.set(pin.key, { shortfall: plan.shortfall, skips: plan.skips });
    return plan;
  }

  #recheckIn(key: string, ms: number): void {
    if (this.#context.once) return;
    const due = performance.now() + Math.min(ms, MAX_RECHECK_MS) + RECHECK_STEP_MS / 4;
    this.#rechecks.addAt(key, due, RECHECK_STEP_MS);
  }

  async #make(pin: Pin, move: PinMove): Promise<boolean> {
    const cached = this.#nodes.get(move.node.name);
    const wasUnconfirmed = this.#unconfirmed.delete(pin.key);
    if (cached?.node.uid !== move.node.uid) return false;
    // The fleet updates a view's version in place, and a retry must name the same one.
    const node = { ...move.node };
    try {
      return await this.#writer.write(cached, node, pinChanges(this.#context.policy, pin, move), {
        exactVersion: move.holds,
      });
    } catch (error) {
      if (move.holds && (wasUnconfirmed || isTransient(error)))
        this.#unconfirmed.set(pin.key, { pin, move: { ...move, node } });
      throw error;
    }
  }
}

function mayLackLabels({ state }: CachedNode): boolean {
  return state === "pending" || state === "waiting" || state === "failing";
}
