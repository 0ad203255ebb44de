/** Which workloads a plan hurts: the pods that it evicts, and the nodes that it takes from them. */
import { compareText } from "../base/compare-text.ts";
import { own } from "../base/maps.ts";
import type { NodeView } from "../model/node.ts";
import {
  placementOf,
  secondsUntilEviction,
  selects,
  toleratesAll,
  workloadId,
  type KubeDaemonSet,
  type Placement,
  type PodView,
  type Workload,
} from "../model/pod.ts";
import { formatTaint } from "../model/taints.ts";

/** A node as it is, and as the plan would leave it. */
export interface NodeTransition {
  before: NodeView;
  after: NodeView;
}

export interface Eviction {
  pod: string;
  node: string;
  /** How long its toleration lets the pod stay. */
  afterSeconds: number;
}

export interface NodeLoss {
  /** Nodes that the workload can use now and could not use afterwards. */
  lost: number;
  /** Nodes that it could use afterwards. */
  left: number;
}

export interface HurtWorkload extends Workload {
  evictions: Eviction[];
  nodes?: NodeLoss;
  /** What hurts it: `label KEY` or `taint KEY=VALUE:EFFECT`. */
  causes: string[];
}

type Loss = NodeLoss & { causes: Set<string> };

/** Takes pods one at a time, and keeps only those that are hurt. */
export class WorkloadTally {
  readonly #nodes: ReadonlyMap<string, NodeTransition>;
  readonly #daemonSets = new Map<string, Placement>();
  readonly #losses = new Map<Placement, Loss | undefined>();
  readonly #hurt = new Map<string, HurtWorkload>();

  constructor(nodes: readonly NodeTransition[], daemonSets: readonly KubeDaemonSet[]) {
    this.#nodes = new Map(nodes.map((node) => [node.before.name, node]));
    for (const { metadata, spec } of daemonSets) {
      const workload = {
        kind: "DaemonSet",
        namespace: metadata.namespace ?? "default",
        name: metadata.name,
      };
      const placement = placementOf(spec?.template?.spec ?? {});
      this.#daemonSets.set(workloadId(workload), placement);
      this.#noteLoss(workload, placement);
    }
  }

  add({ name, nodeName, workload, placement }: PodView): void {
    const isDaemon = workload.kind === "DaemonSet";
    const template = isDaemon ? this.#daemonSets.get(workloadId(workload)) : undefined;
    if (!template) this.#noteLoss(workload, placement);
    const node = nodeName === undefined ? undefined : this.#nodes.get(nodeName);
    if (!node) return;

    const { before, after } = node;
    const evict = (afterSeconds: number, causes: Iterable<string>): void =>
      void this.#entryFor(workload, causes).evictions.push({
        pod: name,
        node: before.name,
        afterSeconds,
      });
    const selector = template ?? placement;
    // Other pods stay where they are when a label goes, but a DaemonSet deletes its pod.
    if (isDaemon && selects(selector, before) && !selects(selector, after))
      return evict(0, changedLabels(selector, node));
    const seconds = secondsUntilEviction(placement, after.taints);
    if (seconds < secondsUntilEviction(placement, before.taints)) {
      const evicting = after.taints.filter(
        (taint) => secondsUntilEviction(placement, [taint]) === seconds,
      );
      evict(
        seconds,
        evicting.map((taint) => `taint ${formatTaint(taint)}`),
      );
    }
  }

  /** The worst first: those left with no node, then by the pods evicted, then by the nodes lost. */
  result(): HurtWorkload[] {
    const isStranded = ({ nodes }: HurtWorkload): number => Number(nodes?.left === 0);
    return [...this.#hurt.values()].sort(
      (a, b) =>
        isStranded(b) - isStranded(a) ||
        b.evictions.length - a.evictions.length ||
        (b.nodes?.lost ?? 0) - (a.nodes?.lost ?? 0) ||
        compareText(workloadId(a), workloadId(b)),
    );
  }

  /** During a rollout, a workload has several placements. The one with the fewest nodes is shown. */
  #noteLoss(workload: Workload, placement: Placement): void {
    if (!this.#losses.has(placement))
      this.#losses.set(
        placement,
        lossOf(placement, this.#nodes.values(), workload.kind === "DaemonSet"),
      );
    const loss = this.#losses.get(placement);
    if (!loss) return;
    const entry = this.#entryFor(workload, loss.causes);
    if (loss.left < (entry.nodes?.left ?? Infinity))
      entry.nodes = { lost: loss.lost, left: loss.left };
  }

  #entryFor(workload: Workload, causes: Iterable<string>): HurtWorkload {
    const id = workloadId(workload);
    const entry = this.#hurt.getOrInsertComputed(id, () => ({
      ...workload,
      evictions: [],
      causes: [],
    }));
    for (const cause of causes) if (!entry.causes.includes(cause)) entry.causes.push(cause);
    return entry;
  }
}

/**
 * A new taint takes its nodes from nearly every workload, which is its purpose. So a loss counts
 * only where a selected label changes, where no node is left, or for a DaemonSet.
 */
function lossOf(
  placement: Placement,
  nodes: Iterable<NodeTransition>,
  isDaemon: boolean,
): Loss | undefined {
  // A cordon or an outage passes, so the taints that Kubernetes adds for them are not counted.
  const fits = (node: NodeView): boolean =>
    selects(placement, node) &&
    toleratesAll(
      placement,
      node.taints.filter(({ key }) => !key.startsWith("node.kubernetes.io/")),
    );
  const lost: NodeTransition[] = [];
  let left = 0;
  for (const node of nodes) {
    if (fits(node.after)) left++;
    else if (fits(node.before)) lost.push(node);
  }
  const isDeselected = ({ after }: NodeTransition): boolean => !selects(placement, after);
  if (lost.length === 0 || !(left === 0 || isDaemon || lost.some(isDeselected))) return undefined;
  const causes = lost.flatMap((node) =>
    isDeselected(node)
      ? changedLabels(placement, node)
      : node.after.taints
          .filter(
            (taint) => !node.before.taints.includes(taint) && !toleratesAll(placement, [taint]),
          )
          .map((taint) => `taint ${formatTaint(taint)}`),
  );
  return { lost: lost.length, left, causes: new Set(causes) };
}

function changedLabels({ terms }: Placement, { before, after }: NodeTransition): string[] {
  return terms
    .flatMap(({ labels }) => labels)
    .filter(({ key }) => own(before.labels, key) !== own(after.labels, key))
    .map(({ key }) => `label ${key}`);
}
