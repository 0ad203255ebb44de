import { availableParallelism, cpus } from "node:os";
import { Command, InvalidArgumentError } from "commander";
import { columns } from "../sandbox/columns.ts";
import { report, type Figure } from "./figures.ts";
import { Rig, type Workload } from "./rig.ts";
import { joinWhileBusy, tagEdit } from "./workloads/busy.ts";
import { commands, offline } from "./workloads/commands.ts";
import { fleetCommands, planPods } from "./workloads/fleet-commands.ts";
import { joinBurst, joinOne } from "./workloads/join.ts";
import { lint } from "./workloads/lint.ts";
import { hints, pinPerZone } from "./workloads/pins.ts";
import { inventedRegions, slowFailures, tightPriority } from "./workloads/push-back.ts";
import { ruleTests } from "./workloads/rule-tests.ts";
import { handover, pin, settled } from "./workloads/running.ts";
import { scale, scale20000 } from "./workloads/scale.ts";
import { sources } from "./workloads/sources.ts";
import { everyFeature, memory, rules, sharedTag, start1000, start5000 } from "./workloads/start.ts";
import { webhookFlood } from "./workloads/webhook-flood.ts";
import { webhook } from "./workloads/webhook.ts";

const HEADLINE: Record<string, Workload> = {
  "start-1000": start1000,
  "start-5000": start5000,
  "join-burst": joinBurst,
  "join-one": joinOne,
};

const WORKLOADS: Record<string, Workload> = {
  ...HEADLINE,
  memory,
  rules,
  offline,
  commands,
  pin,
  "shared-tag": sharedTag,
  webhook,
  handover,
  "every-feature": everyFeature,
  "join-while-busy": joinWhileBusy,
  "tag-edit": tagEdit,
  "slow-failures": slowFailures,
  "tight-priority": tightPriority,
  "invented-regions": inventedRegions,
  "rule-tests": ruleTests,
  sources,
  "pin-per-zone": pinPerZone,
  hints,
  lint,
  "fleet-commands": fleetCommands,
  "plan-pods": planPods,
  "webhook-flood": webhookFlood,
  settled,
  scale,
  "scale-20000": scale20000,
};

function count(text: string): number {
  if (!/^[1-9]\d*$/.test(text)) throw new InvalidArgumentError("Expected a whole number above 0.");
  return Number(text);
}

const catalogue = Object.entries(WORKLOADS).map(([name, { nodes, about }]) => [
  name,
  `${nodes}`,
  about,
]);

const cli: Command = new Command("npm run bench --")
  .argument("[workloads...]", `names from the list below, or "all"`, Object.keys(HEADLINE))
  .option("--nodes <count>", "use this many nodes, for which no target is stated", count)
  .option("--repeat <count>", "measure this often, and report medians", count, 1)
  .option(
    "--labeler <command>",
    "time another labeler, which must honour CONFIG_FILE, KUBECONFIG and AWS_ENDPOINT_URL",
  )
  .option("--resync <seconds>", "the resync interval of settled, and so its length", count, 300)
  .addHelpText("after", `\nWorkloads:\n${columns([["NAME", "NODES", "MEASURES"], ...catalogue])}`)
  .parse();

const options = cli.opts<{ nodes?: number; repeat: number; labeler?: string; resync: number }>();
const names: string[] = cli.processedArgs[0];
const chosen = (names.includes("all") ? Object.keys(WORKLOADS) : names).map((name) => {
  const workload = Object.hasOwn(WORKLOADS, name) ? WORKLOADS[name] : undefined;
  if (!workload) cli.error(`No workload is named ${name}. See --help.`);
  if (options.labeler && !workload.anyLabeler) cli.error(`${name} cannot time another labeler.`);
  return { name, workload };
});

const subject = options.labeler ?? `Node.js ${process.version}`;
console.log(`${subject} on ${availableParallelism()} cores of ${cpus()[0]?.model}`);

const rig = await Rig.start({ labeler: options.labeler, resyncSeconds: options.resync });
for (const { name, workload } of chosen) {
  const nodes = workload.nodes && (options.nodes ?? workload.nodes);
  console.log(`\n${name}: ${workload.about}${nodes ? ` (${nodes} nodes)` : ""}`);
  try {
    const measure = await workload.prepare(rig, nodes);
    const runs: Figure[][] = [];
    while (runs.length < options.repeat) runs.push(await measure());
    console.log(report(runs, nodes === workload.nodes));
  } catch (error) {
    console.error(`  failed: ${String(error)}`);
    process.exitCode = 1;
  }
}
await rig.sandbox.stop();
