import { backoffLimitMs } from "./backoff.ts";

/**
 * Backoff for many items at once. Waits end on a grid, with the jitter drawn per slot and not per
 * item, so that a batch which failed together is retried together, in one call.
 */
export class RetrySchedule<Item> {
  readonly #retry: (item: Item) => void;
  readonly #slots = new Map<string, { items: Set<Item>; timer: NodeJS.Timeout }>();
  readonly #waiting = new Map<Item, Set<Item>>();

  constructor(retry: (item: Item) => void) {
    this.#retry = retry;
  }

  get size(): number {
    return this.#waiting.size;
  }

  has(item: Item): boolean {
    return this.#waiting.has(item);
  }

  add(item: Item, attempt: number, atLeastMs = 0): void {
    const step = backoffLimitMs(attempt) / 2;
    this.addAt(item, performance.now() + Math.max(step, atLeastMs + step / 4), step);
  }

  /** Runs `item` at the first multiple of `step` from `time` on, less up to a quarter step. */
  addAt(item: Item, time: number, step: number): void {
    this.cancel(item);
    const due = Math.ceil(time / step) * step;
    const name = `${due}/${step}`;
    let slot = this.#slots.get(name);
    if (!slot) {
      const items = new Set<Item>();
      const fire = (): void => {
        this.#slots.delete(name);
        for (const each of items) {
          this.#waiting.delete(each);
          this.#retry(each);
        }
      };
      slot = {
        items,
        timer: setTimeout(fire, due - performance.now() - (Math.random() * step) / 4),
      };
      this.#slots.set(name, slot);
    }
    slot.items.add(item);
    this.#waiting.set(item, slot.items);
  }

  cancel(item: Item): void {
    this.#waiting.get(item)?.delete(item);
    this.#waiting.delete(item);
  }

  clear(): void {
    for (const { timer } of this.#slots.values()) clearTimeout(timer);
    this.#slots.clear();
    this.#waiting.clear();
  }
}
