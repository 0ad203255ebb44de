/** Lists a collection for a command: page by page, with retries, and one page ahead. */
import type { KubeClient } from "./client.ts";

const TIMEOUT_MS = 30_000;

export interface Listing {
  /** The plural that names the collection in errors: `pods`. */
  resource: string;
  path: string;
  pageSize: number;
  labelSelector?: string;
  fieldSelector?: string;
}

interface Page<Item> {
  items: Item[];
  metadata: { continue?: string };
}

export async function* listPages<Item>(
  client: KubeClient,
  { resource, path, pageSize, ...selectors }: Listing,
): AsyncGenerator<Item[]> {
  const fetch = (token?: string): Promise<Page<Item>> => {
    const query = { ...selectors, limit: String(pageSize), continue: token };
    const page = client.read<Page<Item>>({
      action: `list ${resource}`,
      path,
      query,
      timeoutMs: TIMEOUT_MS,
    });
    // It may fail while the caller is busy with the page before. The `await` below still throws.
    page.catch(() => {});
    return page;
  };
  let next: Promise<Page<Item>> | undefined = fetch();
  while (next) {
    const { items, metadata }: Page<Item> = await next;
    next = metadata.continue ? fetch(metadata.continue) : undefined;
    yield items;
  }
}
