/** What goes wrong. Each fault ends by itself, through the agenda. */
import { setTimeout as sleep } from "node:timers/promises";
import type { AwsFault, Injection, KubeFault, Sandbox } from "../sandbox/index.ts";
import { ALLOW, refusal, tightenPriority, type SiteWebhook } from "../sandbox/kube/push-back.ts";
import type { Agenda } from "./agenda.ts";
import type { Dice } from "./dice.ts";
import type { History } from "./history.ts";
import { configOf, MISTAKES, ZONES, type Settings } from "./model.ts";
import type { Replicas } from "./replicas.ts";
import type { World } from "./world.ts";

/** Longer than the Lease lasts. */
const FREEZE_SECONDS = 18;

const BROKEN_CONFIGS = [
  "labels: [",
  "labels: [{ name: a, expr: '1 +' }]",
  "from_tags: { lists: true }\nlables: []",
];

export interface Stage {
  sandbox: Sandbox;
  world: World;
  replicas: Replicas;
  history: History;
  agenda: Agenda;
  siteWebhook: SiteWebhook;
}

export function faultsOn(stage: Stage, dice: Dice): Record<string, () => unknown> {
  const { sandbox, world, replicas, history, agenda, siteWebhook } = stage;
  const { aws, proxy, cluster } = sandbox;
  const briefly = (injection: Injection): void =>
    agenda.after(dice.between(3, 8), () => injection.lift());
  const inAws = (fault: AwsFault): void => briefly(aws.inject(fault));
  const inKube = (fault: KubeFault): void => briefly(proxy.inject(fault));
  const anyRead = (): string =>
    dice.pick([
      "DescribeInstances",
      "DescribeSpotInstanceRequests",
      "DescribeAutoScalingGroups",
      "DescribeVolumes",
    ]);
  let releases = 0;

  let isPriorityTight = false;

  function edit(changes: Partial<Settings>): void {
    world.change(changes);
    replicas.reload(configOf(world.settings));
  }

  function makeMistake(): void {
    edit({ mistake: dice.pick(MISTAKES) });
    agenda.after(dice.between(8, 14), () => edit({ mistake: undefined }));
  }

  function refuseSlowly(): void {
    const [code, delayMs] = [dice.pick([403, 409, 422]), dice.between(0, 5_000)];
    siteWebhook.decide = () => sleep(delayMs, refusal(code, "refused by the site"));
    agenda.after(dice.between(5, 12), () => (siteWebhook.decide = () => ALLOW));
  }

  async function tighten(): Promise<void> {
    if (isPriorityTight) return;
    const priority = await tightenPriority(sandbox.kube);
    isPriorityTight = true;
    agenda.after(dice.between(10, 25), async () => {
      await priority.lift();
      isPriorityTight = false;
    });
  }

  async function unseatLeader(signal: NodeJS.Signals): Promise<void> {
    if (!replicas.elderLeads) return replicas.replaceJunior(signal);
    replicas.elder.signal("SIGSTOP");
    agenda.after(FREEZE_SECONDS, () => replicas.elder.signal("SIGCONT"));
  }

  return {
    "API server restarts": async () => {
      history.pause();
      await cluster.restartApiServer();
      await history.follow();
    },
    "watches expire": () => proxy.expireWatches(),
    "watches go silent": () => proxy.silenceWatches(),
    "patches lose their reply": () => inKube({ kind: "drop-reply", match: { verb: "patch" } }),
    "API server sheds load": () => inKube({ kind: "status", status: 429, retryAfterSeconds: 1 }),
    "EC2 throttles": () => inAws({ kind: "throttle" }),
    "EC2 hangs": () => inAws({ kind: "hang" }),
    "EC2 answers partially": () => inAws({ kind: "partial" }),
    "one AWS action fails": () =>
      inAws({ kind: dice.pick(["error", "partial"] as const), action: anyRead() }),
    "one zone fails": () => inAws({ kind: "zone", zone: dice.pick(ZONES) }),
    "a webhook refuses writes": refuseSlowly,
    "the priority level is tight": tighten,
    "a kubelet turns hostile": () => world.turnKubeletHostile(),
    "config is reloaded": () =>
      edit({ release: `r${++releases}`, hasExtras: !world.settings.hasExtras }),
    "config has a mistake": makeMistake,
    "config is broken": () => {
      replicas.breakConfig(dice.pick(BROKEN_CONFIGS));
      agenda.after(dice.between(3, 8), () => replicas.mendConfig());
    },
    "leader is killed or frozen": () => unseatLeader("SIGKILL"),
    "leader is stopped or frozen": () => unseatLeader("SIGTERM"),
  };
}
