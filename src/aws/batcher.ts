import type { Clock } from "../base/clock.ts";
import type { NonEmpty } from "../facts/sources/source.ts";
import type { Turn } from "./api.ts";
import { kindOf } from "./failures.ts";
import { Pacer } from "./pacer.ts";

export interface Lookup {
  /** Keys that fail together, such as those of one zone. */
  lane: string;
  /** Goes ahead of a resync's backlog. */
  urgent: boolean;
}

export type Send<Value> = (
  keys: NonEmpty<string>,
  turn: Turn,
) => Promise<ReadonlyMap<string | undefined, Value>>;

interface Waiter<Value> extends Lookup {
  key: string;
  promise: Promise<Value | undefined>;
  resolve: (value: Value | undefined) => void;
  reject: (error: unknown) => void;
}

/**
 * Turns single lookups into paced calls. If a call that mixed lanes fails, each lane is tried once
 * in a call of its own, and a lane that fails there is kept apart until it succeeds.
 */
export class Batcher<Value> {
  readonly #maxSize: number;
  readonly #send: Send<Value>;
  readonly #pacer: Pacer;
  readonly #waiting = new Map<string, Waiter<Value>>();
  readonly #suspectLanes = new Set<string>();
  /** Suspect lanes with a call in flight. Each gets only one, or a zone that hangs would take every slot. */
  readonly #probing = new Set<string>();

  constructor(maxSize: number, send: Send<Value>, clock?: Clock) {
    this.#pacer = new Pacer(() => this.#startCall(), clock);
    this.#maxSize = maxSize;
    this.#send = send;
  }

  /** Gives nothing where the answer lacks the key. */
  load(key: string, { lane, urgent }: Lookup): Promise<Value | undefined> {
    let waiter = this.#waiting.get(key);
    if (!waiter) {
      let settle!: Pick<Waiter<Value>, "resolve" | "reject">;
      const promise = new Promise<Value | undefined>(
        (resolve, reject) => (settle = { resolve, reject }),
      );
      this.#waiting.set(key, (waiter = { key, lane, urgent, promise, ...settle }));
    }
    waiter.urgent ||= urgent;
    this.#pacer.wake();
    return waiter.promise;
  }

  /** Moves a key that is waiting ahead of the backlog. */
  hurry(key: string): void {
    const waiter = this.#waiting.get(key);
    if (waiter) waiter.urgent = true;
  }

  #startCall(): Promise<void> | undefined {
    const all = [...this.#waiting.values()].filter(({ lane }) => !this.#probing.has(lane));
    const queue = [...all.filter(({ urgent }) => urgent), ...all.filter(({ urgent }) => !urgent)];
    const [first] = queue;
    if (!first) return undefined;
    const callOf = (lane: string): string | undefined =>
      this.#suspectLanes.has(lane) ? lane : undefined;
    const batch = queue
      .filter(({ lane }) => callOf(lane) === callOf(first.lane))
      .slice(0, this.#maxSize);
    for (const { key } of batch) this.#waiting.delete(key);
    return this.#call(batch, [first.key, ...batch.slice(1).map(({ key }) => key)]);
  }

  async #call(batch: readonly Waiter<Value>[], keys: NonEmpty<string>): Promise<void> {
    const lanes = new Set(batch.map(({ lane }) => lane));
    const probed = [...lanes].filter((lane) => this.#suspectLanes.has(lane));
    for (const lane of probed) this.#probing.add(lane);
    try {
      const found = await this.#send(keys, () => this.#pacer.turn());
      for (const lane of lanes) this.#suspectLanes.delete(lane);
      for (const waiter of batch) waiter.resolve(found.get(waiter.key));
    } catch (error) {
      const mayBeOneLane = kindOf(error) === "error" || kindOf(error) === "rejected";
      if (mayBeOneLane) for (const lane of lanes) this.#suspectLanes.add(lane);
      for (const waiter of batch) {
        if (mayBeOneLane && lanes.size > 1)
          this.load(waiter.key, waiter).then(waiter.resolve, waiter.reject);
        else waiter.reject(error);
      }
      throw error;
    } finally {
      for (const lane of probed) this.#probing.delete(lane);
    }
  }
}
