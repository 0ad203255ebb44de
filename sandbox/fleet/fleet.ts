import type { Account } from "../aws/account.ts";
import { concurrently } from "../concurrently.ts";
import { KubeError, type KubeClient } from "../kube/client.ts";
import { NODES, type Node, type NodeManifest, type Taint } from "../kube/objects.ts";
import {
  launchInstance,
  terminateInstance,
  type InstanceSpec,
  type RunningInstance,
} from "./instances.ts";
import { nodeFor, readyCondition, type NodeSpec } from "./nodes.ts";

export interface MachineSpec extends InstanceSpec, NodeSpec {
  /** Register with the kubelet's own identity, under NodeRestriction, not the administrator's. */
  asKubelet?: boolean;
}

/** One spec for all, or one for each by its index. */
export type MachineSpecs = MachineSpec | ((index: number) => MachineSpec);

/** An instance and the node that it registers. */
export interface Machine {
  /** The node's name. */
  name: string;
  instanceId: string;
  /** The simulator's own record: edits show in its next answer. */
  instance: RunningInstance;
  manifest: NodeManifest;
  spec: MachineSpec;
}

const NOT_READY: Taint = { key: "node.kubernetes.io/not-ready", effect: "NoSchedule" };

/** Plays the kubelets, and the controller manager's part in their taints. */
export class Fleet {
  private lastHeartbeat = 0;
  private readonly kube: KubeClient;
  private readonly account: Account;

  constructor(kube: KubeClient, account: Account) {
    this.kube = kube;
    this.account = account;
  }

  /** Starts an instance whose node has not registered yet. */
  launch(spec: MachineSpec = {}): Machine {
    const instance = launchInstance(this.account, spec);
    const manifest = nodeFor(instance, spec);
    return {
      name: manifest.metadata.name,
      instanceId: instance.InstanceId,
      instance,
      manifest,
      spec,
    };
  }

  launchMany(count: number, spec: MachineSpecs = {}): Machine[] {
    return Array.from({ length: count }, (_, index) =>
      this.launch(typeof spec === "function" ? spec(index) : spec),
    );
  }

  /** Registers a node and returns it as it was born. One that is Ready then loses its not-ready taint. */
  async register({
    manifest,
    spec = {},
  }: {
    manifest: NodeManifest;
    spec?: MachineSpec;
  }): Promise<Node> {
    const { name } = manifest.metadata;
    const client = spec.asKubelet ? this.kube.asKubelet(name) : this.kube;
    const born = await client.create<Node>(NODES, manifest);
    if (spec.ready !== false) await this.editTaints(born, without(NOT_READY.key));
    return born;
  }

  async join(spec?: MachineSpec): Promise<Machine> {
    const machine = this.launch(spec);
    await this.register(machine);
    return machine;
  }

  async joinMany(count: number, spec: MachineSpecs = {}): Promise<Machine[]> {
    const machines = this.launchMany(count, spec);
    await concurrently(machines, 32, (machine) => this.register(machine));
    return machines;
  }

  /** Deletes the node and terminates its instance. */
  async leave({ name, instance }: Machine): Promise<void> {
    await this.kube.delete(`${NODES}/${name}`);
    terminateInstance(this.account, instance);
  }

  /** A status update that changes nothing but the time. */
  async heartbeat(name: string): Promise<void> {
    // Times are stored in whole seconds, and a patch that changes nothing raises no event.
    this.lastHeartbeat = Math.max(Date.now(), this.lastHeartbeat) + 1000;
    const lastHeartbeatTime = new Date(this.lastHeartbeat).toISOString();
    await this.kube.patchNodeStatus(name, { conditions: [{ type: "Ready", lastHeartbeatTime }] });
  }

  /** Sets the Ready condition, as of `since`, and the taint that follows it. */
  async setReady(name: string, ready: boolean, since?: Date): Promise<void> {
    await this.kube.patchNodeStatus(name, { conditions: [readyCondition(ready, since)] });
    await (ready ? this.untaint(name, NOT_READY.key) : this.taint(name, NOT_READY));
  }

  async cordon(name: string): Promise<void> {
    await this.kube.patchNode(name, { spec: { unschedulable: true } });
  }

  async uncordon(name: string): Promise<void> {
    await this.kube.patchNode(name, { spec: { unschedulable: null } });
  }

  /** Sets labels. Null deletes one. */
  async label(name: string, labels: Record<string, string | null>): Promise<void> {
    await this.kube.patchNode(name, { metadata: { labels } });
  }

  /** Adds or replaces one taint, and disturbs no other. */
  async taint(name: string, taint: Taint): Promise<void> {
    await this.editTaints(await this.kube.node(name), (taints) => [
      ...taints.filter(({ key, effect }) => key !== taint.key || effect !== taint.effect),
      taint,
    ]);
  }

  async untaint(name: string, key: string): Promise<void> {
    await this.editTaints(await this.kube.node(name), without(key));
  }

  private async editTaints(node: Node, edit: (taints: Taint[]) => Taint[]): Promise<void> {
    const { name, resourceVersion } = node.metadata;
    const before = node.spec.taints ?? [];
    const taints = edit(before);
    if (JSON.stringify(taints) === JSON.stringify(before)) return;
    try {
      await this.kube.patchNode(name, { metadata: { resourceVersion }, spec: { taints } });
    } catch (error) {
      if (!(error instanceof KubeError && error.status === 409)) throw error;
      await this.editTaints(await this.kube.node(name), edit);
    }
  }
}

function without(key: string): (taints: Taint[]) => Taint[] {
  return (taints) => taints.filter((taint) => taint.key !== key);
}
