/** Carries out tag plans. Resources that need the same change share a call. */
import type { Tag } from "@aws-sdk/client-ec2";
import { groupBy } from "../base/group-by.ts";
import { tagSteps, type TagChange, type TagPlan } from "../plan/ec2-tags.ts";
import type { NonEmpty, RegionApi } from "./api.ts";
import { AwsFailure, kindOf } from "./failures.ts";
import { Pacer } from "./pacer.ts";

const MAX_RESOURCES = 500;
// Tags are not urgent, so resources that follow a call for the same tags wait for more company.
const LINGER_MS = 1_000;
// Enough to halve the largest batch down to one id. More means that the fault is not one id's.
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
  tags: NonEmpty<Tag>;
  members: Member[];
  /** Shared by the parts of a batch that was split. */
  search: { failuresInARow: number };
}

export class TagWriter {
  readonly #create: TagCalls;
  readonly #delete: TagCalls;

  constructor(api: RegionApi) {
    this.#create = new TagCalls((ids, tags) => api.createTags(ids, tags));
    this.#delete = new TagCalls((ids, tags) => api.deleteTags(ids, tags));
  }

  async write({ id, kind, changes }: TagPlan, guard: () => void, zone: string): Promise<void> {
    for (const step of tagSteps(changes)) {
      const calls = step.action === "create" ? this.#create : this.#delete;
      await calls.add({ id, kind, zone, guard }, step.changes);
    }
  }
}

/** The calls of one action. */
class TagCalls {
  readonly #send: (ids: NonEmpty<string>, tags: NonEmpty<Tag>) => Promise<void>;
  readonly #pacer = new Pacer(() => this.#startCall());
  readonly #collecting = new Map<string, Batch>();
  readonly #lingering = new Set<string>();
  /** Parts of failed batches, last in and first out, so that the search goes deep before wide. */
  readonly #parts: Batch[] = [];

  constructor(send: (ids: NonEmpty<string>, tags: NonEmpty<Tag>) => Promise<void>) {
    this.#send = send;
  }

  add(target: Target, changes: readonly TagChange[]): Promise<void> {
    const [first, ...rest] = changes.map(({ key, after }): Tag => ({ Key: key, Value: after }));
    if (!first) return Promise.resolve();
    const name = JSON.stringify([first, ...rest]);
    const batch: Batch = this.#collecting.get(name) ?? {
      tags: [first, ...rest],
      members: [],
      search: { failuresInARow: 0 },
    };
    this.#collecting.set(name, batch);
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
          tags: batch.tags,
          members: batch.members.splice(0, MAX_RESOURCES),
          search: { failuresInARow: 0 },
        };
      }
      if (this.#lingering.has(name)) continue;
      this.#collecting.delete(name);
      this.#lingering.add(name);
      setTimeout(() => (this.#lingering.delete(name), this.#pacer.wake()), LINGER_MS);
      return batch;
    }
    return undefined;
  }

  async #call(batch: Batch, ids: NonEmpty<string>): Promise<void> {
    try {
      await this.#send(ids, batch.tags);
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
    const groups = groupBy(members, ({ zone, kind }) =>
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
    // EC2 may name only the first of many, so its word is enough just once.
    const isExplained = rest.length < members.length && search.failuresInARow === 1;
    for (const part of isExplained ? [rest] : randomHalves(rest))
      this.#parts.push({ ...batch, members: part });
  }
}

/** At random, so that a search which gives up does not fail the same good ids at every resync. */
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
