import type { StringMap } from "../base/maps.ts";
import { locateInstance, type InstanceRef, type NoInstance } from "./provider-id.ts";
import { NODE_INFO_SHAPE, pickFields, type Fields } from "./shapes.ts";
import type { Taint } from "./taints.ts";

/** The parts of the API's Node object that we read. */
export interface KubeNode {
  metadata: {
    name: string;
    uid?: string;
    resourceVersion?: string;
    creationTimestamp?: string | null;
    deletionTimestamp?: string;
    labels?: StringMap;
    annotations?: StringMap;
  };
  spec?: { providerID?: string; unschedulable?: boolean; taints?: Taint[] };
  status?: {
    conditions?: { type: string; status: string; lastTransitionTime?: string | null }[];
    capacity?: StringMap;
    allocatable?: StringMap;
    nodeInfo?: { osImage?: string; kubeletVersion?: string; [field: string]: unknown };
  };
}

/** A node trimmed to what planning needs. A heartbeat changes nothing here but the version. */
export interface NodeView {
  name: string;
  uid: string;
  resourceVersion: string;
  /** Milliseconds since the epoch; absent while the node is being admitted. */
  createdAt: number | undefined;
  instance: InstanceRef | NoInstance;
  labels: StringMap;
  annotations: StringMap;
  taints: readonly Taint[];
  unschedulable: boolean;
  deleting: boolean;
  /** When the node stopped being Ready; absent while it is. */
  notReadySince: number | undefined;
  /** When the node last became Ready; absent while it is not. */
  readySince?: number;
  /** `status.nodeInfo` as it came. `infoOf` gives it in the form that rules see. */
  info?: object;
}

/** Kubernetes refuses a node whose annotations, keys included, are larger than this in all. */
export const MAX_ANNOTATION_BYTES = 256 * 1024;

const NONE: StringMap = {};
const NO_TAINTS: readonly Taint[] = [];

export function viewNode({ metadata, spec, status }: KubeNode): NodeView {
  const labels = metadata.labels ?? NONE;
  const createdAt = parseTime(metadata.creationTimestamp);
  const ready = status?.conditions?.find(({ type }) => type === "Ready");
  return {
    name: metadata.name,
    uid: metadata.uid ?? "",
    resourceVersion: metadata.resourceVersion ?? "",
    createdAt,
    instance: locateInstance(spec?.providerID, labels),
    labels,
    annotations: metadata.annotations ?? NONE,
    taints: spec?.taints ?? NO_TAINTS,
    unschedulable: spec?.unschedulable ?? false,
    deleting: metadata.deletionTimestamp !== undefined,
    notReadySince:
      ready?.status === "True"
        ? undefined
        : (parseTime(ready?.lastTransitionTime) ?? createdAt ?? 0),
    readySince: ready?.status === "True" ? parseTime(ready.lastTransitionTime) : undefined,
    info: status?.nodeInfo,
  };
}

export function infoOf({ info = {} }: NodeView): Fields {
  return pickFields(info, NODE_INFO_SHAPE, "all");
}

export function annotationBytes(annotations: StringMap): number {
  let bytes = 0;
  for (const key in annotations)
    bytes += Buffer.byteLength(key) + Buffer.byteLength(annotations[key] as string);
  return bytes;
}

function parseTime(text: string | null | undefined): number | undefined {
  return text ? Date.parse(text) : undefined;
}
