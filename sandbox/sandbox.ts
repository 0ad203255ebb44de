import { AwsSimulator } from "./aws/simulator.ts";
import { Fleet, type Machine, type MachineSpecs } from "./fleet/fleet.ts";
import type { KubeClient } from "./kube/client.ts";
import type { ControlPlane, ControlPlaneOptions } from "./kube/control-plane.ts";
import { borrowControlPlane, returnControlPlane } from "./kube/pool.ts";
import { KubeProxy } from "./kube/proxy.ts";
import {
  serviceAccount,
  type ServiceAccount,
  type ServiceAccountOptions,
} from "./kube/service-account.ts";
import { Program, type ProgramOptions, type Result } from "./program.ts";

/** What `reset` empties, by etcd's names. Accounts, roles, admission policies and other namespaces stay. */
const DISPOSABLE = [
  "mutatingwebhookconfigurations",
  "leases/default",
  "pods/default",
  "persistentvolumeclaims/default",
  "persistentvolumes",
  "minions",
  "events/default",
];

/** A cluster, an AWS account and a fleet, with the built program wired to them. */
export class Sandbox {
  /** The administrator's client. It bypasses the proxy, so it is neither counted nor disturbed. */
  readonly kube: KubeClient;
  readonly fleet: Fleet;
  private readonly programs = new Set<Program>();
  readonly cluster: ControlPlane;
  readonly proxy: KubeProxy;
  readonly aws: AwsSimulator;
  /** What programs run as by default: the original's rights, through the proxy. */
  readonly account: ServiceAccount;

  constructor(cluster: ControlPlane, proxy: KubeProxy, aws: AwsSimulator, account: ServiceAccount) {
    this.cluster = cluster;
    this.proxy = proxy;
    this.aws = aws;
    this.account = account;
    this.kube = cluster.admin;
    this.fleet = new Fleet(this.kube, aws);
  }

  /** Another account, through the proxy. Pass its `kubeconfig` to a program. */
  serviceAccount(options?: ServiceAccountOptions): Promise<ServiceAccount> {
    return serviceAccount(this.cluster, { server: this.proxy.url, ...options });
  }

  /** Starts the program and does not wait for it. */
  spawn(args: readonly string[] = [], options: ProgramOptions = {}): Program {
    const { kubeconfig = this.account.kubeconfig, awsEndpoint = this.aws.endpoint } = options;
    const program = new Program(args, { ...options, kubeconfig, awsEndpoint });
    this.programs.add(program);
    void program.result.then(() => this.programs.delete(program));
    return program;
  }

  /** Starts the controller and waits until it has listed every node. */
  start(args?: readonly string[], options?: ProgramOptions): Promise<Program> {
    return this.spawn(args, options).ready();
  }

  /** Runs a command to its end. */
  run(args: readonly string[], options?: ProgramOptions): Promise<Result> {
    return this.spawn(args, options).result;
  }

  /** A large fleet that is there before the program starts, at a fraction of the cost of joining it. */
  async seed(count: number, spec: MachineSpecs = {}): Promise<Machine[]> {
    const machines = this.fleet.launchMany(count, spec);
    await this.cluster.storeNodes(machines.map(({ manifest }) => manifest));
    return machines;
  }

  /** Kills programs, lifts faults, empties both logs, and deletes nodes, pods and instances. */
  async reset(): Promise<void> {
    await this.killPrograms();
    this.proxy.dropConnections();
    this.proxy.heal();
    await this.cluster.startApiServer();
    await this.cluster.empty(DISPOSABLE);
    this.proxy.forgetRequests();
    this.aws.reset();
  }

  async stop(): Promise<void> {
    await this.killPrograms();
    await Promise.all([this.proxy.stop(), this.aws.stop()]);
    await returnControlPlane(this.cluster);
  }

  async killPrograms(): Promise<void> {
    await Promise.all([...this.programs].map((program) => program.stop("SIGKILL")));
  }
}

export async function startSandbox(options?: ControlPlaneOptions): Promise<Sandbox> {
  const cluster = await borrowControlPlane(options);
  const [proxy, aws] = await Promise.all([KubeProxy.start(cluster), AwsSimulator.start()]);
  return new Sandbox(cluster, proxy, aws, await serviceAccount(cluster, { server: proxy.url }));
}
