/** The four verbs on nodes. */
import { finished } from "node:stream/promises";
import {
  conditionalPatch,
  type Change,
  type Operation,
  type Precondition,
} from "../model/changes.ts";
import { viewNode, type KubeNode, type NodeView } from "../model/node.ts";
import { ApiError, hasCode, type KubeClient, type Request, type Status } from "./client.ts";

const NODES = "/api/v1/nodes";
// The most that EC2 takes in one filter, so that a page of nodes makes one full call.
const PAGE_SIZE = 200;
const LIST_TIMEOUT_MS = 30_000;
// A short watch costs little, and is the only way to notice a connection that has gone silent.
const WATCH_SECONDS = 15;
const WATCH_SILENCE_MS = (WATCH_SECONDS + 5) * 1000;
const METADATA_ONLY =
  "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";

export interface NodePage {
  items: KubeNode[];
  metadata: { resourceVersion: string; continue?: string };
}

export interface NodeEvent {
  type: "ADDED" | "MODIFIED" | "DELETED" | "BOOKMARK";
  object: KubeNode;
}

export async function* listNodes(
  client: KubeClient,
  {
    labelSelector,
    fieldSelector,
    signal,
  }: { labelSelector?: string; fieldSelector?: string; signal?: AbortSignal } = {},
): AsyncGenerator<NodePage> {
  let token: string | undefined;
  do {
    const query = { limit: String(PAGE_SIZE), labelSelector, fieldSelector, continue: token };
    const page = await client.read<NodePage>({
      isVital: true,
      action: "list nodes",
      path: NODES,
      query,
      timeoutMs: LIST_TIMEOUT_MS,
      signal,
    });
    token = page.metadata.continue;
    yield page;
  } while (token);
}

/** Resolves when the server ends the watch, and rejects when anything else does. */
export async function watchNodes(
  client: KubeClient,
  resourceVersion: string,
  signal: AbortSignal,
  onEvent: (event: NodeEvent) => void,
): Promise<void> {
  const action = "watch nodes";
  const query = {
    watch: "true",
    allowWatchBookmarks: "true",
    resourceVersion,
    timeoutSeconds: String(WATCH_SECONDS),
  };
  const response = await client.open({
    action,
    path: NODES,
    query,
    timeoutMs: WATCH_SILENCE_MS,
    isVital: true,
    signal,
  });
  let partial = "";
  response.setEncoding("utf8").on("data", (chunk: string) => {
    const lines = (partial + chunk).split("\n");
    partial = lines.pop() ?? "";
    try {
      for (const line of lines) {
        const event = JSON.parse(line) as NodeEvent | { type: "ERROR"; object: Status };
        if (event.type === "ERROR")
          throw new ApiError(action, event.object.code ?? 500, event.object);
        onEvent(event);
      }
    } catch (error) {
      response.destroy(error as Error);
    }
  });
  await finished(response);
}

export function getNode(client: KubeClient, name: string): Promise<KubeNode | undefined> {
  return client.find<KubeNode>({ action: "get nodes", path: pathOf(name) });
}

export interface Conditions {
  preconditions?: readonly Precondition[];
  /** Land only if nothing at all has changed, so that a copy which is still in flight cannot. */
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
      accept: changes.some(({ target }) => target === "taint") ? undefined : METADATA_ONLY,
    } as const;
    return viewNode(await client.json<KubeNode>({ ...request, body, ...options }));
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
  return `${NODES}/${encodeURIComponent(name)}`;
}
