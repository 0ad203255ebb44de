/** One run: churn under faults, then calm until the fleet converges, then a spell of silence. */
import { setTimeout as sleep } from "node:timers/promises";
import { anonymousMiB } from "../bench/usage.ts";
import type { Sandbox } from "../sandbox/index.ts";
import { startSiteWebhook, type SiteWebhook } from "../sandbox/kube/push-back.ts";
import { Agenda } from "./agenda.ts";
import { Dice } from "./dice.ts";
import { MAX_GROWTH_MIB, MEMORY_SECONDS, memoryTrend } from "./ending.ts";
import { faultsOn, type Stage } from "./faults.ts";
import { History } from "./history.ts";
import { configOf, RESYNC_SECONDS } from "./model.ts";
import { Oracle } from "./oracle.ts";
import { Replicas } from "./replicas.ts";
import { World } from "./world.ts";

const STEP_MS = 200;
const MAX_FAULT_INTERVAL_MS = 8_000;
/** Room for a silent watch to time out and then for a Lease to expire. */
const CONVERGENCE_MS = 150_000;

export class Soak implements Stage {
  readonly oracle = new Oracle();
  readonly agenda = new Agenda();
  readonly world: World;
  readonly replicas: Replicas;
  readonly history: History;
  readonly faultCounts = new Map<string, number>();
  siteWebhook!: SiteWebhook;
  /** Absent where the run was too short to judge. */
  memory: ReturnType<typeof memoryTrend> | undefined;
  convergedAfterMs: number | undefined;
  /** Attempts to patch a node or to change a tag. */
  private writes = 0;
  private readonly memoryMiB: number[] = [];
  readonly sandbox: Sandbox;
  private readonly seed: number;
  private readonly narrate: (event: string) => void;

  constructor(sandbox: Sandbox, seed: number, narrate: (event: string) => void) {
    this.sandbox = sandbox;
    this.seed = seed;
    this.narrate = narrate;
    this.world = new World(sandbox, this.oracle, this.agenda, new Dice(seed, "world"));
    this.replicas = new Replicas(sandbox, this.oracle, configOf(this.world.settings));
    this.history = new History(sandbox.kube, this.oracle);
  }

  async run(seconds: number): Promise<void> {
    this.sandbox.aws.latencyMs = 30;
    await this.history.follow();
    await this.world.populate();
    // The first nodes are in service as soon as their gates open.
    await this.sandbox.cluster.backdateNodes();
    this.siteWebhook = await startSiteWebhook(this.sandbox.kube);
    await this.replicas.start();
    await this.churn(seconds * 1000);
    if (this.oracle.violations.length > 0) return;
    if (seconds >= MEMORY_SECONDS) this.judgeMemory();
    await this.converge();
    if (this.convergedAfterMs !== undefined) await this.expectSilence();
    this.history.pause();
  }

  /** Faults are dealt from a shuffled deck, and even the shortest run goes through it once. */
  private async churn(durationMs: number): Promise<void> {
    const dice = new Dice(this.seed, "faults");
    const faults = Object.entries(faultsOn(this, dice));
    const intervalMs = Math.min(MAX_FAULT_INTERVAL_MS, durationMs / (faults.length + 1));
    const start = Date.now();
    const isOver = (): boolean =>
      Date.now() - start >= durationMs && this.faultCounts.size === faults.length;
    let deck: typeof faults = [];
    let nextFault = start + intervalMs;
    while (this.oracle.violations.length === 0) {
      await Promise.all([this.world.step(), sleep(STEP_MS)]);
      await this.agenda.runDue();
      this.readCalls();
      this.memoryMiB.push(anonymousMiB(this.replicas.elder.pid));
      if (Date.now() < nextFault) continue;
      if (isOver()) return;
      if (deck.length === 0) deck = dice.shuffle(faults);
      for (const [name, begin] of deck.splice(0, 1)) {
        this.narrate(name);
        this.faultCounts.set(name, (this.faultCounts.get(name) ?? 0) + 1);
        await begin();
      }
      nextFault = Date.now() + intervalMs;
    }
  }

  private judgeMemory(): void {
    this.memory = memoryTrend(this.memoryMiB);
    const { early, late, isFlat } = this.memory;
    if (!isFlat && process.platform === "linux") {
      const growth = (late - early).toFixed(1);
      this.oracle.violate("memory", `it grew by ${growth} MiB; ${MAX_GROWTH_MIB} are allowed`);
    }
  }

  private async converge(): Promise<void> {
    this.narrate("faults end");
    await this.agenda.runDue(Infinity);
    // Nodes that joined under a mistake have its keys, and putting those right can need an approval.
    this.world.change({ approvesAll: true });
    this.replicas.reload(configOf(this.world.settings));
    // Only a leader whose watch works can settle this node.
    await this.world.join({ isPlain: true });
    const start = Date.now();
    let left: string[] = [];
    while (Date.now() - start < CONVERGENCE_MS) {
      const nodes = await this.sandbox.kube.nodes();
      left = this.world.unsettled(nodes);
      this.readCalls();
      if (left.length === 0 && this.history.hasSeen(nodes))
        return void (this.convergedAfterMs = Date.now() - start);
      await sleep(500);
    }
    for (const message of left.length > 0 ? left : ["the soak's own watch fell behind"])
      this.oracle.violate("convergence", message);
  }

  async expectSilence(): Promise<void> {
    // The ownership tag is rewritten after the last deletion.
    await sleep(RESYNC_SECONDS * 1000);
    this.readCalls();
    const before = this.writes;
    await Promise.all([this.world.heartbeats(), sleep(3 * RESYNC_SECONDS * 1000)]);
    this.readCalls();
    if (this.writes > before)
      this.oracle.violate("quiet", `${this.writes - before} writes in three resyncs`);
  }

  /** Empties both logs, which would otherwise grow with the run. */
  private readCalls(): void {
    const { aws, proxy } = this.sandbox;
    this.writes += proxy.writes("nodes").length;
    proxy.forgetRequests();
    for (const { action, params } of aws.calls.splice(0)) {
      if (action !== "CreateTags" && action !== "DeleteTags") continue;
      this.writes++;
      const tags = (params.Tags ?? []).map(({ Key, Value = "" }) =>
        action === "CreateTags" ? { Key, Value } : { Key },
      );
      for (const id of params.Resources ?? []) this.oracle.tagsWritten(id, tags);
    }
  }
}
