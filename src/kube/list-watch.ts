/** Lists and watches a resource. */
import { finished } from "node:stream/promises";
import { StringDecoder } from "node:string_decoder";
import { ApiError, isProtobuf, type KubeClient, type Status } from "./client.ts";
import { decodeEvent, splitFrames } from "./protobuf-stream.ts";
import type { FieldReader } from "./protobuf.ts";

const PAGE_SIZE = 500;
const LIST_TIMEOUT_MS = 30_000;
// A short watch costs little, and is the only way to notice a connection that has gone silent.
const WATCH_SECONDS = 15;
const WATCH_SILENCE_MS = (WATCH_SECONDS + 5) * 1000;

export interface Resource {
  plural: string;
  path: string;
  pageSize?: number;
  /** Reads one item from protobuf. Without it, JSON is asked for. */
  protobuf?: FieldReader;
}

export interface Page<Item> {
  items: Item[];
  metadata: { resourceVersion: string; continue?: string };
}

export interface WatchEvent<Item> {
  type: "ADDED" | "MODIFIED" | "DELETED" | "BOOKMARK";
  object: Item;
}

export interface ListOptions {
  labelSelector?: string;
  /** Takes the API server's cache, which may lag by a moment. Otherwise a selector may have etcd read every item. */
  fromCache?: boolean;
  signal?: AbortSignal;
}

/** Reads page by page, with retries, and one page ahead of the caller. */
export async function* list<Item>(
  client: KubeClient,
  resource: Resource,
  options: ListOptions = {},
): AsyncGenerator<Page<Item>> {
  const fetch = (token?: string): Promise<Page<Item>> => {
    const page = readPage<Item>(client, resource, options, token);
    // It may fail while the caller is busy with the page before. The `await` below still throws.
    page.catch(() => {});
    return page;
  };
  let next: Promise<Page<Item>> | undefined = fetch();
  while (next) {
    const page: Page<Item> = await next;
    next = page.metadata.continue ? fetch(page.metadata.continue) : undefined;
    yield page;
  }
}

/** The first item that matches, if the first page has one. */
export async function first<Item>(
  client: KubeClient,
  resource: Resource,
  labelSelector?: string,
): Promise<Item | undefined> {
  return (await readPage<Item>(client, { ...resource, pageSize: 1 }, { labelSelector })).items[0];
}

function readPage<Item>(
  client: KubeClient,
  { plural, path, pageSize = PAGE_SIZE, protobuf }: Resource,
  { labelSelector, fromCache, signal }: ListOptions,
  token?: string,
): Promise<Page<Item>> {
  // The token of a later page carries the first page's version, and the API server refuses both at once.
  const resourceVersion = fromCache && token === undefined ? "0" : undefined;
  return client.read<Page<Item>>({
    action: `list ${plural}`,
    path,
    query: { labelSelector, limit: String(pageSize), continue: token, resourceVersion },
    protobuf,
    isList: true,
    timeoutMs: LIST_TIMEOUT_MS,
    isVital: true,
    signal,
  });
}

/** Resolves when the server ends the watch, and rejects when anything else does. */
export async function watch<Item>(
  client: KubeClient,
  { plural, path, protobuf }: Resource,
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
    protobuf,
    timeoutMs: WATCH_SILENCE_MS,
    isVital: true,
    signal,
  });
  const deliver = (event: { type: string; object: unknown }): void => {
    if (event.type !== "ERROR") return onEvent(event as WatchEvent<Item>);
    const status = event.object as Status;
    throw new ApiError(action, status.code ?? 500, status);
  };
  const take =
    protobuf && isProtobuf(response)
      ? splitFrames((frame) => deliver(decodeEvent(protobuf, frame)))
      : splitLines((line) => deliver(JSON.parse(line)));
  response.on("data", (chunk: Buffer) => {
    try {
      take(chunk);
    } catch (error) {
      response.destroy(error as Error);
    }
  });
  await finished(response);
}

function splitLines(onLine: (line: string) => void): (chunk: Buffer) => void {
  const decoder = new StringDecoder();
  let partial = "";
  return (chunk) => {
    const lines = (partial + decoder.write(chunk)).split("\n");
    partial = lines.pop() ?? "";
    for (const line of lines) onLine(line);
  };
}
