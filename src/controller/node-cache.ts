/** Our copy of the cluster's nodes. It never goes back in time, and it ignores heartbeats. */
import type { Clock } from "../base/clock.ts";
import type { Facts } from "../facts/facts.ts";
import { applyChanges, type Change } from "../model/changes.ts";
import { viewNode, type KubeNode, type NodeView } from "../model/node.ts";
import type { Skip } from "../model/outcome.ts";
import { formatTaint } from "../model/taints.ts";
import type { Baseline } from "../plan/disruption.ts";

export const STATES = [
  /** It has changes to come. */
  "pending",
  "settled",
  /** Its facts are unknown. */
  "waiting",
  /** Its last write failed. */
  "failing",
  /** The brake holds some of its changes. */
  "held",
  /** It has the pause label. */
  "paused",
  /** It has no EC2 instance. */
  "skipped",
  /** It is outside `node_selector`. */
  "unmanaged",
] as const;
export type State = (typeof STATES)[number];

export interface CachedNode {
  node: NodeView;
  /** In a dry run, the node as it really is. `node` is then as it would be. */
  actual: NodeView | undefined;
  facts: Facts | undefined;
  readonly baseline: Baseline;
  state: State;
  skips: readonly Skip[];
  /** By the wall clock. */
  readonly firstSeen: number;
  /** It registered while we were watching, and has not had its labels yet. */
  isJoining: boolean;
  /** We have seen it in service, which a later gate does not take back. */
  wasInService: boolean;
  /** Its last plan was made on the present node, facts and config. */
  isPlanned: boolean;
  /** The term of leadership in which the reading of its facts began. */
  readInTerm: number;
  isGone: boolean;
  /** The number of the list during or after which we last learnt its version. */
  epoch: number;
}

export interface NodeListener {
  changed(cached: CachedNode, before: NodeView | undefined): void;
  removed(cached: CachedNode): void;
}

export class NodeCache {
  /** Whether a list has finished and no other has begun. */
  isSynced = false;
  hasEverSynced = false;
  readonly #listener: NodeListener;
  readonly #clock: Clock;
  readonly #nodes = new Map<string, CachedNode>();
  /** The uids of nodes that were deleted during a list, whose later pages may still hold them. */
  readonly #deletedDuringList = new Set<string | undefined>();
  readonly #seenDuringList = new Set<string>();
  #epoch = 0;

  constructor(listener: NodeListener, clock: Clock) {
    this.#listener = listener;
    this.#clock = clock;
  }

  get size(): number {
    return this.#nodes.size;
  }

  all(): IterableIterator<CachedNode> {
    return this.#nodes.values();
  }

  get(name: string): CachedNode | undefined {
    return this.#nodes.get(name);
  }

  listStarted(): void {
    this.isSynced = false;
    this.#epoch += 1;
    this.#seenDuringList.clear();
    this.#deletedDuringList.clear();
  }

  listed(raw: KubeNode): void {
    if (!this.#deletedDuringList.has(raw.metadata.uid)) this.#upsert(raw, this.hasEverSynced);
  }

  listFinished(): void {
    for (const [name, cached] of this.#nodes)
      if (!this.#seenDuringList.has(name)) this.drop(cached);
    this.#seenDuringList.clear();
    this.#deletedDuringList.clear();
    this.isSynced = this.hasEverSynced = true;
  }

  /** Takes in a node from the watch, or from a read of our own. */
  watched(raw: KubeNode, isAdded: boolean): void {
    this.#upsert(raw, isAdded || this.hasEverSynced);
  }

  deleted({ metadata }: KubeNode): void {
    if (!this.isSynced) this.#deletedDuringList.add(metadata.uid);
    const known = this.#nodes.get(metadata.name);
    if (known && known.node.uid === metadata.uid) this.drop(known);
  }

  drop(cached: CachedNode): void {
    if (cached.isGone) return;
    cached.isGone = true;
    this.#nodes.delete(cached.node.name);
    this.#listener.removed(cached);
  }

  /** Takes in our own write ahead of the watch, so that nothing is planned on the node as it was. */
  written(cached: CachedNode, changes: readonly Change[], resourceVersion: string): void {
    if (!isOlder(cached.node.resourceVersion, resourceVersion)) return;
    cached.node = { ...applyChanges(cached.node, changes), resourceVersion };
    cached.epoch = this.#epoch;
  }

  pretend(cached: CachedNode, changes: readonly Change[]): void {
    cached.actual ??= cached.node;
    cached.node = applyChanges(cached.node, changes);
  }

  stopPretending(): void {
    for (const cached of this.all())
      [cached.node, cached.actual] = [cached.actual ?? cached.node, undefined];
  }

  #upsert(raw: KubeNode, isJoining: boolean): void {
    const node = viewNode(raw);
    const known = this.#nodes.get(node.name);
    if (!this.isSynced) this.#seenDuringList.add(node.name);
    // A new list is believed whatever its versions, since etcd may have been restored.
    if (known?.epoch === this.#epoch && isOlder(node.resourceVersion, known.node.resourceVersion))
      return;
    if (known?.node.uid === node.uid) return this.#update(known, node);

    if (known) this.drop(known);
    const cached: CachedNode = {
      node,
      actual: undefined,
      facts: undefined,
      baseline: { node: undefined, facts: undefined },
      state: "pending",
      skips: [],
      firstSeen: this.#clock.now(),
      isJoining,
      wasInService: false,
      isPlanned: false,
      readInTerm: 0,
      isGone: false,
      epoch: this.#epoch,
    };
    this.#nodes.set(node.name, cached);
    this.#listener.changed(cached, undefined);
  }

  #update(cached: CachedNode, node: NodeView): void {
    const before = cached.node;
    cached.epoch = this.#epoch;
    if (isSameButForVersion(cached.actual ?? before, node)) {
      before.resourceVersion = node.resourceVersion;
      // The order and timestamps of taints mean nothing to a plan, but a patch tests the list exactly.
      if (!cached.actual && node.taints.length > 0) before.taints = node.taints;
      return;
    }
    [cached.node, cached.actual] = [node, undefined];
    this.#listener.changed(cached, before);
  }
}

/** Versions of one resource are decimal integers, and Kubernetes allows comparing them as such. */
function isOlder(a: string, b: string): boolean {
  return a.length === b.length ? a < b : a.length < b.length;
}

function isSameButForVersion(a: NodeView, b: NodeView): boolean {
  const instanceOf = ({ instance }: NodeView): string =>
    typeof instance === "string" ? instance : instance.id;
  return (
    a.unschedulable === b.unschedulable &&
    a.deleting === b.deleting &&
    a.notReadySince === b.notReadySince &&
    a.readySince === b.readySince &&
    instanceOf(a) === instanceOf(b) &&
    a.taints.map(formatTaint).join() === b.taints.map(formatTaint).join() &&
    isSameMap(a.labels, b.labels) &&
    isSameMap(a.annotations, b.annotations) &&
    isSameMap(a.info ?? {}, b.info ?? {})
  );
}

/** For maps of text and numbers, and of such maps. It runs on every heartbeat, for which `isDeepStrictEqual` is too slow. */
function isSameMap(a: object, b: object): boolean {
  const keys = Object.keys(a) as (keyof object)[];
  const isSame = (x: unknown, y: unknown): boolean =>
    x === y || (typeof x === "object" && isSameMap(Object(x), Object(y)));
  return keys.length === Object.keys(b).length && keys.every((key) => isSame(a[key], b[key]));
}
