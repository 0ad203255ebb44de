/** The only place where the controller writes to a node. */
import { checkLeadership } from "../kube/lease.ts";
import { getNode, patchNode, type Conditions } from "../kube/nodes.ts";
import { describeChanges, type Change } from "../model/changes.ts";
import type { NodeView } from "../model/node.ts";
import type { Skip } from "../model/outcome.ts";
import type { Context } from "./context.ts";
import type { NodeCache, CachedNode } from "./node-cache.ts";
import { RevertTracker } from "./revert-tracker.ts";

export class NodeWriter {
  readonly #context: Context;
  readonly #nodes: NodeCache;
  /** `null` after a node's first write, which is the only one that most nodes ever get. */
  readonly #reverts = new WeakMap<CachedNode, RevertTracker | null>();

  constructor(context: Context, nodes: NodeCache) {
    this.#context = context;
    this.#nodes = nodes;
  }

  /** How long to hold back changes that another writer keeps reverting. */
  backoffMs(cached: CachedNode, changes: readonly Change[]): number {
    const waitMs = this.#reverts.get(cached)?.waitMs(changes, performance.now()) ?? 0;
    if (waitMs > 0) this.#context.meter?.conflict("contested");
    return waitMs;
  }

  contested(cached: CachedNode): Skip[] {
    const message = "another writer keeps reverting it, so it is repaired with backoff";
    const changes = this.#reverts.get(cached)?.contested(performance.now()) ?? [];
    return changes.map(({ target, key, rule }) => ({
      target,
      key,
      rule,
      reason: "contested",
      message,
    }));
  }

  /** Gives false if the node is no longer as `planned`. Our copy is then up to date, to plan again. */
  async write(
    cached: CachedNode,
    planned: NodeView,
    changes: readonly Change[],
    conditions: Conditions,
  ): Promise<boolean> {
    const { kube, leadership, log, meter, dryRun } = this.#context;
    const entry = { node: planned.name, changes: describeChanges(changes) };
    if (dryRun) {
      log.info(entry, "would update node");
      this.#nodes.pretend(cached, changes);
      return true;
    }

    const guard = (): void => checkLeadership(leadership);
    const version = await patchNode(kube, planned, changes, {
      guard,
      signal: leadership.term,
      ...conditions,
    });
    if (version === undefined) {
      meter?.conflict("stale");
      const fresh = await getNode(kube, planned.name);
      if (fresh) this.#nodes.upsert(fresh);
      else this.#nodes.drop(cached);
      return false;
    }
    log.info(entry, "updated node");
    this.#nodes.written(cached, changes, version);
    const reverts = this.#reverts.has(cached)
      ? (this.#reverts.get(cached) ?? new RevertTracker())
      : null;
    reverts?.record(changes, performance.now());
    this.#reverts.set(cached, reverts);
    return true;
  }
}
