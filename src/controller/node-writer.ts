/** The only place where the controller writes to a node. */
import { Conflict } from "../base/retry.ts";
import { checkLeadership } from "../kube/lease.ts";
import { getNode, patchNode, type Conditions } from "../kube/nodes.ts";
import { describeChanges, valueOn, type Change } from "../model/changes.ts";
import type { NodeView } from "../model/node.ts";
import type { Skip } from "../model/outcome.ts";
import type { Context } from "./context.ts";
import type { CachedNode, NodeCache } from "./node-cache.ts";
import { RevertTracker } from "./revert-tracker.ts";

/** The API server accepted a patch, but a mutating webhook or policy undid part of it. */
export class WriteDropped extends Error {
  readonly changes: readonly Change[];

  constructor(changes: readonly Change[]) {
    super(
      `the API server accepted the patch, but admission undid ${describeChanges(changes).join(", ")}`,
    );
    this.changes = changes;
  }
}

export class NodeWriter {
  readonly #context: Context;
  readonly #nodes: NodeCache;
  /** `null` after a node's first write, which is the only one that most nodes ever get. */
  readonly #reverts = new WeakMap<CachedNode, RevertTracker | null>();

  constructor(context: Context, nodes: NodeCache) {
    this.#context = context;
    this.#nodes = nodes;
  }

  /** How long to put off changes that another writer keeps reverting. */
  backoffMs(cached: CachedNode, changes: readonly Change[]): number {
    const waitMs = this.#reverts.get(cached)?.waitMs(changes, this.#context.clock.monotonic()) ?? 0;
    if (waitMs > 0) this.#context.meter?.conflict("contested");
    return waitMs;
  }

  contested(cached: CachedNode): Skip[] {
    const message = "another writer keeps reverting it, so it is repaired with backoff";
    const changes = this.#reverts.get(cached)?.contested(this.#context.clock.monotonic()) ?? [];
    return changes.map(({ target, key, rule }) => ({
      target,
      key,
      rule,
      reason: "contested",
      message,
    }));
  }

  /** Throws `Conflict` if the node is no longer as `planned`, after bringing our copy up to date. */
  async write(
    cached: CachedNode,
    planned: NodeView,
    changes: readonly Change[],
    conditions: Conditions,
  ): Promise<void> {
    const { kube, leadership, log, meter, dryRun, clock } = this.#context;
    const entry = { node: planned.name, changes: describeChanges(changes) };
    if (dryRun) {
      log.info(entry, "would update node");
      return this.#nodes.pretend(cached, changes);
    }

    const guard = (): void => checkLeadership(leadership);
    const stored = await patchNode(kube, planned, changes, {
      guard,
      signal: leadership.term,
      ...conditions,
    });
    if (!stored) {
      meter?.conflict("stale");
      await this.#reread(cached);
      throw new Conflict("the node keeps changing between our read and our write");
    }
    const dropped = changes.filter((change) => valueOn(stored, change) !== change.after);
    if (dropped.length > 0) {
      await this.#reread(cached);
      throw new WriteDropped(dropped);
    }
    this.#nodes.written(cached, changes, stored.resourceVersion);
    log.info(entry, "updated node");
    const reverts = this.#reverts.has(cached)
      ? (this.#reverts.get(cached) ?? new RevertTracker())
      : null;
    reverts?.record(changes, clock.monotonic());
    this.#reverts.set(cached, reverts);
  }

  async #reread(cached: CachedNode): Promise<void> {
    const fresh = await getNode(this.#context.kube, cached.node.name);
    if (fresh) this.#nodes.watched(fresh, false);
    else this.#nodes.drop(cached);
  }
}
