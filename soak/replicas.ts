/** Two replicas. The elder is never killed, only frozen, so that its memory says something. */
import type { Config, PolicyRule, Program, Sandbox } from "../sandbox/index.ts";
import { consult, newEndpoint, spawnWebhook, type Endpoint } from "../test/support/webhook.ts";
import type { Oracle } from "./oracle.ts";

/** Says which replica's webhook a node meets, as a Service would. Any other value: neither. */
export const DOOR_LABEL = "other.example.com/door";

export class Replicas {
  elder!: Program;
  junior!: Program;
  private kubeconfig = "";
  private formerHolds = 0;
  private juniorEndpoint!: Endpoint;
  private readonly dismissed = new WeakSet<Program>();
  private readonly sandbox: Sandbox;
  private readonly oracle: Oracle;
  /** The last config that was good. */
  private config: Config;

  constructor(sandbox: Sandbox, oracle: Oracle, config: Config) {
    this.sandbox = sandbox;
    this.oracle = oracle;
    this.config = config;
  }

  async start(): Promise<void> {
    ({ kubeconfig: this.kubeconfig } = await this.sandbox.serviceAccount({
      rules: await this.leastRights(),
    }));
    this.juniorEndpoint = await this.openDoor("junior");
    this.junior = await this.spawn(this.juniorEndpoint).ready();
    await this.junior.waitForLog("became the leader");
    this.elder = await this.spawn(await this.openDoor("elder")).ready();
  }

  get elderLeads(): boolean {
    const latest = this.elder.logs.findLast(({ msg }) => msg.endsWith(" the leader"));
    return latest?.msg === "became the leader";
  }

  /** How many holds the replicas have reported. */
  get holds(): number {
    return this.formerHolds + holdsOf(this.elder) + holdsOf(this.junior);
  }

  async replaceJunior(signal: NodeJS.Signals): Promise<void> {
    this.dismissed.add(this.junior);
    await this.junior.stop(signal);
    this.formerHolds += holdsOf(this.junior);
    this.junior = this.spawn(this.juniorEndpoint);
  }

  reload(config: Config): void {
    this.config = config;
    this.mendConfig();
  }

  mendConfig(): void {
    this.writeConfig(this.config);
  }

  breakConfig(text: string): void {
    // A replica that starts on a broken config is right to exit.
    if (this.junior.logs.length > 0) this.writeConfig(text);
    else this.elder.writeConfig(text);
  }

  async stop(): Promise<void> {
    for (const program of [this.elder, this.junior]) if (program) this.dismissed.add(program);
    await this.sandbox.killPrograms();
  }

  private writeConfig(config: Config): void {
    for (const program of [this.elder, this.junior])
      if (program.running) program.writeConfig(config);
  }

  private spawn(endpoint: Endpoint): Program {
    const { config, kubeconfig } = this;
    const program = spawnWebhook(this.sandbox, endpoint, ["--leader-elect"], {
      config,
      kubeconfig,
    });
    void program.result.then(({ code, signal, stderr }) => {
      if (!this.dismissed.has(program))
        this.oracle.violate(
          "survival",
          `a replica exited with ${code ?? signal}: ${stderr.slice(-1000)}`,
        );
    });
    return program;
  }

  private async openDoor(door: string): Promise<Endpoint> {
    const endpoint = await newEndpoint();
    const condition = `object.metadata.labels["${DOOR_LABEL}"] == "${door}"`;
    await consult(this.sandbox, endpoint, { condition });
    return endpoint;
  }

  private async leastRights(): Promise<PolicyRule[]> {
    const args = ["permissions", "rbac", "--leader-elect", "-o", "json"];
    const { code, stdout, stderr } = await this.sandbox.run(args, { config: this.config });
    if (code !== 0) throw new Error(stderr);
    const { items } = JSON.parse(stdout) as { items: { rules?: PolicyRule[] }[] };
    return items.flatMap(({ rules = [] }) => rules);
  }
}

function holdsOf({ logs }: Program): number {
  return logs.filter(({ msg }) => msg === "holding a change").length;
}
