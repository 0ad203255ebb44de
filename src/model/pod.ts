/** Pods, reduced to what decides where they may run and whether a taint evicts them. */
import type { StringMap } from "../base/maps.ts";
import type { NodeView } from "./node.ts";
import { matchesSelector, type Requirement, type Selector } from "./selector.ts";
import type { Taint } from "./taints.ts";

export interface Toleration {
  key?: string;
  operator?: string;
  value?: string;
  effect?: string;
  tolerationSeconds?: number;
}

interface Expression {
  key: string;
  operator: string;
  values?: string[];
}

export interface PodSpec {
  nodeName?: string;
  nodeSelector?: StringMap;
  tolerations?: Toleration[];
  affinity?: {
    nodeAffinity?: {
      requiredDuringSchedulingIgnoredDuringExecution?: {
        nodeSelectorTerms?: { matchExpressions?: Expression[]; matchFields?: Expression[] }[];
      };
    };
  };
}

/** The parts of the API's Pod object that we read. */
export interface KubePod {
  metadata: {
    name: string;
    namespace?: string;
    deletionTimestamp?: string;
    labels?: StringMap;
    ownerReferences?: { kind: string; name: string; controller?: boolean }[];
  };
  spec?: PodSpec;
  status?: { phase?: string };
}

export interface KubeDaemonSet {
  metadata: { name: string; namespace?: string };
  spec?: { template?: { spec?: PodSpec } };
}

/** A pod's owner, or the pod itself where it has none. */
export interface Workload {
  kind: string;
  namespace: string;
  name: string;
}

export interface Placement {
  /** A node must match one of these. Each combines the node selector with a term of the affinity. */
  terms: readonly { labels: Selector; fields: Selector }[];
  tolerations: readonly Toleration[];
}

export interface PodView {
  name: string;
  /** Absent while the pod waits for a node. */
  nodeName: string | undefined;
  workload: Workload;
  placement: Placement;
}

const OPERATORS: Readonly<Record<string, Requirement["operator"]>> = {
  In: "in",
  NotIn: "notin",
  Exists: "exists",
  DoesNotExist: "absent",
  Gt: ">",
  Lt: "<",
};

/** Turns pods into views that share equal workloads and placements, so that many of them fit. */
export class PodViewer {
  readonly #workloads = new Map<string, Workload>();
  readonly #placements = new Map<string, Placement>();

  /** Gives nothing for a pod that no change to a node can hurt: one that has ended or is static. */
  view(pod: KubePod): PodView | undefined {
    const { metadata, spec = {}, status } = pod;
    const workload = workloadOf(pod);
    const hasEnded = status?.phase === "Succeeded" || status?.phase === "Failed";
    if (hasEnded || metadata.deletionTimestamp || workload.kind === "Node") return undefined;
    // A DaemonSet replaces each pod's affinity with the name of its node, so only the DaemonSet
    // itself shows the real one.
    const affinity = workload.kind === "DaemonSet" ? undefined : spec.affinity?.nodeAffinity;
    const { nodeSelector, tolerations } = spec;
    const deciding = { nodeSelector, tolerations, affinity: { nodeAffinity: affinity } };
    return {
      name: metadata.name,
      nodeName: spec.nodeName,
      workload: shared(this.#workloads, workloadId(workload), () => workload),
      placement: shared(this.#placements, JSON.stringify(deciding), () => placementOf(deciding)),
    };
  }
}

export function workloadId({ kind, namespace, name }: Workload): string {
  return `${kind} ${namespace}/${name}`;
}

export function placementOf({ nodeSelector = {}, affinity, tolerations = [] }: PodSpec): Placement {
  const selected = Object.entries(nodeSelector).map(([key, value]): Requirement => ({
    key,
    operator: "in",
    values: [value],
  }));
  const required = affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution;
  if (!required) return { terms: [{ labels: selected, fields: [] }], tolerations };
  const terms = (required.nodeSelectorTerms ?? [])
    // An empty term matches no node.
    .filter(
      ({ matchExpressions = [], matchFields = [] }) =>
        matchExpressions.length + matchFields.length > 0,
    )
    .map(({ matchExpressions = [], matchFields = [] }) => ({
      labels: [...selected, ...matchExpressions.map(requirementOf)],
      fields: matchFields.map(requirementOf),
    }));
  return { terms, tolerations };
}

export function selects({ terms }: Placement, node: NodeView): boolean {
  return terms.some(
    ({ labels, fields }) =>
      matchesSelector(labels, node.labels) &&
      (fields.length === 0 || matchesSelector(fields, { "metadata.name": node.name })),
  );
}

/** Whether the taints let the scheduler put a new pod on their node. */
export function toleratesAll({ tolerations }: Placement, taints: readonly Taint[]): boolean {
  return taints.every(
    (taint) =>
      taint.effect === "PreferNoSchedule" || tolerations.some((each) => tolerates(each, taint)),
  );
}

/**
 * How long a pod may stay on a node with these taints. For each taint, only the first toleration
 * that matches counts:
 * https://github.com/kubernetes/kubernetes/blob/master/pkg/controller/tainteviction/taint_eviction.go
 */
export function secondsUntilEviction({ tolerations }: Placement, taints: readonly Taint[]): number {
  let least = Infinity;
  for (const taint of taints) {
    if (taint.effect !== "NoExecute") continue;
    const first = tolerations.find((each) => tolerates(each, taint));
    least = Math.min(least, first ? (first.tolerationSeconds ?? Infinity) : 0);
  }
  return Math.max(least, 0);
}

function tolerates({ key, operator, value = "", effect }: Toleration, taint: Taint): boolean {
  if ((effect && effect !== taint.effect) || (key && key !== taint.key)) return false;
  if (operator === "Gt" || operator === "Lt")
    return matchesSelector([requirementOf({ key: "value", operator, values: [value] })], {
      value: taint.value ?? "",
    });
  return operator === "Exists" || value === (taint.value ?? "");
}

function workloadOf({ metadata }: KubePod): Workload {
  const { namespace = "default", labels, ownerReferences } = metadata;
  const owner = ownerReferences?.find(({ controller }) => controller);
  if (!owner) return { kind: "Pod", namespace, name: metadata.name };
  // A Deployment names each ReplicaSet after itself and the hash that it also gives the pods.
  const suffix = `-${labels?.["pod-template-hash"]}`;
  return owner.kind === "ReplicaSet" && owner.name.endsWith(suffix)
    ? { kind: "Deployment", namespace, name: owner.name.slice(0, -suffix.length) }
    : { kind: owner.kind, namespace, name: owner.name };
}

function requirementOf({ key, operator, values = [] }: Expression): Requirement {
  const known = Object.hasOwn(OPERATORS, operator) ? OPERATORS[operator] : undefined;
  return known ? { key, operator: known, values } : { key, operator: "in", values: [] };
}

function shared<Value>(known: Map<string, Value>, id: string, create: () => Value): Value {
  let value = known.get(id);
  if (value === undefined) known.set(id, (value = create()));
  return value;
}
