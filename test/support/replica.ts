/** A controller with `--metrics-address`, seen as a kubelet's probes and Prometheus see it. */
import type { Program, ProgramOptions, Sandbox } from "../../sandbox/index.ts";

export const METRIC_PREFIX = "eks_node_labeler_";

export class Replica {
  static async spawn(
    sandbox: Sandbox,
    args: readonly string[] = [],
    options?: ProgramOptions,
  ): Promise<Replica> {
    const program = sandbox.spawn([...args, "--metrics-address", "127.0.0.1:0"], options);
    const { port } = await program.waitForLog("serving metrics");
    return new Replica(program, `http://127.0.0.1:${String(port)}`);
  }

  /** Also waits until it has listed every node. */
  static async start(...given: Parameters<typeof Replica.spawn>): Promise<Replica> {
    const replica = await Replica.spawn(...given);
    await replica.program.ready();
    return replica;
  }

  readonly program: Program;
  readonly url: string;

  private constructor(program: Program, url: string) {
    this.program = program;
    this.url = url;
  }

  async status(path: string): Promise<number> {
    const response = await fetch(this.url + path);
    await response.text();
    return response.status;
  }

  async scrape(): Promise<string> {
    return (await fetch(`${this.url}/metrics`)).text();
  }

  /** Our own samples, without the prefix: `{ 'nodes{state="settled"}': 3 }`. */
  async metrics(): Promise<Record<string, number>> {
    const samples = (await this.scrape()).matchAll(
      new RegExp(`^${METRIC_PREFIX}(.*) (\\S+)$`, "gm"),
    );
    return Object.fromEntries([...samples].map(([, name, value]) => [name, Number(value)]));
  }

  logged(message: string | RegExp): Program["logs"] {
    return this.program.logs.filter(({ msg }) => msg.match(message));
  }
}

/** Options that run `script` in the program's process before it starts. */
export function preloading(script: string): Pick<ProgramOptions, "files" | "env"> {
  return { files: { "preload.cjs": script }, env: { NODE_OPTIONS: "--require ./preload.cjs" } };
}
