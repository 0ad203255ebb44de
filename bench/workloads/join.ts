import { setTimeout as sleep } from "node:timers/promises";
import type { AwsCall, Machine, Program } from "../../sandbox/index.ts";
import { figure, median, percentile } from "../figures.ts";
import { Limit } from "../limit.ts";
import type { Observer } from "../observer.ts";
import { paced } from "../paced.ts";
import { EC2_LATENCY_MS, type Rig, type Workload } from "../rig.ts";
import { ORIGINAL, type Scenario } from "../scenarios.ts";

interface Joins {
  /** Per node, from the request that registers it to its label. */
  labeler: number[];
  limit: number[];
  calls: AwsCall[];
}

/** Registers `machines` at a steady rate. Gives each one with the time at which its request left. */
function join(rig: Rig, machines: Machine[], perSecond: number): Promise<[Machine, number][]> {
  return paced(machines, perSecond, async (machine) => {
    const sentAt = performance.now();
    await rig.register(machine);
    return [machine, sentAt];
  });
}

function delays(sent: [Machine, number][], observer: Observer): number[] {
  observer.stop();
  return sent.map(([{ name }, sentAt]) => (observer.labelledAt.get(name) ?? NaN) - sentAt);
}

/** For each of `machines`, the time from the request that registers it until it has its label. */
export async function timeJoins(
  rig: Rig,
  labeler: Program,
  machines: Machine[],
  perSecond: number,
): Promise<number[]> {
  const observer = await rig.observe();
  const sent = await join(rig, machines, perSecond);
  await rig.until(labeler, "every node was labelled", () =>
    machines.every(({ name }) => observer.labelledAt.has(name)),
  );
  return delays(sent, observer);
}

/** Nodes join a running labeler, and then the limit, which waits one EC2 call and patches. */
async function prepareJoins(
  rig: Rig,
  scenario: Scenario,
  count: number,
  perSecond: number,
): Promise<() => Promise<Joins>> {
  // The first node is there from the start. Its label shows that any labeler is up.
  await rig.load(scenario, count + 1);
  const limit = await Limit.record(rig);
  const joiners = rig.machines.slice(1);
  return async () => {
    await rig.populate(rig.machines.slice(0, 1));
    const { labeler: program } = await rig.settle();
    rig.sandbox.aws.forgetCalls();
    const labeler = await timeJoins(rig, program, joiners, perSecond);
    const calls = [...rig.sandbox.aws.calls];

    await rig.populate([]);
    const ideal = await rig.observe();
    const patches: Promise<void>[] = [];
    ideal.onAdded = (node) => patches.push(sleep(EC2_LATENCY_MS).then(() => limit.patch(node)));
    const sentAgain = await join(rig, joiners, perSecond);
    await ideal.quiet(count);
    await Promise.all(patches);
    return { labeler, limit: delays(sentAgain, ideal), calls };
  };
}

function busiestSecond(calls: AwsCall[]): number {
  const within = (first: AwsCall): AwsCall[] =>
    calls.filter(
      ({ action, time }) =>
        action === first.action && time >= first.time && time < first.time + 1000,
    );
  return Math.max(0, ...calls.map((call) => within(call).length));
}

export const joinBurst: Workload = {
  about: "nodes join at 50 a second",
  nodes: 500,
  anyLabeler: true,
  async prepare(rig, nodes) {
    const run = await prepareJoins(rig, ORIGINAL, nodes, 50);
    return async () => {
      const { labeler, limit, calls } = await run();
      return [
        figure("until labelled, median", median(labeler), "ms"),
        figure("until labelled, p99", percentile(labeler, 99), "ms", 300),
        figure("the limit, p99", percentile(limit, 99), "ms"),
        figure("calls of one action in its busiest second", busiestSecond(calls), "", 10),
      ];
    };
  },
};

export const joinOne: Workload = {
  about: "spot nodes join one at a time, a second apart",
  nodes: 7,
  anyLabeler: true,
  async prepare(rig, nodes) {
    const allSpot: Scenario = {
      ...ORIGINAL,
      machine: (n) => ({ ...ORIGINAL.machine(n), spot: true }),
    };
    const run = await prepareJoins(rig, allSpot, nodes, 1);
    return async () => {
      const { labeler, limit } = await run();
      return [
        figure("until labelled, median", median(labeler), "ms", 130),
        figure("until labelled, slowest", Math.max(...labeler), "ms"),
        figure("the limit, median", median(limit), "ms"),
      ];
    };
  },
};
