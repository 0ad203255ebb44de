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

/** The batcher empties the map that this gives. */
export type Send<Value> = (
  keys: NonEmpty<string>,
  turn: Turn,
) => Promise<Map<string | undefined, Value>>;

/** All who wait for one key. */
interface Waiter<Value> extends Lookup {
  key: string;
  callers: Caller<Value>[];
}

interface Caller<Value> {
  trim(value: Value): unknown;
  resolve(kept: unknown): void;
  reject(error: unknown): void;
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

  /** Gives what `trim` keeps of the key's value, or nothing where the answer lacks the key. */
  load<Kept>(
    key: string,
    { lane, urgent }: Lookup,
    trim: (value: Value) => Kept,
  ): Promise<Kept | undefined> {
    return new Promise((resolve, reject) => {
      this.#wait({ key, lane, urgent, callers: [{ trim, resolve, reject }] });
    });
  }

  /** Moves a key that is waiting ahead of the backlog. */
  hurry(key: string): void {
    const waiter = this.#waiting.get(key);
    if (waiter) waiter.urgent = true;
  }

  #wait(waiter: Waiter<Value>): void {
    const known = this.#waiting.get(waiter.key);
    if (known) {
      known.callers.push(...waiter.callers);
      known.urgent ||= waiter.urgent;
    } else this.#waiting.set(waiter.key, waiter);
    this.#pacer.wake();
  }

  #startCall(): Promise<void> | undefined {
    const batch: Waiter<Value>[] = [];
    const callOf = ({ lane }: Lookup): string | undefined =>
      this.#suspectLanes.has(lane) ? lane : undefined;
    for (const isUrgent of [true, false]) {
      for (const waiter of this.#waiting.values()) {
        if (batch.length === this.#maxSize) break;
        if (waiter.urgent !== isUrgent || this.#probing.has(waiter.lane)) continue;
        if (callOf(waiter) === callOf(batch[0] ?? waiter)) batch.push(waiter);
      }
    }
    const [first] = batch;
    if (!first) return undefined;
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
      for (const { key, callers } of batch)
        for (const caller of callers) answer(caller, found.get(key));
      // The promises that waited for this map would keep its values until the next full collection.
      found.clear();
    } catch (error) {
      const mayBeOneLane = kindOf(error) === "error" || kindOf(error) === "rejected";
      if (mayBeOneLane) for (const lane of lanes) this.#suspectLanes.add(lane);
      for (const waiter of batch) {
        if (mayBeOneLane && lanes.size > 1) this.#wait(waiter);
        else for (const caller of waiter.callers) caller.reject(error);
      }
      throw error;
    } finally {
      for (const lane of probed) this.#probing.delete(lane);
    }
  }
}

/** A value that cannot be trimmed fails only its own caller. */
function answer<Value>(caller: Caller<Value>, value: Value | undefined): void {
  try {
    caller.resolve(value === undefined ? undefined : caller.trim(value));
  } catch (error) {
    caller.reject(error);
  }
}
