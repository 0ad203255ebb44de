import { mkdtempSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Command, InvalidArgumentError } from "commander";
import { columns } from "../sandbox/columns.ts";
import { startSandbox } from "../sandbox/index.ts";
import { CHECKS } from "./oracle.ts";
import { Soak } from "./soak.ts";

const MAX_SHOWN = 10;

function wholeNumber(text: string): number {
  if (!/^\d{1,9}$/.test(text)) throw new InvalidArgumentError("It must be a whole number.");
  return Number(text);
}

function report({ oracle, world, faultCounts, replicas, memory, convergedAfterMs }: Soak): string {
  const { seen, violations } = oracle;
  const { early, late } = memory ?? { early: NaN, late: NaN };
  const hasConverged = convergedAfterMs !== undefined;
  const evidence: Record<string, string | false> = {
    foreign: `${seen.versions} node versions, ${seen.tags} tag writes`,
    pins: `${seen.pinMoves} moves`,
    gate: `${seen.gates} opened`,
    removal: `${seen.removals} removals`,
    value: `${world.joined} nodes joined, ${seen.bornLabelled} labelled by the webhook`,
    budget: `${faultCounts.get("config has a mistake") ?? 0} wrong edits, ${replicas.holds} holds, ${oracle.budget.disturbances} running nodes disturbed`,
    survival: `${[...faultCounts.values()].reduce((a, b) => a + b, 0)} faults of ${faultCounts.size} kinds`,
    convergence: hasConverged && `${(convergedAfterMs / 1000).toFixed(1)} s after the last fault`,
    quiet: hasConverged && "three resyncs, with heartbeats",
    memory: hasConverged && late > 0 && `${early.toFixed(1)} MiB, then ${late.toFixed(1)} MiB`,
  };
  const rows = Object.entries(CHECKS).map(([check, title]) => {
    const isViolated = violations.some((violation) => violation.check === check);
    const verdict = evidence[check] ? "ok" : "not checked";
    return [isViolated ? "FAILED" : verdict, title, evidence[check] || ""];
  });
  const details = violations
    .slice(0, MAX_SHOWN)
    .map(({ check, message }) => `${check}: ${message}`);
  return [columns(rows), ...details].join("\n");
}

function saveLogs({ replicas: { elder, junior } }: Soak): void {
  const directory = mkdtempSync(join(tmpdir(), "soak-"));
  for (const [name, program] of Object.entries({ elder, junior }))
    writeFileSync(join(directory, `${name}.log`), program?.stderr ?? "");
  console.log(`The replicas' logs are in ${directory}`);
}

const { seconds, seed } = new Command("npm run soak --")
  .description("Runs two replicas under churn and faults, and checks what they do.")
  .option("--seconds <n>", "how long faults go on", wholeNumber, 1200)
  .option("--seed <n>", "decides the order of faults and changes", wholeNumber, 1)
  .parse()
  .opts<{ seconds: number; seed: number }>();

const sandbox = await startSandbox({ notReadyTaint: false });
const soak = new Soak(sandbox, seed, (event) =>
  console.error(`${new Date().toISOString()} ${event}`),
);
let hasPassed = false;
try {
  await soak.run(seconds);
  console.log(`Soak of ${seconds} s, seed ${seed}\n${report(soak)}`);
  hasPassed = soak.oracle.violations.length === 0;
} finally {
  if (!hasPassed) saveLogs(soak);
  await soak.replicas.stop();
  await sandbox.stop();
}
process.exit(hasPassed ? 0 : 1);
