/** Reads and patches one node. */
import {
  conditionalPatch,
  type Change,
  type Operation,
  type Precondition,
} from "../model/changes.ts";
import { viewNode, type KubeNode, type NodeView } from "../model/node.ts";
import { hasCode, type KubeClient, type Request } from "./client.ts";
import type { Resource } from "./list-watch.ts";
import { NODE } from "./node-protobuf.ts";

// EC2 takes 200 values in one filter, so a page of nodes makes one full call.
export const NODES: Resource = {
  plural: "nodes",
  path: "/api/v1/nodes",
  pageSize: 200,
  protobuf: NODE,
};

/** In JSON, so that after a lost race the taints are exact even if Kubernetes has given them a new field. */
export function getNode(client: KubeClient, name: string): Promise<KubeNode | undefined> {
  return client.find<KubeNode>({ action: "get nodes", path: pathOf(name) });
}

export interface Conditions {
  preconditions?: readonly Precondition[];
  /** Land only if the node has not changed at all, so that a delayed duplicate of the patch cannot land. */
  exactVersion?: boolean;
  /** Have admission judge the patch, and store nothing. */
  dryRun?: boolean;
}

/**
 * Gives the node as the API server stored it, or nothing if the node is no longer as it was read.
 * Only its metadata is asked for, unless the patch changes taints.
 */
export async function patchNode(
  client: KubeClient,
  node: NodeView,
  changes: readonly Change[],
  {
    preconditions,
    exactVersion,
    dryRun,
    ...options
  }: Conditions & Pick<Request, "guard" | "signal"> = {},
): Promise<NodeView | undefined> {
  const version: Operation = {
    op: "test",
    path: "/metadata/resourceVersion",
    value: node.resourceVersion,
  };
  const body = [
    ...(exactVersion ? [version] : []),
    ...conditionalPatch(node, changes, preconditions),
  ];
  try {
    const request = {
      action: "patch nodes",
      method: "PATCH",
      path: pathOf(node.name),
      query: { dryRun: dryRun ? "All" : undefined },
      protobuf: NODE,
      isMetadataOnly: !changes.some(({ target }) => target === "taint"),
    } as const;
    return viewNode(await client.call<KubeNode>({ ...request, body, ...options }));
  } catch (error) {
    if (isLostRace(error)) return undefined;
    throw error;
  }
}

/** A failed `test` is a 422 with no causes. A webhook may answer with any code, but is always named. */
function isLostRace(error: unknown): boolean {
  if (!hasCode(error, 404, 409, 422) || error.status.message?.startsWith("admission webhook "))
    return false;
  return !error.status.details?.causes?.length;
}

function pathOf(name: string): string {
  return `${NODES.path}/${encodeURIComponent(name)}`;
}
