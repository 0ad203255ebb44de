/** Single lookups on top of batched calls, with a budget for each region and action. */
import type { Instance, InstanceTypeInfo, SpotInstanceRequest } from "@aws-sdk/client-ec2";
import type { TagList } from "../facts/facts.ts";
import type { Lookups, Subject } from "../facts/gather.ts";
import type { AttachedKind } from "../model/policy.ts";
import { RegionApi, type AwsObserver } from "./api.ts";
import { Batcher } from "./batcher.ts";
import { kindOf } from "./failures.ts";
import { TagWriter } from "./tag-writer.ts";

const MAX_FILTER_VALUES = 200;
// Far less than an instance takes to boot, so a new node never gets tags older than its own.
const GROUP_TTL_MS = 10_000;

interface Region {
  instances: Batcher<Instance>;
  spotRequests: Batcher<SpotInstanceRequest>;
  instanceTypes: Batcher<InstanceTypeInfo>;
  groups: Batcher<TagList>;
  volumes: Batcher<TagList>;
  network_interfaces: Batcher<TagList>;
  tagWriter: TagWriter;
}

interface Cached<Value> {
  value: Promise<Value | undefined>;
  expires: number;
}

export class Aws implements Lookups {
  readonly #observer: AwsObserver;
  readonly #regions = new Map<string | undefined, Region>();
  readonly #instanceTypes = new Map<string, Cached<InstanceTypeInfo>>();
  readonly #groups = new Map<string, Cached<TagList>>();
  #isSpotDenied = false;

  constructor(observer: AwsObserver = {}) {
    this.#observer = observer;
  }

  instance(subject: Subject): Promise<Instance | undefined> {
    return this.#in(subject.region).instances.load(subject.id, byZone(subject));
  }

  async spotRequest(subject: Subject): Promise<SpotInstanceRequest | "denied" | undefined> {
    if (this.#isSpotDenied) return "denied";
    try {
      return await this.#in(subject.region).spotRequests.load(subject.id, byZone(subject));
    } catch (error) {
      if (kindOf(error) !== "denied") throw error;
      this.#isSpotDenied = true;
      return "denied";
    }
  }

  instanceType({ region, urgent }: Subject, type: string): Promise<InstanceTypeInfo | undefined> {
    return cached(this.#instanceTypes, `${region}/${type}`, Infinity, () =>
      this.#in(region).instanceTypes.load(type, { lane: type, urgent }),
    );
  }

  groupTags({ region, urgent }: Subject, name: string): Promise<TagList> {
    return cached(this.#groups, `${region}/${name}`, GROUP_TTL_MS, () =>
      this.#in(region).groups.load(name, { lane: "", urgent }),
    );
  }

  attachedTags(subject: Subject, kind: AttachedKind, id: string): Promise<TagList> {
    return this.#in(subject.region)[kind].load(id, byZone(subject));
  }

  tagWriter(region: string | undefined): TagWriter {
    return this.#in(region).tagWriter;
  }

  /** A resync asks again, even where the last answer was a refusal. */
  forget(): void {
    this.#groups.clear();
    this.#isSpotDenied = false;
  }

  #in(name: string | undefined): Region {
    let region = this.#regions.get(name);
    if (!region) {
      const api = new RegionApi(name, this.#observer);
      region = {
        instances: new Batcher(MAX_FILTER_VALUES, (ids, turn) => api.instances(ids, turn)),
        spotRequests: new Batcher(MAX_FILTER_VALUES, (ids, turn) => api.spotRequests(ids, turn)),
        instanceTypes: new Batcher(100, (types, turn) => api.instanceTypes(types, turn)),
        groups: new Batcher(50, (names, turn) => api.groupTags(names, turn)),
        volumes: new Batcher(MAX_FILTER_VALUES, (ids, turn) => api.volumeTags(ids, turn)),
        network_interfaces: new Batcher(MAX_FILTER_VALUES, (ids, turn) =>
          api.interfaceTags(ids, turn),
        ),
        tagWriter: new TagWriter(api),
      };
      this.#regions.set(name, region);
    }
    return region;
  }
}

/** During a zone's outage, any call that names a resource there fails. */
function byZone({ zone, urgent }: Subject): { lane: string; urgent: boolean } {
  return { lane: zone, urgent };
}

/** Keeps only answers. A failure or a miss is asked again next time. */
function cached<Value>(
  cache: Map<string, Cached<Value>>,
  key: string,
  ttlMs: number,
  load: () => Promise<Value | undefined>,
): Promise<Value | undefined> {
  const hit = cache.get(key);
  if (hit && performance.now() < hit.expires) return hit.value;
  const entry = { value: load().then((value) => structuredClone(value)), expires: Infinity };
  cache.set(key, entry);
  entry.value.then(
    (value) => (entry.expires = value === undefined ? 0 : performance.now() + ttlMs),
    () => (entry.expires = 0),
  );
  return entry.value;
}
