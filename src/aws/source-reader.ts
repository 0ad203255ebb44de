/** Reads one source in one region: lookups share calls, and answers are cached as the source asks. */
import type { Clock } from "../base/clock.ts";
import type { Subject } from "../facts/gather.ts";
import { instance } from "../facts/sources/instance.ts";
import type { RelatedSource, Source } from "../facts/sources/source.ts";
import { Batcher, type Send } from "./batcher.ts";
import { kindOf } from "./failures.ts";

interface Cached<Item> {
  item: Promise<Item | undefined>;
  expires: number;
}

export class SourceReader<Item extends object> {
  readonly #source: Source<Item> & Pick<RelatedSource, "mayVanish">;
  readonly #batcher: Batcher<Item>;
  readonly #clock: Clock;
  readonly #cache = new Map<string, Cached<Item>>();
  /** Answers every lookup until the next resync, so that a missing right costs one call. */
  #denial: unknown;

  constructor(source: Source<Item>, send: Send<Item>, clock: Clock) {
    this.#source = source;
    this.#batcher = new Batcher(
      source.batchSize,
      (keys, turn) => send(keys, turn).catch((error: unknown) => this.#failed(error)),
      clock,
    );
    this.#clock = clock;
  }

  get<Kept>(key: string, subject: Subject, trim: (item: Item) => Kept): Promise<Kept | undefined> {
    if (this.#source.cache === undefined) return this.#load(key, subject, trim);
    return this.#cached(key, subject).then((item) => item && trim(item));
  }

  /** Forgets all that can change, denials included. */
  forget(): void {
    this.#denial = undefined;
    if (this.#source.cache !== "forever") this.#cache.clear();
  }

  #cached(key: string, subject: Subject): Promise<Item | undefined> {
    const { cache, mayVanish } = this.#source;
    const hit = this.#cache.get(key);
    if (hit && this.#clock.monotonic() < hit.expires) {
      if (subject.urgent) this.#batcher.hurry(key);
      return hit.item;
    }
    const item = this.#load(key, subject, (found) => found);
    const entry = { item, expires: Infinity };
    this.#cache.set(key, entry);
    item.then(
      (found) => {
        if (!found && !mayVanish) entry.expires = 0;
        else if (typeof cache === "number") entry.expires = this.#clock.monotonic() + cache;
      },
      (error: unknown) => {
        if (kindOf(error) !== "denied" || this.#denial) entry.expires = 0;
      },
    );
    return item;
  }

  #load<Kept>(
    key: string,
    subject: Subject,
    trim: (item: Item) => Kept,
  ): Promise<Kept | undefined> {
    const { failsBy } = this.#source;
    if (this.#denial) return Promise.reject(this.#denial);
    const lane = failsBy === "zone" ? zoneLane(subject) : failsBy === "key" ? key : "";
    return this.#batcher.load(key, { lane, urgent: subject.urgent }, trim);
  }

  #failed(error: unknown): never {
    const { batchSize, name } = this.#source;
    // IAM can deny a call for one item by its ARN. And without instances nothing works, so that
    // right is asked for again as soon as a caller retries.
    const isForAll = batchSize > 1 && name !== instance.name;
    if (kindOf(error) === "denied" && isForAll) this.#denial = error;
    throw error;
  }
}

/**
 * During a zone's outage, any call that names a resource there fails. Each lane can cost a call and
 * a kubelet can invent zones, so all zones but the region's lettered ones share a lane.
 */
function zoneLane({ zone, region }: Subject): string {
  return /^[a-z]$/.test(zone.slice(region?.length)) ? zone : "";
}
