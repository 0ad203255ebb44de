/** The one work queue. It owns fairness, backoff, requeueing, failure counts and idleness. */
import type { Clock } from "./clock.ts";
import { RetrySchedule } from "./retry-schedule.ts";
import { Conflict, retryAfterOf, type RetryPolicy } from "./retry.ts";

/**
 * `urgent` items have slots of their own. `high` items go ahead of `normal` ones. Among urgent and
 * high items the newest goes first, so that a backlog of slow ones cannot delay the next arrival.
 */
export type Priority = "urgent" | "high" | "normal";

export interface Failure {
  /** How many attempts in a row have failed. */
  count: number;
  error: unknown;
}

export interface QueueOptions<Item> {
  concurrency: number;
  clock: Clock;
  retries: RetryPolicy;
  /** Rejects to be tried again: at once after a `Conflict`, and otherwise after a backoff. */
  work: (item: Item) => Promise<void>;
  priorityOf?: (item: Item) => Priority;
  onFailure?: (item: Item, failure: Failure) => void;
}

interface Pool {
  size: number;
  used: number;
}

interface Lane<Item> {
  items: Item[];
  pool: Pool;
  isNewestFirst: boolean;
}

const CONFLICTS_BEFORE_BACKOFF = 8;
/** An urgent attempt that takes longer than this goes on, but gives its slot to the next one. */
const URGENT_SLOT_MS = 400;
const PRIORITIES: readonly Priority[] = ["urgent", "high", "normal"];
/** Items that have failed once, twice, and more often each get a lane, in that order. */
const RETRY_LANES = 3;
/** Delayed items run on a grid of this step, so that those which fall due together run together. */
const DELAY_STEP_MS = 40;

/**
 * Runs an item once however often it is added, and never twice at a time. An item that has failed
 * loses its priority and waits for one of a few separate slots, so it cannot delay a first attempt.
 */
export class WorkQueue<Item> {
  /** When an item last started, finished or found the queue empty, by the monotonic clock. */
  lastProgress: number;
  readonly #options: QueueOptions<Item>;
  readonly #lanes: Lane<Item>[];
  /** Each waiting item with its lane. A lane may still list an item that has since left it. */
  readonly #waiting = new Map<Item, number>();
  readonly #running = new Set<Item>();
  readonly #addedWhileRunning = new Set<Item>();
  readonly #forgottenWhileRunning = new Set<Item>();
  readonly #failures = new Map<Item, Failure>();
  readonly #backingOff: RetrySchedule<Item>;
  readonly #delayed: RetrySchedule<Item>;
  #onIdle: (() => void)[] = [];
  #isScheduled = false;
  #isStopped = false;

  constructor(options: QueueOptions<Item>) {
    const { concurrency, clock } = options;
    const [urgent, regular, retries] = [1, 1, 1 / 4].map((share) => ({
      size: Math.ceil(concurrency * share),
      used: 0,
    })) as [Pool, Pool, Pool];
    const pools = [urgent, regular, regular, ...Array<Pool>(RETRY_LANES).fill(retries)];
    this.#lanes = pools.map((pool, index) => ({ items: [], pool, isNewestFirst: index < 2 }));
    this.#options = options;
    this.#backingOff = new RetrySchedule((item) => this.add(item), clock);
    this.#delayed = new RetrySchedule((item) => this.add(item), clock);
    this.lastProgress = clock.monotonic();
  }

  /** How many items are running or waiting for a slot. */
  get size(): number {
    return this.#waiting.size + this.#running.size;
  }

  /** Items given to `addAfter` do not count, since they are not work that is left undone. */
  get isIdle(): boolean {
    return this.size + this.#backingOff.size === 0;
  }

  /** The items whose last attempt failed. */
  get failures(): ReadonlyMap<Item, Failure> {
    return this.#failures;
  }

  /** Whether the item is running or waiting for a slot. */
  has(item: Item): boolean {
    return this.#running.has(item) || this.#waiting.has(item);
  }

  isWaiting(item: Item): boolean {
    return this.#waiting.has(item);
  }

  /** An item that is backing off keeps its turn, so that frequent news cannot defeat the backoff. */
  add(item: Item, priority = this.#options.priorityOf?.(item) ?? "normal"): void {
    if (this.#isStopped || this.#backingOff.has(item)) return;
    if (this.#running.has(item)) return void this.#addedWhileRunning.add(item);
    // Time spent with nothing to do is not time spent stuck.
    if (this.size === 0) this.lastProgress = this.#options.clock.monotonic();
    const failures = Math.min(this.#failures.get(item)?.count ?? 0, RETRY_LANES);
    const lane = failures > 0 ? PRIORITIES.length + failures - 1 : PRIORITIES.indexOf(priority);
    if (lane >= (this.#waiting.get(item) ?? Infinity)) return;
    this.#waiting.set(item, lane);
    this.#lanes[lane]?.items.push(item);
    this.#schedule();
  }

  /** Adds the item even if it is backing off. */
  addNow(item: Item): void {
    this.#backingOff.cancel(item);
    this.add(item);
  }

  /** Adds the item after `ms`, or up to `stepMs` later. Of two such calls the earlier time stands. */
  addAfter(item: Item, ms: number, stepMs = DELAY_STEP_MS): void {
    const due = this.#options.clock.monotonic() + ms + stepMs / 4;
    if (!this.#isStopped && due < this.#delayed.dueOf(item)) this.#delayed.addAt(item, due, stepMs);
  }

  /** Drops the item and its failures. An attempt that is running finishes, and is not repeated. */
  forget(item: Item): void {
    if (this.#running.has(item)) this.#forgottenWhileRunning.add(item);
    for (const each of [this.#waiting, this.#addedWhileRunning, this.#failures]) each.delete(item);
    this.#backingOff.cancel(item);
    this.#delayed.cancel(item);
    this.#announceIfIdle();
  }

  /** Starts nothing more. What is running finishes. */
  stop(): void {
    this.#isStopped = true;
    this.#waiting.clear();
    this.#backingOff.clear();
    this.#delayed.clear();
    this.#announceIfIdle();
  }

  idle(): Promise<void> {
    return this.isIdle ? Promise.resolve() : new Promise((resolve) => this.#onIdle.push(resolve));
  }

  /** Items start from the event loop, so that thousands with nothing to do cannot starve it. */
  #schedule(): void {
    if (this.#isScheduled) return;
    this.#isScheduled = true;
    this.#options.clock.after(0, () => {
      this.#isScheduled = false;
      for (const [index, { items, pool, isNewestFirst }] of this.#lanes.entries()) {
        while (items.length > 0 && pool.used < pool.size) {
          const item = (isNewestFirst ? items.pop() : items.shift()) as Item;
          if (this.#waiting.get(item) === index) void this.#run(item, pool, index === 0);
        }
      }
    });
  }

  async #run(item: Item, pool: Pool, isUrgent: boolean): Promise<void> {
    const { clock } = this.#options;
    let hasSlot = true;
    const freeSlot = (): void => {
      if (hasSlot) pool.used -= 1;
      hasSlot = false;
      this.#schedule();
    };
    pool.used += 1;
    this.#waiting.delete(item);
    this.#running.add(item);
    this.lastProgress = clock.monotonic();
    const cancel = isUrgent ? clock.after(URGENT_SLOT_MS, freeSlot) : undefined;

    const failure = await this.#attempt(item);

    cancel?.();
    this.lastProgress = clock.monotonic();
    this.#running.delete(item);
    if (this.#forgottenWhileRunning.delete(item) || !failure) this.#failures.delete(item);
    else this.#fail(item, failure.error);
    if (this.#addedWhileRunning.delete(item)) this.add(item);
    freeSlot();
    this.#announceIfIdle();
  }

  async #attempt(item: Item): Promise<{ error: unknown } | undefined> {
    for (let conflicts = 0; ; conflicts++) {
      try {
        await this.#options.work(item);
        return undefined;
      } catch (error) {
        if (!(error instanceof Conflict) || conflicts === CONFLICTS_BEFORE_BACKOFF)
          return { error };
      }
    }
  }

  #fail(item: Item, error: unknown): void {
    const failure = { count: (this.#failures.get(item)?.count ?? 0) + 1, error };
    this.#failures.set(item, failure);
    if (!this.#isStopped && this.#options.retries(error, failure.count))
      this.#backingOff.add(item, failure.count - 1, retryAfterOf(error));
    else this.#addedWhileRunning.delete(item);
    this.#options.onFailure?.(item, failure);
  }

  #announceIfIdle(): void {
    if (this.isIdle) for (const resolve of this.#onIdle.splice(0)) resolve();
  }
}

/** Resolves once all the queues are idle at the same moment. Each may give the others more work. */
export async function allIdle(
  queues: readonly Pick<WorkQueue<never>, "idle" | "isIdle">[],
): Promise<void> {
  while (!queues.every(({ isIdle }) => isIdle))
    await Promise.all(queues.map((each) => each.idle()));
}
