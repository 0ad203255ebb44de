import { backoffLimitMs } from "./backoff.ts";
import type { Clock } from "./clock.ts";

interface Slot<Item> {
  due: number;
  items: Set<Item>;
  cancel: () => void;
}

/**
 * Timers for many items at once. Waits end on a grid, and jitter is drawn for each point of the
 * grid rather than each item. A batch that failed together is therefore retried in one call.
 */
export class RetrySchedule<Item> {
  readonly #retry: (item: Item) => void;
  readonly #clock: Clock;
  readonly #slots = new Map<string, Slot<Item>>();
  readonly #waiting = new Map<Item, Slot<Item>>();

  constructor(retry: (item: Item) => void, clock: Clock) {
    this.#retry = retry;
    this.#clock = clock;
  }

  get size(): number {
    return this.#waiting.size;
  }

  has(item: Item): boolean {
    return this.#waiting.has(item);
  }

  dueOf(item: Item): number {
    return this.#waiting.get(item)?.due ?? Infinity;
  }

  add(item: Item, attempt: number, atLeastMs = 0): void {
    const step = backoffLimitMs(attempt) / 2;
    this.addAt(item, this.#clock.monotonic() + Math.max(step, atLeastMs + step / 4), step);
  }

  /** Runs `item` at the first multiple of `step` from `time` on, or up to a quarter step sooner. */
  addAt(item: Item, time: number, step: number): void {
    this.cancel(item);
    const due = Math.ceil(time / step) * step;
    const name = `${due}/${step}`;
    let slot = this.#slots.get(name);
    if (!slot) {
      const items = new Set<Item>();
      const waitMs = due - this.#clock.monotonic() - (Math.random() * step) / 4;
      const cancel = this.#clock.after(waitMs, () => {
        this.#slots.delete(name);
        for (const each of items) {
          this.#waiting.delete(each);
          this.#retry(each);
        }
      });
      this.#slots.set(name, (slot = { due, items, cancel }));
    }
    slot.items.add(item);
    this.#waiting.set(item, slot);
  }

  cancel(item: Item): void {
    this.#waiting.get(item)?.items.delete(item);
    this.#waiting.delete(item);
  }

  clear(): void {
    for (const { cancel } of this.#slots.values()) cancel();
    this.#slots.clear();
    this.#waiting.clear();
  }
}
