/** Plans each pin whenever its answer may have changed, has the moves made, and reports what it lacks. */
import { isDeepStrictEqual } from "node:util";
import { messageOf } from "../base/errors.ts";
import { WorkQueue } from "../base/work-queue.ts";
import { mayHaveNodeClaim } from "../model/node-claim.ts";
import { isGated } from "../model/node-state.ts";
import type { NodeView } from "../model/node.ts";
import type { Pin } from "../model/pin.ts";
import type { ClaimZones } from "../plan/claim-zones.ts";
import { applyPinBrake, type BrakedPinPlan } from "../plan/pin-brake.ts";
import {
  hasLabel,
  isRecorded,
  readsFacts,
  whyIneligible,
  whyOutOfScope,
} from "../plan/pins-eligibility.ts";
import { followsFleet, planPin, shortfallSkip, type PinPlan } from "../plan/pins.ts";
import type { Brake } from "./brake.ts";
import type { Context } from "./context.ts";
import { DriftWatcher } from "./drift-watcher.ts";
import type { CachedNode, NodeCache } from "./node-cache.ts";
import type { NodeWriter } from "./node-writer.ts";
import { PinMover } from "./pin-mover.ts";
import type { Reporter } from "./reporter.ts";
import { VolumeClaimPoller } from "./volume-claim-poller.ts";

const CONCURRENCY = 4;
/** A pin waits this long for the keys that it reads, and no longer, since it must not depend on AWS. */
const SETTLING_MS = 10_000;
/** Changes that take no label from a holder are planned together, since each plan scans the fleet. */
const BATCH_MS = 250;
/** Facts can arrive without any change to a node, and a hold can end by the passing of time. */
const RECHECK_MS = 10_000;
/** A percentage gives up a holder only once the fleet has stayed smaller for this long. */
const SCALE_DOWN_DELAY_MS = 5 * 60_000;

export interface Parts {
  nodes: NodeCache;
  writer: NodeWriter;
  reporter: Reporter;
  brake: Brake;
}

interface PinState {
  mover: PinMover;
  plan?: BrakedPinPlan;
  /** The pin has needed no disruptive move under this config. A label too many is then drift. */
  wasInOrder?: boolean;
  /** The pin has had all its holders under this config. */
  wasPlaced?: boolean;
  /** Since when a percentage has had more holders than it calls for. */
  surplusSince?: number;
}

export class PinReconciler {
  readonly claims: VolumeClaimPoller;
  /** What each pin really lacks, by key. A holder that was planned but not written is lacking. */
  readonly plans = new Map<string, Pick<PinPlan, "shortfall" | "skips">>();
  readonly queue: WorkQueue<string>;
  readonly #context: Context;
  readonly #parts: Parts;
  readonly #drift: DriftWatcher;
  readonly #states = new Map<string, PinState>();
  #isStarted = false;
  #isContinuous = false;

  constructor(context: Context, parts: Parts) {
    this.#context = context;
    this.#parts = parts;
    this.claims = new VolumeClaimPoller(context, () => this.wakeAll());
    this.#drift = new DriftWatcher(context, () => {
      for (const key of this.#states.keys()) this.queue.addAfter(key, BATCH_MS);
    });
    this.queue = new WorkQueue({
      concurrency: CONCURRENCY,
      clock: context.clock,
      retries: context.retries,
      work: (key) => this.#reconcile(key),
      onFailure: (pin, { error }) => {
        context.log.warn({ pin, error: messageOf(error) }, "cannot move a pin");
        this.#report(pin, messageOf(error));
      },
    });
  }

  /** Follows claims and drift until `stop`. A single pass calls `start` instead. */
  run(stop: AbortSignal): void {
    this.#isContinuous = true;
    void this.claims.run(stop);
    this.#drift.watchUntil(stop);
    this.start();
  }

  start(): void {
    this.#isStarted = true;
    this.wakeAll();
  }

  policyChanged(): void {
    const { pins } = this.#context.policy;
    for (const [key, state] of this.#states) {
      const pin = pins.find((each) => each.key === key);
      state.wasInOrder = state.wasPlaced = false;
      // Holders that an edit no longer calls for go at once.
      if (!isDeepStrictEqual(pin, state.plan?.pin)) state.surplusSince = -Infinity;
      if (pin) continue;
      this.#states.delete(key);
      this.plans.delete(key);
      this.#parts.reporter.setHolds(`pin ${key}`, []);
    }
    if (pins.length === 0) this.#drift.release();
    this.wakeAll();
  }

  wakeAll(): void {
    if (this.#isAwake) for (const { key } of this.#context.policy.pins) this.queue.add(key);
  }

  /** A pin that has all its holders cares about no other node, so most changes cost no scan. */
  nodeChanged(node: NodeView, before: NodeView | undefined): void {
    const { policy } = this.#context;
    for (const pin of policy.pins) {
      const { mover, plan } = this.#stateOf(pin.key);
      const [has, had] = [node, before].map((view) => view && hasLabel(pin, view));
      const isOurs = isRecorded(policy, pin, node);
      if (has && !had && !isOurs) mover.isOvertaken = true;
      const concernsHolder = has || had || isOurs;
      if (!this.#isAwake || !(concernsHolder || (plan?.isOpen ?? true))) continue;

      const [is, was] = [node, before].map(
        (view) => view && !whyIneligible(policy, pin, view, this.#claimOf(pin), Infinity),
      );
      const isUrgent = concernsHolder || (is && !followsFleet(pin));
      if (!isUrgent) {
        if (followsFleet(pin)) this.queue.addAfter(pin.key, BATCH_MS);
      }
      // Such news may end what the pin's retries are waiting for, so it cuts their backoff short.
      else if (is !== was) this.queue.addNow(pin.key);
      else this.queue.add(pin.key);
    }
  }

  get #isAwake(): boolean {
    return this.#parts.nodes.isSynced && this.#isStarted;
  }

  #stateOf(key: string): PinState {
    const { nodes, writer } = this.#parts;
    return this.#states.getOrInsertComputed(key, () => ({
      mover: new PinMover(this.#context, nodes, writer),
    }));
  }

  #claimOf({ claim }: Pin): ClaimZones | undefined {
    return claim === undefined ? undefined : this.claims.zonesOf(claim);
  }

  async #reconcile(key: string): Promise<void> {
    const { nodes } = this.#parts;
    const findPin = (): Pin | undefined => this.#context.policy.pins.find((pin) => pin.key === key);
    if (!findPin()) return;
    const state = this.#stateOf(key);
    await state.mover.confirm();
    // A claim that was pending at the last poll may have its volume, and so its zone, by now.
    const claim = state.plan && this.#claimOf(state.plan.pin);
    if (claim && "pending" in claim) await this.claims.refresh();
    if ([...nodes.all()].some(({ node }) => mayHaveNodeClaim(node))) await this.#drift.require();
    else this.#drift.release();

    const pin = findPin();
    const plan = pin && nodes.isSynced ? this.#plan(pin, state) : undefined;
    if (!plan) return;
    const { isLeader } = this.#context.leadership;
    const waitMs = isLeader ? await state.mover.make(plan) : undefined;
    if (waitMs !== undefined) this.queue.addAfter(key, waitMs);
    const contested = waitMs === undefined ? undefined : "another writer keeps reverting the label";
    this.#report(key, plan.hold ? "the brake holds the pin's moves" : contested);
    if (plan.pin === findPin())
      state.wasPlaced ||=
        this.plans.get(key)?.shortfall === 0 && (isLeader || plan.moves.length === 0);
  }

  #plan(pin: Pin, state: PinState): BrakedPinPlan | undefined {
    const { policy, clock, leadership } = this.#context;
    const { nodes: cache, brake, reporter } = this.#parts;
    const later = (ms: number): undefined => {
      this.queue.addAfter(pin.key, ms);
    };
    const claim = this.#claimOf(pin);
    if (pin.claim !== undefined && !claim) return undefined;
    const now = clock.now();
    const needsFacts = readsFacts(policy, pin);
    const isSettling = ({ state: nodeState, firstSeen, node }: CachedNode): boolean =>
      nodeState === "pending" &&
      now - firstSeen < SETTLING_MS &&
      (needsFacts || isGated(policy, node));
    const all = [...cache.all()];
    const settling = all.filter(isSettling);
    // At start, choosing among the first few nodes to be ready would make the choice a matter of luck.
    if (settling.some(({ isJoining }) => !isJoining)) return later(BATCH_MS);

    const unsettled = new Set(settling.map(({ node }) => node));
    const chosen = new Set(state.plan?.holders.map(({ uid }) => uid));
    const nodes = all.map(({ node }) => node);
    state.mover.isOvertaken = false;
    const wanted = planPin(policy, pin, {
      nodes,
      claim,
      now,
      drifted: this.#drift.driftedNodes,
      factsOf: ({ name }) => cache.get(name)?.facts,
      isPending: ({ name }) => ["pending", "failing"].includes(cache.get(name)?.state ?? ""),
      isUnsettled: (node) => unsettled.has(node),
      isUnwritable: (node) =>
        state.mover.hasRefused(node) || cache.get(node.name)?.state === "failing",
      keepsSurplus: this.#isContinuous && now - (state.surplusSince ?? now) < SCALE_DOWN_DELAY_MS,
      wasChosen: ({ uid }) => chosen.has(uid),
      wasPlaced: state.wasPlaced,
    });
    const plan = applyPinBrake(policy, wanted, {
      nodes,
      now,
      wasInService: ({ name }) => cache.get(name)?.wasInService ?? false,
      wasInOrder: state.wasInOrder,
    });
    if (!plan.isDisruptive) state.wasInOrder = true;
    else if (brake.newConfigMs > 0) return later(brake.newConfigMs);
    if (leadership.isLeader) reporter.setHolds(`pin ${pin.key}`, plan.hold ? [plan.hold] : []);

    if (plan.hasSurplus) later((state.surplusSince ??= now) + SCALE_DOWN_DELAY_MS - now);
    // Until the removals have landed, a retry must not take their nodes for a new surplus.
    else if (!plan.hold && plan.moves.length === 0) state.surplusSince = undefined;
    if (plan.recheckAt !== undefined) later(plan.recheckAt - now);
    if (plan.isOpen && unsettled.size > 0) later(followsFleet(pin) ? BATCH_MS : 50);
    if (
      plan.hold ||
      (plan.isOpen && needsFacts && all.some((cached) => cached.state === "waiting"))
    )
      later(RECHECK_MS);
    if (plan.moves.length > 0 && state.surplusSince !== undefined) later(BATCH_MS);
    return (state.plan = plan);
  }

  /** `cause` says why the plan's moves were not all made, if they were not. */
  #report(key: string, cause: string | undefined): void {
    const { policy, log } = this.#context;
    const { nodes, reporter } = this.#parts;
    const { plan } = this.#states.get(key) ?? {};
    if (!plan) return;
    const { pin, holders, wanted } = plan;
    const unwritten = (cause === undefined ? [] : holders).filter(({ name }) => {
      const node = nodes.get(name)?.node;
      return !node || !hasLabel(pin, node);
    });
    const shortfall = Math.min(wanted, plan.shortfall + unwritten.length);
    const failure = `${unwritten.length} of ${wanted} holders could not be labelled: ${cause}`;
    const skips = [...(unwritten.length > 0 ? [shortfallSkip(pin, failure)] : []), ...plan.skips];
    const [known, skip] = [this.plans.get(key)?.skips ?? [], skips].map((list) =>
      list.find(({ reason }) => reason === "pin-shortfall"),
    );
    this.plans.set(key, { shortfall, skips });
    if (!skip || skip.message === known?.message) return;

    log.warn({ pin: key, shortfall, ...skip }, "a pin is short of holders");
    // An Event needs an object, and a pin is none. The node most concerned stands in for it.
    const all = [...nodes.all()].map(({ node }) => node);
    const node =
      unwritten[0] ??
      holders.at(-1) ??
      all.find((each) => !whyOutOfScope(policy, pin, each)) ??
      all[0];
    const message = `the pin ${key} is short of holders: ${skip.message}`;
    if (node && shortfall > 0) reporter.event(node, skip.reason, message, true);
  }
}
