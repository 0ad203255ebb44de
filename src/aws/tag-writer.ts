/** Carries out tag plans. Resources that need the same change share a call. */
import type { Tag } from "@aws-sdk/client-ec2";
import { tagSteps, type TagPlan, type TagStep } from "../plan/ec2-tags.ts";
import type { RegionApi } from "./api.ts";
import type { NonEmpty } from "../facts/sources/source.ts";
import type { Clock } from "../base/clock.ts";
import { AwsFailure, kindOf } from "./failures.ts";
import { Pacer, SPACING_MS } from "./pacer.ts";

const MAX_RESOURCES = 500;
// CreateTags and DeleteTags together take at most half the refill rate of either's bucket, because
// the VPC CNI, Karpenter and the EBS driver cannot create resources without tagging them.
const WRITE_SPACING_MS = 2 * SPACING_MS;
// Tags are not urgent, so after a call the next one for the same tags waits to collect more resources.
const LINGER_MS = 1_000;
// Enough to bisect the largest batch down to one id. After more, the fault is not one id's.
const MAX_FAILURES_IN_A_ROW = 12;

interface Target {
  id: string;
  kind: TagPlan["kind"];
  zone: string;
  /** Throws where the write is no longer wanted or allowed. */
  guard: () => void;
}

interface Member extends Target {
  resolve: () => void;
  reject: (error: unknown) => void;
}

interface Batch {
  action: TagStep["action"];
  tags: NonEmpty<Tag>;
  members: Member[];
  /** Shared by the parts of a batch that was split. */
  search: { failuresInARow: number };
}

export class TagWriter {
  readonly #api: RegionApi;
  readonly #clock: Clock;
  readonly #pacer: Pacer;
  /** By the action and its tags. */
  readonly #collecting = new Map<string, Batch>();
  readonly #lingering = new Set<string>();
  /** A stack of the parts of failed batches, so that the search for a bad id is depth-first. */
  readonly #parts: Batch[] = [];

  constructor(api: RegionApi, clock: Clock) {
    this.#api = api;
    this.#clock = clock;
    this.#pacer = new Pacer(() => this.#startCall(), clock, WRITE_SPACING_MS);
  }

  async write({ id, kind, changes }: TagPlan, guard: () => void, zone: string): Promise<void> {
    for (const step of tagSteps(changes)) await this.#add({ id, kind, zone, guard }, step);
  }

  #add(target: Target, { action, changes }: TagStep): Promise<void> {
    const [first, ...rest] = changes.map(({ key, after }): Tag => ({ Key: key, Value: after }));
    if (!first) return Promise.resolve();
    const name = JSON.stringify([action, first, ...rest]);
    const batch = this.#collecting.getOrInsertComputed(name, () => ({
      action,
      tags: [first, ...rest],
      members: [],
      search: { failuresInARow: 0 },
    }));
    this.#pacer.wake();
    return new Promise((resolve, reject) => batch.members.push({ ...target, resolve, reject }));
  }

  #startCall(): Promise<void> | undefined {
    for (let batch = this.#next(); batch; batch = this.#next()) {
      const members = batch.members.filter(isStillWanted);
      const [first, ...rest] = new Set(members.map(({ id }) => id));
      if (first) return this.#call({ ...batch, members }, [first, ...rest]);
    }
    return undefined;
  }

  #next(): Batch | undefined {
    const part = this.#parts.pop();
    if (part) return part;
    for (const [name, batch] of this.#collecting) {
      if (batch.members.length > MAX_RESOURCES) {
        return {
          ...batch,
          members: batch.members.splice(0, MAX_RESOURCES),
          search: { failuresInARow: 0 },
        };
      }
      if (this.#lingering.has(name)) continue;
      this.#collecting.delete(name);
      this.#lingering.add(name);
      this.#clock.after(LINGER_MS, () => {
        this.#lingering.delete(name);
        this.#pacer.wake();
      });
      return batch;
    }
    return undefined;
  }

  async #call(batch: Batch, ids: NonEmpty<string>): Promise<void> {
    try {
      if (batch.action === "create") await this.#api.createTags(ids, batch.tags);
      else await this.#api.deleteTags(ids, batch.tags);
      batch.search.failuresInARow = 0;
      for (const { resolve } of batch.members) resolve();
    } catch (error) {
      this.#isolate(batch, error);
      throw error;
    }
  }

  /** One bad id fails the whole call, so the batch is tried again in parts. */
  #isolate(batch: Batch, error: unknown): void {
    const { members, search } = batch;
    const failure = kindOf(error);
    // An outage takes out a zone, and a policy grants its rights by kind of resource.
    const groups = Map.groupBy(members, ({ zone, kind }) =>
      failure === "error" ? zone : failure === "denied" ? kind : "",
    );
    if (groups.size > 1) {
      for (const group of groups.values())
        this.#parts.push({ ...batch, members: group, search: { failuresInARow: 0 } });
      return;
    }
    const mayBeOneId = failure === "rejected" || failure === "denied";
    if (!mayBeOneId || members.length === 1 || ++search.failuresInARow > MAX_FAILURES_IN_A_ROW) {
      for (const { reject } of members) reject(error);
      return;
    }
    const named = new Set(
      error instanceof AwsFailure ? error.message.match(/\b(?:i|vol|eni)-[0-9a-f]+\b/g) : [],
    );
    const rest = members.filter(({ id }) => !named.has(id));
    for (const { id, reject } of members) if (named.has(id)) reject(error);
    // The error may list only one bad id. Drop it and retry once, then bisect.
    const isExplained = rest.length < members.length && search.failuresInARow === 1;
    for (const part of isExplained ? [rest] : randomHalves(rest))
      this.#parts.push({ ...batch, members: part });
  }
}

/** The split is random, so that a search which gives up does not fail the same good ids at every resync. */
function randomHalves(members: readonly Member[]): Member[][] {
  const shuffled = members
    .map((member) => ({ member, place: Math.random() }))
    .sort((a, b) => a.place - b.place)
    .map(({ member }) => member);
  return [shuffled.splice(0, shuffled.length / 2), shuffled];
}

function isStillWanted({ guard, reject }: Member): boolean {
  try {
    guard();
    return true;
  } catch (error) {
    reject(error);
    return false;
  }
}
