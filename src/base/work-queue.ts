/** Runs each item once however often it is added, never twice at a time, urgent ones first. */
export class WorkQueue<Item> {
  /** When an item last started, finished or found the queue empty, by the monotonic clock. */
  lastProgress = performance.now();
  readonly #concurrency: number;
  readonly #work: (item: Item) => Promise<void>;
  readonly #urgent = new Set<Item>();
  readonly #normal = new Set<Item>();
  readonly #running = new Set<Item>();
  /** Added while running, with whether that was urgent. */
  readonly #again = new Map<Item, boolean>();
  #isScheduled = false;
  #isStopped = false;

  /** `work` must not reject. */
  constructor(concurrency: number, work: (item: Item) => Promise<void>) {
    this.#concurrency = concurrency;
    this.#work = work;
  }

  get size(): number {
    return this.#urgent.size + this.#normal.size + this.#running.size;
  }

  add(item: Item, urgent: boolean): void {
    if (this.#isStopped) return;
    // Time spent with nothing to do is not time spent stuck.
    if (this.size === 0) this.lastProgress = performance.now();
    if (this.#running.has(item)) this.#again.set(item, urgent || (this.#again.get(item) ?? false));
    else if (urgent) {
      this.#normal.delete(item);
      this.#urgent.add(item);
    } else if (!this.#urgent.has(item)) this.#normal.add(item);
    this.#schedule();
  }

  /** Starts nothing more. What is running finishes. */
  stop(): void {
    this.#isStopped = true;
    this.#urgent.clear();
    this.#normal.clear();
  }

  /** Through the event loop, so that thousands of items with nothing to do cannot starve it. */
  #schedule(): void {
    if (this.#isScheduled) return;
    this.#isScheduled = true;
    setImmediate(() => {
      this.#isScheduled = false;
      for (const waiting of [this.#urgent, this.#normal]) {
        for (const item of waiting) {
          if (this.#running.size >= this.#concurrency) return;
          waiting.delete(item);
          void this.#run(item);
        }
      }
    });
  }

  async #run(item: Item): Promise<void> {
    this.#running.add(item);
    this.lastProgress = performance.now();
    await this.#work(item);
    this.lastProgress = performance.now();
    this.#running.delete(item);
    const urgent = this.#again.get(item);
    if (this.#again.delete(item)) this.add(item, urgent ?? false);
    this.#schedule();
  }
}
