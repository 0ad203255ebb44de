/** Every version of every node, in order, across restarts of the API server. */
import { NODES, type KubeClient, type Node, type Watch } from "../sandbox/index.ts";
import type { Oracle } from "./oracle.ts";

type Sink = Pick<Oracle, "nodeStored" | "nodeDeleted">;

interface NodeList {
  metadata: { resourceVersion: string };
  items: Node[];
}

export class History {
  /** The last version that was passed on, by node name. */
  private readonly versions = new Map<string, string>();
  private revision = 0;
  private watch?: Watch;
  private readonly kube: KubeClient;
  private readonly sink: Sink;

  constructor(kube: KubeClient, sink: Sink) {
    this.kube = kube;
    this.sink = sink;
  }

  /**
   * A restarted API server can watch only from its own start. What came before is read from etcd's
   * history, one revision at a time, and events wait until that is done.
   */
  async follow(): Promise<void> {
    let held: (() => void)[] | undefined = [];
    this.watch = await this.kube.watch(NODES, ({ type, object }) => {
      const deliver = (): void => {
        const revision = Number(object.metadata.resourceVersion);
        if (revision <= this.revision) return;
        this.revision = revision;
        if (type === "DELETED") this.remove(object.metadata.name);
        else this.store(object);
      };
      if (held) held.push(deliver);
      else deliver();
    });
    const now = Number((await this.list("limit=1")).metadata.resourceVersion);
    const first = this.revision === 0 ? now : this.revision + 1;
    for (let revision = first; revision <= now; revision++) await this.replay(revision);
    for (const deliver of held) deliver();
    held = undefined;
  }

  /** Throws if the watch had broken, since the checks would then have been blind. */
  pause(): void {
    this.watch?.stop();
  }

  hasSeen(nodes: readonly Node[]): boolean {
    return nodes.every(({ metadata }) => Number(metadata.resourceVersion) <= this.revision);
  }

  private async replay(revision: number): Promise<void> {
    const { items } = await this.list(`resourceVersion=${revision}&resourceVersionMatch=Exact`);
    const names = new Set(items.map(({ metadata }) => metadata.name));
    for (const name of this.versions.keys()) if (!names.has(name)) this.remove(name);
    for (const node of items)
      if (this.versions.get(node.metadata.name) !== node.metadata.resourceVersion) this.store(node);
    this.revision = revision;
  }

  private list(query: string): Promise<NodeList> {
    return this.kube.get(`${NODES}?${query}`);
  }

  private store(node: Node): void {
    this.versions.set(node.metadata.name, node.metadata.resourceVersion);
    this.sink.nodeStored(node);
  }

  private remove(name: string): void {
    this.versions.delete(name);
    this.sink.nodeDeleted(name);
  }
}
