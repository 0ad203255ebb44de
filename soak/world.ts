/** Everybody but the product: kubelets, the cloud controller, people and another controller. */
import { readyCondition } from "../sandbox/fleet/nodes.ts";
import {
  addGroup,
  attachVolume,
  KubeError,
  NODES,
  type Node,
  type Sandbox,
} from "../sandbox/index.ts";
import { POLICED_LABEL } from "../sandbox/kube/push-back.ts";
import { GATE, UNINITIALIZED } from "../test/support/webhook.ts";
import type { Agenda } from "./agenda.ts";
import type { Dice } from "./dice.ts";
import { differences, unsettledNodes } from "./ending.ts";
import * as model from "./model.ts";
import type { Member, Settings } from "./model.ts";
import type { Oracle } from "./oracle.ts";
import { DOOR_LABEL } from "./replicas.ts";

const FLEET_SIZE = 60;
const GROUPS = ["blue", "green"];
const WORDS = ["red", "amber", "teal"];

export class World {
  settings: Settings = { release: "r0", hasExtras: true, tiers: { blue: "red", green: "teal" } };
  joined = 0;
  private readonly members = new Map<string, Member>();
  private readonly formerSettings: { settings: Settings; until: number }[] = [];
  private readonly sandbox: Sandbox;
  private readonly oracle: Oracle;
  private readonly agenda: Agenda;
  private readonly dice: Dice;

  constructor(sandbox: Sandbox, oracle: Oracle, agenda: Agenda, dice: Dice) {
    this.sandbox = sandbox;
    this.oracle = oracle;
    this.agenda = agenda;
    this.dice = dice;
  }

  async populate(): Promise<void> {
    const { aws, kube } = this.sandbox;
    for (const group of GROUPS) {
      addGroup(aws, group);
      aws.setTags(group, { [model.TIER_TAG]: this.settings.tiers[group] ?? null });
    }
    const storage = { storage: "1Gi" };
    const accessModes = ["ReadWriteOnce"];
    await kube.create("/api/v1/persistentvolumes", {
      metadata: { name: "volume", labels: { [model.ZONE_LABEL]: model.CLAIM.zone } },
      spec: { accessModes, capacity: storage, csi: { driver: "ebs", volumeHandle: "vol-1" } },
    });
    await kube.create("/api/v1/namespaces/default/persistentvolumeclaims", {
      metadata: { name: model.CLAIM.name },
      spec: { accessModes, resources: { requests: storage }, volumeName: "volume" },
    });
    while (this.members.size < FLEET_SIZE) await this.join();
  }

  /** One random change. */
  async step(): Promise<void> {
    const member = this.dice.pick([...this.members.values()]);
    const resize = () => (this.members.size > FLEET_SIZE ? this.leave(member) : this.join());
    await this.dice.pick<() => unknown>([
      resize,
      resize,
      () => this.editInstanceTags(member),
      () => this.editInstanceTags(member),
      () => this.editForeignKeys(member),
      () => this.contendOverTaints(member),
      () => this.upsetPinHolder(),
      () => this.deleteProductLabel(member),
      () => this.dice.chance(0.2) && this.editGroupTag(),
      () => this.sandbox.fleet.heartbeat(member.name),
    ])();
  }

  async heartbeats(): Promise<void> {
    for (const name of this.members.keys()) await this.sandbox.fleet.heartbeat(name);
  }

  change(changes: Partial<Settings>): void {
    this.formerSettings.push({ settings: this.settings, until: Date.now() });
    this.settings = { ...this.settings, ...changes };
    for (const member of this.members.values()) this.announce(member);
  }

  /** By default, a node may be unmanaged, may meet a webhook, and may lag in EC2 or in the cloud. */
  async join({ isPlain = false } = {}): Promise<void> {
    const { dice, oracle, agenda } = this;
    const { fleet, aws } = this.sandbox;
    const sometimes = (probability: number): boolean => dice.chance(probability) && !isPlain;
    const [isUnmanaged, isUninitialized] = [sometimes(0.05), sometimes(0.4)];
    const zone = dice.pick(model.ZONES);
    const member: Member = fleet.launch({
      asKubelet: true,
      bytes: 2000,
      zone,
      spot: dice.chance(0.4),
      group: dice.pick(GROUPS),
      tags: { Name: sometimes(0.2) ? "named-by-a-person" : null },
      cloudLabels: !isUninitialized,
      labels: {
        [DOOR_LABEL]: isPlain ? "none" : dice.pick(["elder", "junior", "none"]),
        [model.SUFFIX_LABEL]: "pods",
        [POLICED_LABEL]: sometimes(0.4) ? "" : null,
        [model.UNMANAGED_LABEL]: isUnmanaged ? "true" : null,
        [model.EXTRA_LABEL]: sometimes(0.2) ? "present" : null,
      },
      taints: [...(isUnmanaged ? [] : [GATE]), ...(isUninitialized ? [UNINITIALIZED] : [])],
    });
    const { name, instance, instanceId, manifest } = member;
    if (sometimes(0.2)) attachVolume(aws, instance, { tags: { Owner: "a-claim" } });
    for (const id of model.wantedTags(member, this.settings).keys())
      oracle.protectTags(id, Object.keys(aws.tags(id)));
    this.retag(member);
    // A replica may meet the node before it has heard of the latest reload or group tag.
    for (const { settings, until } of this.formerSettings) this.announce(member, settings, until);
    this.announce(member);

    if (sometimes(0.15)) {
      const lag = aws.inject({ kind: "invisible", ids: [instanceId] });
      agenda.after(dice.between(1, 5), () => lag.lift());
    }
    oracle.willRegister(model.signLedger(manifest));
    await fleet.register(member);
    this.members.set(name, member);
    this.joined++;
    if (!isUninitialized) return;
    agenda.after(dice.between(0, 3), () =>
      this.edit(name, ({ metadata, spec }) => {
        metadata.labels[model.ZONE_LABEL] = zone;
        spec.taints = spec.taints?.filter(({ key }) => key !== UNINITIALIZED.key);
      }),
    );
  }

  /** One kubelet disowns EC2, forges a history, and fights over a label faster than it is repaired. */
  turnKubeletHostile(): void {
    const { name } = this.dice.pick([...this.members.values()].filter(model.isManaged));
    const forged = {
      target: "label",
      key: model.IMAGE_LABEL,
      before: "forged",
      at: "2099-01-01T00:00:00Z",
    };
    const attack = ({ metadata }: Node, round: number): void => {
      metadata.labels["eks.amazonaws.com/compute-type"] = this.dice.pick(["hybrid", "fargate"]);
      metadata.labels["topology.kubernetes.io/region"] = `xx-invented-${round}`;
      metadata.labels[model.IMAGE_LABEL] = `forged-${round}`;
      metadata.annotations = {
        ...metadata.annotations,
        [model.HISTORY]: JSON.stringify({ v: 1, changes: [forged] }),
      };
    };
    for (let round = 0; round < 80; round++)
      this.agenda.after(round / 10, () =>
        this.edit(name, (node) => attack(node, round), this.sandbox.kube.asKubelet(name)),
      );
  }

  /** All that differs from what the config asks for. */
  unsettled(nodes: readonly Node[]): string[] {
    const wanted = new Map(
      [...this.members].map(([name, each]) => [name, model.wantedOnNode(each, this.settings)]),
    );
    const tags = [...this.members.values()]
      .flatMap((member) => [...model.wantedTags(member, this.settings)])
      .flatMap(([id, state]) => {
        const isCreated = (key: string): boolean =>
          key !== model.RECORD_TAG && !this.oracle.isProtected(id, key);
        return differences(id, state, model.only(this.sandbox.aws.tags(id), isCreated));
      });
    return [...unsettledNodes(nodes, (name) => wanted.get(name) ?? {}), ...tags];
  }

  private async leave(member: Member): Promise<void> {
    this.members.delete(member.name);
    await this.sandbox.fleet.leave(member);
  }

  private editInstanceTags(member: Member): void {
    this.retag(member);
    this.announce(member);
  }

  private retag(member: Member): void {
    const word = (): string | undefined =>
      this.dice.chance(0.6) ? this.dice.pick(WORDS) : undefined;
    [member.team, member.reservedFor] = [word(), word()];
    const tags = model.tagsReadByRules(member);
    this.oracle.protectTags(member.instanceId, Object.keys(tags));
    this.sandbox.aws.setTags(member.instanceId, tags);
  }

  private editGroupTag(): void {
    const [group, tier] = [this.dice.pick(GROUPS), this.dice.pick(WORDS)];
    this.sandbox.aws.setTags(group, { [model.TIER_TAG]: tier });
    this.change({ tiers: { ...this.settings.tiers, [group]: tier } });
  }

  private editForeignKeys({ name }: Member): Promise<void> {
    const [key, value] = [`other.example.com/${this.dice.pick(WORDS)}`, this.dice.pick(WORDS)];
    return this.edit(name, ({ metadata: { labels }, spec }) => {
      const others = (spec.taints ?? []).filter((taint) => taint.key !== key);
      spec.taints = key in labels ? others : [...others, { key, value, effect: "NoSchedule" }];
      if (key in labels) delete labels[key];
      else labels[key] = value;
    });
  }

  /** Holds the product's next patch of this node, so that it is sent on a list of taints gone stale. */
  private contendOverTaints(member: Member): void {
    const hold = this.sandbox.proxy.hold({ verb: "patch", name: member.name });
    this.editInstanceTags(member);
    this.agenda.after(model.RESYNC_SECONDS + 1, async () => {
      await this.editForeignKeys(member);
      hold.lift();
    });
  }

  private deleteProductLabel({ name }: Member): Promise<void> {
    return this.edit(name, ({ metadata }) => delete metadata.labels[model.IMAGE_LABEL]);
  }

  private async upsetPinHolder(): Promise<void> {
    const { kube, fleet } = this.sandbox;
    const holders = await kube.nodes(this.dice.pick(Object.keys(model.PIN_COUNTS)));
    const [isCordon, seconds] = [this.dice.chance(0.5), this.dice.between(1, 6)];
    const name = holders[0]?.metadata.name;
    if (name === undefined) return;
    const upset = async (isUpset: boolean): Promise<void> => {
      if (!this.members.has(name)) return;
      if (isCordon) return isUpset ? fleet.cordon(name) : fleet.uncordon(name);
      await kube.patchNodeStatus(name, { conditions: [readyCondition(!isUpset)] });
    };
    await upset(true);
    this.agenda.after(seconds, () => upset(false));
  }

  private async edit(
    name: string,
    change: (node: Node) => void,
    kube = this.sandbox.kube,
  ): Promise<void> {
    while (this.members.has(name)) {
      const node = await kube.node(name);
      change(node);
      try {
        await kube.replace(`${NODES}/${name}`, model.signLedger(node));
        return;
      } catch (error) {
        if (!(error instanceof KubeError && error.status === 409)) throw error;
      }
    }
  }

  private announce(member: Member, settings = this.settings, until?: number): void {
    this.oracle.want(member.name, model.wantedOnNode(member, settings), until);
    for (const [id, tags] of model.wantedTags(member, settings)) this.oracle.want(id, tags, until);
  }
}
