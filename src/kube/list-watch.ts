/** The two requests with which an informer follows a resource. */
import { finished } from "node:stream/promises";
import { ApiError, type KubeClient, type Status } from "./client.ts";

// The most that EC2 takes in one filter, so that a page of nodes makes one full call.
const PAGE_SIZE = 200;
const LIST_TIMEOUT_MS = 30_000;
// A short watch costs little, and is the only way to notice a connection that has gone silent.
const WATCH_SECONDS = 15;
const WATCH_SILENCE_MS = (WATCH_SECONDS + 5) * 1000;

export interface Resource {
  plural: string;
  path: string;
}

export interface Page<Item> {
  items: Item[];
  metadata: { resourceVersion: string; continue?: string };
}

export interface WatchEvent<Item> {
  type: "ADDED" | "MODIFIED" | "DELETED" | "BOOKMARK";
  object: Item;
}

export async function* list<Item>(
  client: KubeClient,
  { plural, path }: Resource,
  signal: AbortSignal,
): AsyncGenerator<Page<Item>> {
  let token: string | undefined;
  do {
    const page = await client.read<Page<Item>>({
      action: `list ${plural}`,
      path,
      query: { limit: String(PAGE_SIZE), continue: token },
      timeoutMs: LIST_TIMEOUT_MS,
      isVital: true,
      signal,
    });
    token = page.metadata.continue;
    yield page;
  } while (token);
}

/** Resolves when the server ends the watch, and rejects when anything else does. */
export async function watch<Item>(
  client: KubeClient,
  { plural, path }: Resource,
  resourceVersion: string,
  signal: AbortSignal,
  onEvent: (event: WatchEvent<Item>) => void,
): Promise<void> {
  const action = `watch ${plural}`;
  const query = {
    watch: "true",
    allowWatchBookmarks: "true",
    resourceVersion,
    timeoutSeconds: String(WATCH_SECONDS),
  };
  const response = await client.open({
    action,
    path,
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
        const event = JSON.parse(line) as WatchEvent<Item> | { type: "ERROR"; object: Status };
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
