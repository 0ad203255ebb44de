/** Makes each pin's moves one at a time, removals first, so that there are never too many holders. */
import { messageOf } from "../base/errors.ts";
import { Conflict, isTransient } from "../base/retry.ts";
import { WorkQueue } from "../base/work-queue.ts";
import { isGated } from "../model/node-state.ts";
import type { NodeView } from "../model/node.ts";
import type { Pin } from "../model/pin.ts";
import { applyPinBrake } from "../plan/pin-brake.ts";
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
import type { Brake } from "./brake.ts";
import type { Context } from "./context.ts";
import type { NodeCache, CachedNode } from "./node-cache.ts";
import type { NodeWriter } from "./node-writer.ts";
import type { Reporter } from "./reporter.ts";
import { VolumeClaimPoller } from "./volume-claim-poller.ts";

const CONCURRENCY = 4;
// A pin waits this long for labels that it reads, and no longer: it must not depend on AWS.
const SETTLING_MS = 10_000;
const OVERTAKEN = "nodes keep changing between our read and our write";
/** A hold also ends by the passing of time. */
const RECOUNT_MS = 30_000;

export interface Parts {
  nodes: NodeCache;
  writer: NodeWriter;
  reporter: Reporter;
  brake: Brake;
}

export class PinReconciler {
  readonly claims: VolumeClaimPoller;
  /** By key, as last planned. */
  readonly plans = new Map<string, Pick<PinPlan, "shortfall" | "skips">>();
  readonly queue: WorkQueue<string>;
  readonly #context: Context;
  readonly #nodes: NodeCache;
  readonly #parts: Parts;
  /** Pins that have needed no disruptive move under this config. A label too many is then drift. */
  readonly #inOrder = new Set<string>();
  #isStarted = false;
  /** An addition that got no answer may have landed, or may yet. Nothing moves until we know. */
  readonly #unconfirmed = new Map<string, { pin: Pin; move: PinMove }>();
  /** Pins whose label someone else has set since the plan, which then has one addition too many. */
  readonly #overtaken = new Set<string>();

  constructor(context: Context, parts: Parts) {
    this.#context = context;
    this.#nodes = parts.nodes;
    this.#parts = parts;
    this.claims = new VolumeClaimPoller(context, () => this.wakeAll());
    this.queue = new WorkQueue({
      concurrency: CONCURRENCY,
      clock: context.clock,
      retries: context.retries,
      work: (key) => this.#reconcile(key),
      onFailure: (pin, { error }) =>
        context.log.warn({ pin, error: messageOf(error) }, "cannot move a pin"),
    });
  }

  start(): void {
    this.#isStarted = true;
    this.wakeAll();
  }

  policyChanged(): void {
    this.#inOrder.clear();
    this.wakeAll();
  }

  wakeAll(): void {
    const keys = this.#context.policy.pins.map(({ key }) => key);
    for (const key of this.plans.keys()) {
      if (keys.includes(key)) continue;
      this.plans.delete(key);
      this.#parts.reporter.setHolds(`pin ${key}`, []);
    }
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

  #wake(key: string): void {
    if (this.#nodes.isSynced && this.#isStarted) this.queue.add(key);
  }

  async #reconcile(key: string): Promise<void> {
    const { policy, leadership } = this.#context;
    const pin = policy.pins.find((each) => each.key === key);
    // A new term starts from a fresh list, which shows what landed.
    if (!pin || !leadership.isLeader) this.#unconfirmed.delete(key);
    const unconfirmed = this.#unconfirmed.get(key);
    if (unconfirmed) await this.#make(unconfirmed.pin, unconfirmed.move);

    const plan = pin && this.#nodes.isSynced ? this.#plan(pin) : undefined;
    if (!plan || !leadership.isLeader) return;
    for (const move of plan.moves) {
      const { node, holds } = move;
      const cached = this.#nodes.get(node.name);
      const isOutOfDate =
        policy !== this.#context.policy ||
        !this.#nodes.isSynced ||
        (holds && this.#overtaken.has(key));
      if (!cached || isOutOfDate) throw new Conflict(OVERTAKEN);
      const backoffMs = this.#parts.writer.backoffMs(cached, pinChanges(policy, plan.pin, move));
      if (backoffMs > 0) {
        this.#context.log.warn(
          { node: node.name, key, reason: "contested" },
          "another writer keeps reverting a pin",
        );
        return this.queue.addAfter(key, backoffMs);
      }
      await this.#make(plan.pin, move);
    }
  }

  #plan(pin: Pin): PinPlan | undefined {
    const { policy, log, clock, leadership } = this.#context;
    const claim = pin.claim === undefined ? undefined : this.claims.zonesOf(pin.claim);
    if (pin.claim !== undefined && !claim) return undefined;
    const now = clock.now();
    const readsWritten = readsWrittenLabel(policy, pin);
    const isSettling = ({ state, firstSeen, node }: CachedNode): boolean =>
      state === "pending" &&
      now - firstSeen < SETTLING_MS &&
      (readsWritten || isGated(policy, node));
    const all = [...this.#nodes.all()];
    const settling = all.filter(isSettling);
    // At start, choosing among the first few nodes to be ready would make the choice a matter of luck.
    if (settling.some(({ isJoining }) => !isJoining)) {
      this.queue.addAfter(pin.key, 250);
      return undefined;
    }

    const unsettled = new Set(settling.map(({ node }) => node));
    const unknown = new Set(readsWritten ? all.filter(mayLackLabels).map(({ node }) => node) : []);
    const nodes = all.map(({ node }) => node);
    this.#overtaken.delete(pin.key);
    const wanted = planPin(policy, pin, {
      nodes,
      claim,
      now,
      isUnsettled: (node) => unsettled.has(node),
      isUnknown: (node) => unknown.has(node),
    });
    const { brake, reporter } = this.#parts;
    const plan = applyPinBrake(policy, wanted, {
      nodes,
      now,
      wasInService: ({ name }) => this.#nodes.get(name)?.wasInService ?? false,
      wasInOrder: this.#inOrder.has(pin.key),
    });
    if (!plan.isDisruptive) this.#inOrder.add(pin.key);
    else if (brake.newConfigMs > 0) {
      this.queue.addAfter(pin.key, brake.newConfigMs);
      return undefined;
    }
    if (leadership.isLeader) reporter.setHolds(`pin ${pin.key}`, plan.hold ? [plan.hold] : []);
    if (plan.hold) this.queue.addAfter(pin.key, RECOUNT_MS);

    if (plan.shortfall > 0 && unsettled.size > 0) this.queue.addAfter(pin.key, 50);
    else if (plan.recheckAt !== undefined) this.queue.addAfter(pin.key, plan.recheckAt - now);

    const [skip] = wanted.skips;
    if (skip && skip.message !== this.plans.get(pin.key)?.skips[0]?.message) {
      log.warn({ pin: pin.key, shortfall: plan.shortfall, ...skip }, "a pin is short of holders");
    }
    this.plans.set(pin.key, { shortfall: plan.shortfall, skips: plan.skips });
    return plan;
  }

  async #make(pin: Pin, move: PinMove): Promise<void> {
    const cached = this.#nodes.get(move.node.name);
    const wasUnconfirmed = this.#unconfirmed.delete(pin.key);
    if (cached?.node.uid !== move.node.uid) throw new Conflict(OVERTAKEN);
    // The fleet updates a view's version in place, and a retry must name the same one.
    const node = { ...move.node };
    try {
      await this.#parts.writer.write(cached, node, pinChanges(this.#context.policy, pin, move), {
        exactVersion: move.holds,
      });
    } catch (error) {
      if (move.holds && !(error instanceof Conflict) && (wasUnconfirmed || isTransient(error)))
        this.#unconfirmed.set(pin.key, { pin, move: { ...move, node } });
      throw error;
    }
  }
}

function mayLackLabels({ state }: CachedNode): boolean {
  return state === "pending" || state === "waiting" || state === "failing";
}
