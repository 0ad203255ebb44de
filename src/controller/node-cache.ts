/** Our copy of the cluster's nodes. It never goes back in time, and it ignores heartbeats. */
import type { StringMap } from "../base/maps.ts";
import type { Facts } from "../facts/facts.ts";
import type { NodeSink } from "../kube/informer.ts";
import { applyChanges, type Change } from "../model/changes.ts";
import { viewNode, type KubeNode, type NodeView } from "../model/node.ts";
import type { Skip } from "../model/outcome.ts";
import { formatTaint } from "../model/taints.ts";

/**
 * `pending`: has changes to come. `waiting`: its facts are unknown. `failing`: a write failed.
 * `skipped`: has no EC2 instance. `unmanaged`: is outside `node_selector`.
 */
export const STATES = ["pending", "settled", "waiting", "failing", "skipped", "unmanaged"] as const;
export type State = (typeof STATES)[number];

export interface CachedNode {
  node: NodeView;
  /** In a dry run, the node as it really is; `node` is then as it would be. */
  actual: NodeView | undefined;
  facts: Facts | undefined;
  state: State;
  skips: readonly Skip[];
  /** By the wall clock. */
  readonly firstSeen: number;
  /** It registered while we were watching, and has not had its labels yet. */
  isJoining: boolean;
  isGone: boolean;
  /** The list during or after which we last heard of it. */
  epoch: number;
}

export interface NodeListener {
  changed(cached: CachedNode, before: NodeView | undefined): void;
  removed(cached: CachedNode): void;
  synced(): void;
}

export class NodeCache implements NodeSink {
  /** Whether a list has finished and no other has begun. */
  isSynced = false;
  hasEverSynced = false;
  readonly #listener: NodeListener;
  readonly #nodes = new Map<string, CachedNode>();
  #epoch = 0;

  constructor(listener: NodeListener) {
    this.#listener = listener;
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
  }

  listFinished(names: ReadonlySet<string>): void {
    for (const [name, cached] of this.#nodes) if (!names.has(name)) this.drop(cached);
    this.isSynced = this.hasEverSynced = true;
    this.#listener.synced();
  }

  upsert(raw: KubeNode): void {
    const node = viewNode(raw);
    const known = this.#nodes.get(node.name);
    // A new list is believed whatever its versions, since etcd may have been restored.
    if (known?.epoch === this.#epoch && isOlder(node.resourceVersion, known.node.resourceVersion))
      return;
    if (known?.node.uid === node.uid) return this.#update(known, node);

    if (known) this.drop(known);
    const cached: CachedNode = {
      node,
      actual: undefined,
      facts: undefined,
      state: "pending",
      skips: [],
      firstSeen: Date.now(),
      isJoining: this.hasEverSynced,
      isGone: false,
      epoch: this.#epoch,
    };
    this.#nodes.set(node.name, cached);
    this.#listener.changed(cached, undefined);
  }

  remove({ metadata }: KubeNode): void {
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

  #update(cached: CachedNode, node: NodeView): void {
    const before = cached.node;
    cached.epoch = this.#epoch;
    if (isSameButForVersion(cached.actual ?? before, node)) {
      before.resourceVersion = node.resourceVersion;
      // Their order and timestamps mean nothing to a plan, but a patch tests the list exactly.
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
    instanceOf(a) === instanceOf(b) &&
    a.taints.map(formatTaint).join() === b.taints.map(formatTaint).join() &&
    isSameMap(a.labels, b.labels) &&
    isSameMap(a.annotations, b.annotations)
  );
}

function isSameMap(a: StringMap, b: StringMap): boolean {
  const keys = Object.keys(a);
  return keys.length === Object.keys(b).length && keys.every((key) => a[key] === b[key]);
}
