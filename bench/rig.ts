import { setTimeout as sleep } from "node:timers/promises";
import {
  concurrently,
  METADATA_ONLY,
  NODES,
  startSandbox,
  type KubeObject,
  type Machine,
  type Program,
  type ProgramOptions,
  type Sandbox,
  type ServiceAccount,
} from "../sandbox/index.ts";
import type { Figure } from "./figures.ts";
import { Observer } from "./observer.ts";
import type { Scenario } from "./scenarios.ts";
import { cpuMs, peakRssMiB } from "./usage.ts";

export const EC2_LATENCY_MS = 100;
export const WRITES_IN_FLIGHT = 32;

export interface Workload {
  about: string;
  /** The fleet size that its targets are for. */
  nodes: number;
  /** It needs nothing but the original's config and no arguments, so it can time any labeler. */
  anyLabeler?: boolean;
  /** Sets up once, and returns what to repeat. */
  prepare(rig: Rig, nodes: number): Promise<() => Promise<Figure[]>>;
}

export interface RigOptions {
  /** A shell command to time instead of the built program. */
  labeler?: string;
  resyncSeconds: number;
}

export interface Timing {
  ms: number;
  /** Sampled, so it may miss the last few milliseconds. */
  peakMiB: number;
}

/** The sandbox as the benchmark uses it: no proxy in the path, and one scenario at a time. */
export class Rig {
  machines: Machine[] = [];
  account: ServiceAccount;
  private config: object = {};
  private readonly registered = new Set<string>();
  private readonly observers: Observer[] = [];
  private restoreTags = (): void => {};
  readonly sandbox: Sandbox;
  readonly options: RigOptions;

  private constructor(sandbox: Sandbox, options: RigOptions) {
    this.sandbox = sandbox;
    this.options = options;
    this.account = sandbox.account;
  }

  static async start(options: RigOptions): Promise<Rig> {
    return new Rig(await startSandbox({ durable: true, notReadyTaint: false }), options);
  }

  /** Starts over with `count` instances, none of them registered yet. */
  async load(scenario: Scenario, count: number): Promise<void> {
    const { sandbox } = this;
    const { aws } = sandbox;
    await this.rewind();
    await sandbox.reset();
    aws.latencyMs = EC2_LATENCY_MS;
    this.config = scenario.config;
    const { server } = sandbox.cluster;
    this.account = await sandbox.serviceAccount({ rules: scenario.rights, server });
    this.machines = Array.from({ length: count }, (_, n) =>
      sandbox.fleet.launch(scenario.machine(n)),
    );
    // Tag writes replace a resource's list, so a shallow copy keeps the old one.
    const resources = [aws.instances, aws.volumes, aws.networkInterfaces].flatMap((map) => [
      ...map.values(),
    ]);
    const copies = resources.map((resource) => ({ ...resource }));
    this.restoreTags = () => resources.forEach((resource, n) => Object.assign(resource, copies[n]));
  }

  /** Back to the state just after `load`. */
  async rewind(): Promise<void> {
    await this.sandbox.killPrograms();
    for (const observer of this.observers.splice(0)) observer.stop();
    const kube = this.sandbox.kube.with(METADATA_ONLY);
    // One call for the whole collection would time out on a large fleet.
    await concurrently([...this.registered], WRITES_IN_FLIGHT, (name) =>
      kube.delete(`${NODES}/${name}`),
    );
    this.registered.clear();
    this.restoreTags();
    this.sandbox.aws.forgetCalls();
  }

  /** Registers a node and returns its metadata as it was born. */
  async register({ name, manifest, spec }: Machine): Promise<KubeObject> {
    const { kube } = this.sandbox;
    const client = spec.asKubelet ? kube.asKubelet(name) : kube;
    const node = await client.with(METADATA_ONLY).create(NODES, manifest);
    this.registered.add(name);
    return node;
  }

  /** Rewinds, then registers `machines` and lets the API server come to rest. */
  async populate(machines = this.machines): Promise<KubeObject[]> {
    await this.rewind();
    const nodes = await concurrently(machines, WRITES_IN_FLIGHT, (machine) =>
      this.register(machine),
    );
    await sleep(500);
    return nodes;
  }

  /** An observer that lasts until it is stopped or the rig is rewound. */
  async observe(label?: string): Promise<Observer> {
    const observer = await Observer.start(this.sandbox.kube, label);
    this.observers.push(observer);
    return observer;
  }

  spawn(args: string[] = [], options: ProgramOptions = {}): Program {
    const { labeler } = this.options;
    const other: ProgramOptions = {
      command: ["/bin/sh", "-c", `cd "$BENCH_DIRECTORY" && exec ${labeler}`],
      // A labeler that ignores AWS_ENDPOINT_URL then fails on loopback, and does not reach AWS.
      env: {
        BENCH_DIRECTORY: process.cwd(),
        HTTPS_PROXY: this.sandbox.aws.endpoint,
        NO_PROXY: "127.0.0.1",
      },
    };
    const { config, account } = this;
    return this.sandbox.spawn(args, {
      config,
      kubeconfig: account.kubeconfig,
      ...(labeler && other),
      ...options,
    });
  }

  /** Waits for `condition`, and fails if the labeler exits or stalls. */
  async until(
    labeler: Program,
    goal: string,
    condition: () => boolean | Promise<boolean>,
  ): Promise<void> {
    // The original labels five nodes a second.
    const msPerNode = this.options.labeler ? 500 : 50;
    try {
      await labeler.until(goal, condition, 60_000 + this.machines.length * msPerNode);
    } catch (error) {
      // This throws if the API server closed an observer's watch, which is no fault of the labeler.
      for (const observer of this.observers) observer.stop();
      throw error;
    }
  }

  /** Starts the labeler on the registered nodes, and times it to its last change to any of them. */
  async settle(
    args?: string[],
    options?: ProgramOptions,
  ): Promise<{ labeler: Program; ms: number }> {
    const observer = await this.observe();
    const labeler = this.spawn(args, options);
    await this.until(labeler, "every node was labelled", () =>
      observer.settled(this.registered.size),
    );
    observer.stop();
    return { labeler, ms: observer.lastChangeAt - labeler.startedAt };
  }

  /** Times a command that must end with one of `codes`. */
  async time(args: string[], codes: number[], options?: ProgramOptions): Promise<Timing> {
    const program = this.spawn(args, options);
    let peakMiB = NaN;
    const sampler = setInterval(() => (peakMiB = peakRssMiB(program.pid) || peakMiB), 20);
    const { code, stderr } = await program.exited;
    const ms = performance.now() - program.startedAt;
    clearInterval(sampler);
    if (code === null || !codes.includes(code)) {
      throw new Error(`"${args.join(" ")}" exited with ${code}:\n${stderr.slice(-2000)}`);
    }
    return { ms, peakMiB };
  }

  /** Starts counting the CPU time of all but the labeler: the API server, etcd and this process. */
  sandboxCpu(): () => number {
    const total = (): number =>
      [...this.sandbox.cluster.pids, process.pid].reduce((sum, pid) => sum + cpuMs(pid), 0);
    const before = total();
    return () => total() - before;
  }

  /** How many updates of nodes, failed ones too, the API server has answered. Status is left out. */
  async nodeWrites(): Promise<number> {
    const metrics = await this.sandbox.kube.text("GET", "/metrics");
    const counter =
      /^apiserver_request_total\{.*resource="nodes".*subresource="",verb="(?:PATCH|PUT|APPLY)".*\} (\S+)$/gm;
    return [...metrics.matchAll(counter)].reduce((sum, [, count]) => sum + Number(count), 0);
  }
}
