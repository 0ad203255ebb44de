import {
  concurrently,
  METADATA_ONLY,
  type KubeObject,
  type KubeRequest,
} from "../sandbox/index.ts";
import { WRITES_IN_FLIGHT, type Rig } from "./rig.ts";
import { GATE } from "./scenarios.ts";

/** What a labeler wrote to one node, in order, and the uid that the node had then. */
interface Recording {
  uid: string;
  writes: KubeRequest[];
}

/** A labeler that knows every patch in advance, and so shows what the API server allows. */
export class Limit {
  private readonly rig: Rig;
  private readonly recordings: Map<string, Recording>;

  private constructor(rig: Rig, recordings: Map<string, Recording>) {
    this.rig = rig;
    this.recordings = recordings;
  }

  /** Learns the labeler's patches from an untimed run through the recording proxy. */
  static async record(rig: Rig): Promise<Limit> {
    const { proxy, cluster, kube } = rig.sandbox;
    const nodes = await rig.populate();
    const kubeconfig = cluster.kubeconfig({ token: rig.account.token }, { server: proxy.url });
    await rig.settle([], { kubeconfig });
    const recordings = new Map<string, Recording>(
      nodes.map(({ metadata: { name, uid } }) => [name, { uid, writes: [] }]),
    );
    for (const write of proxy.writes("nodes")) {
      if (write.status === 200) recordings.get(write.name ?? "")?.writes.push(write);
    }
    proxy.forgetRequests();
    const sample = await kube.node(nodes[0]?.metadata.name ?? "");
    if (sample.spec.taints?.some(({ key }) => key === GATE)) throw new Error("A gate stayed shut");
    return new Limit(rig, recordings);
  }

  /** Sends one node's patches. It has been registered anew, so its uid and version differ. */
  async patch({ metadata }: KubeObject): Promise<void> {
    const recording = this.recordings.get(metadata.name);
    if (!recording?.writes.length) throw new Error(`No patch of ${metadata.name} was recorded`);
    let { resourceVersion } = metadata;
    for (const write of recording.writes) {
      const { verb, path, headers, body } = write;
      const current = body
        .replaceAll(recording.uid, metadata.uid)
        .replace(/(?<=resourceVersion"(?::|,"value":)")\d+/, resourceVersion);
      const client = this.rig.account.client.with({
        // The answer is asked for in the same form, unless the next write needs its version.
        ...(write === recording.writes.at(-1) ? { accept: headers.accept } : METADATA_ONLY),
        "content-type": headers["content-type"],
      });
      const reply = await client.text(verb === "patch" ? "PATCH" : "PUT", path, current);
      resourceVersion = /"resourceVersion":"(\d+)"/.exec(reply)?.[1] ?? "";
    }
  }

  /** What it takes to label the whole fleet from its starting state. */
  async timeFleet(): Promise<{ ms: number; cpuMs: number }> {
    const nodes = await this.rig.populate();
    const observer = await this.rig.observe();
    const [start, cpu] = [performance.now(), this.rig.sandboxCpu()];
    await concurrently(nodes, WRITES_IN_FLIGHT, (node) => this.patch(node));
    await observer.quiet(nodes.length);
    observer.stop();
    return { ms: observer.lastChangeAt - start, cpuMs: cpu() };
  }
}
