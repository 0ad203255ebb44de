/** Goes to etcd directly, for what the API server lets nobody do. */

export interface StoredKey {
  key: string;
  createdAt: number;
}

interface Range {
  header: { revision: string };
  kvs?: { key: string; create_revision: string }[];
}

/** etcd takes 1.5 MiB in one request. */
const PUTS_IN_A_CALL = 50;

const encode = (text: string): string => Buffer.from(text).toString("base64");
/** "0" is the character after "/". */
const under = (directory: string): object => ({
  key: encode(`${directory}/`),
  range_end: encode(`${directory}0`),
});
const REGISTRY = { ...under("/registry"), keys_only: true };

export class Etcd {
  private readonly url: string;

  constructor(url: string) {
    this.url = url;
  }

  async put(entries: readonly (readonly [key: string, value: string])[]): Promise<void> {
    const puts = entries.map(([key, value]) => ({
      request_put: { key: encode(key), value: encode(value) },
    }));
    while (puts.length > 0) await this.call("txn", { success: puts.splice(0, PUTS_IN_A_CALL) });
  }

  async delete(key: string): Promise<void> {
    await this.call("deleterange", { key: encode(key) });
  }

  async deleteDirectories(directories: readonly string[]): Promise<void> {
    const success = directories.map((directory) => ({ request_delete_range: under(directory) }));
    await this.call("txn", { success });
  }

  async revision(): Promise<number> {
    return Number((await this.call<Range>("range", { ...REGISTRY, limit: 1 })).header.revision);
  }

  /** The keys that were written after `revision`, each with the revision that created it. */
  async writtenSince(revision: number): Promise<StoredKey[]> {
    const { kvs = [] } = await this.call<Range>("range", {
      ...REGISTRY,
      min_mod_revision: revision + 1,
    });
    return kvs.map(({ key, create_revision }) => ({
      key: Buffer.from(key, "base64").toString(),
      createdAt: Number(create_revision),
    }));
  }

  private async call<Reply>(method: string, request: object): Promise<Reply> {
    const body = JSON.stringify(request);
    const response = await fetch(`${this.url}/v3/kv/${method}`, { method: "POST", body });
    if (!response.ok) throw new Error(`etcd refused the ${method}: ${await response.text()}`);
    return (await response.json()) as Reply;
  }
}
