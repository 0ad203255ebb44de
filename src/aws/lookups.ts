/** The live AWS: lookups of every source and writes of tags, with a budget for each region and action. */
import { systemClock, type Clock } from "../base/clock.ts";
import { retry } from "../base/retry.ts";
import type { Lookups, Subject } from "../facts/gather.ts";
import type { Source } from "../facts/sources/source.ts";
import { RegionApi, type AwsObserver } from "./api.ts";
import { Regions } from "./regions.ts";
import { SourceReader } from "./source-reader.ts";
import { TagWriter } from "./tag-writer.ts";

export class Aws implements Lookups {
  readonly #regions: Regions<Region>;

  constructor(observer: AwsObserver = {}, clock = systemClock) {
    this.#regions = new Regions(
      (name) => new Region(new RegionApi(name, observer), clock, () => this.#regions.confirm(name)),
      clock,
    );
  }

  get<Item extends object, Kept>(
    source: Source<Item>,
    key: string,
    subject: Subject,
    trim: (item: Item) => Kept,
  ): Promise<Kept | undefined> {
    try {
      return this.#regions.get(subject.region).reader(source).get(key, subject, trim);
    } catch (error) {
      return Promise.reject(error);
    }
  }

  tagWriter(region: string | undefined): TagWriter {
    return this.#regions.get(region).tagWriter;
  }

  /** Makes the next lookups ask again, even where the last answer was a denial. */
  forget(): void {
    for (const region of this.#regions.all()) region.forget();
  }
}

/** For commands, which have no queue to try a node again. */
export function withRetries(lookups: Lookups): Lookups {
  return { get: (...lookup) => retry(() => lookups.get(...lookup)) };
}

class Region {
  readonly tagWriter: TagWriter;
  readonly #api: RegionApi;
  readonly #clock: Clock;
  readonly #onFound: () => void;
  readonly #readers = new Map<Source, Pick<SourceReader<object>, "forget">>();

  constructor(api: RegionApi, clock: Clock, onFound: () => void) {
    this.#onFound = onFound;
    this.#api = api;
    this.#clock = clock;
    this.tagWriter = new TagWriter(api, clock);
  }

  reader<Item extends object>(source: Source<Item>): SourceReader<Item> {
    let reader = this.#readers.get(source) as SourceReader<Item> | undefined;
    if (!reader) {
      reader = new SourceReader(
        source,
        async (keys, turn) => {
          const found = await this.#api.describe(source, keys, turn);
          if (found.size > 0) this.#onFound();
          return found;
        },
        this.#clock,
      );
      this.#readers.set(source, reader);
    }
    return reader;
  }

  forget(): void {
    for (const reader of this.#readers.values()) reader.forget();
  }

  close(): void {
    this.#api.close();
  }
}
