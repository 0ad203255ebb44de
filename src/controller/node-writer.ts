/** The only place where the controller writes to a node. */
import { checkAuthority } from "../kube/lease.ts";
import { getNode, patchNode, type Conditions } from "../kube/nodes.ts";
import { describeChanges, type Change } from "../model/changes.ts";
import type { NodeView } from "../model/node.ts";
import type { Skip } from "../model/outcome.ts";
import type { Context } from "./context.ts";
import type { Fleet, Tracked } from "./node-cache.ts";
import { Contest } from "./revert-tracker.ts";

export class NodeWriter {
  readonly #context: Context;
  readonly #fleet: Fleet;
  /** `null` after a node's first write, which is the only one that most nodes ever get. */
  readonly #contests = new WeakMap<Tracked, Contest | null>();

  constructor(context: Context, fleet: Fleet) {
    this.#context = context;
    this.#fleet = fleet;
  }

  /** How long to hold back changes that another writer keeps reverting. */
  backoffMs(tracked: Tracked, changes: readonly Change[]): number {
    const waitMs = this.#contests.get(tracked)?.waitMs(changes, performance.now()) ?? 0;
    if (waitMs > 0) this.#context.meter?.conflict("contested");
    return waitMs;
  }

  contested(tracked: Tracked): Skip[] {
    const message = "another writer keeps reverting it, so it is repaired with backoff";
    const changes = this.#contests.get(tracked)?.contested(performance.now()) ?? [];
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
    tracked: Tracked,
    planned: NodeView,
    changes: readonly Change[],
    conditions: Conditions,
  ): Promise<boolean> {
    const { kube, authority, log, meter, dryRun } = this.#context;
    const entry = { node: planned.name, changes: describeChanges(changes) };
    if (dryRun) {
      log.info(entry, "would update node");
      this.#fleet.pretend(tracked, changes);
      return true;
    }

    const guard = (): void => checkAuthority(authority);
    const version = await patchNode(kube, planned, changes, {
      guard,
      signal: authority.term,
      ...conditions,
    });
    if (version === undefined) {
      meter?.conflict("stale");
      const fresh = await getNode(kube, planned.name);
      if (fresh) this.#fleet.upsert(fresh);
      else this.#fleet.drop(tracked);
      return false;
    }
    log.info(entry, "updated node");
    this.#fleet.written(tracked, changes, version);
    const contest = this.#contests.has(tracked)
      ? (this.#contests.get(tracked) ?? new Contest())
      : null;
    contest?.record(changes, performance.now());
    this.#contests.set(tracked, contest);
    return true;
  }
}
