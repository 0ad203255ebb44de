import { setTimeout as sleep } from "node:timers/promises";
import type { Program } from "../../sandbox/index.ts";
import { figure } from "../figures.ts";
import { Limit } from "../limit.ts";
import type { Rig, Workload } from "../rig.ts";
import {
  EVERY_FEATURE,
  ORIGINAL,
  originalWith,
  PIN,
  RULES,
  SHARED_TAG,
  type Scenario,
} from "../scenarios.ts";
import { anonymousMiB, cpuMs, peakRssMiB } from "../usage.ts";

interface Targets {
  ratio: number;
  calls?: number;
  peakMiB?: number;
  writesPerNode?: number;
}

function startOn(scenario: Scenario, targets: Targets): Workload["prepare"] {
  return async (rig, nodes) => {
    await rig.load(scenario, nodes);
    const limit = await Limit.record(rig);
    return async () => {
      await rig.populate();
      const writesBefore = await rig.nodeWrites();
      const sandboxCpu = rig.sandboxCpu();
      const { labeler, ms } = await rig.settle();
      const tags =
        "ec2_tags" in scenario.config
          ? [figure("EC2 tags written", await untilTagged(rig, labeler), "ms")]
          : [];
      const costs = [
        figure("AWS calls", rig.sandbox.aws.calls.length, "", targets.calls),
        figure("peak RSS", peakRssMiB(labeler.pid), "MiB", targets.peakMiB),
        figure("CPU, the labeler", cpuMs(labeler.pid), "ms"),
        figure("CPU, the sandbox", sandboxCpu(), "ms"),
        figure(
          "writes per node",
          ((await rig.nodeWrites()) - writesBefore) / nodes,
          "",
          targets.writesPerNode,
        ),
      ];
      const ideal = await limit.timeFleet();
      return [
        figure("nodes settled", ms, "ms"),
        figure("the limit", ideal.ms, "ms"),
        figure("against the limit", ms / ideal.ms, "×", targets.ratio),
        ...tags,
        ...costs,
        figure("CPU, the limit and its sandbox", ideal.cpuMs, "ms"),
      ];
    };
  };
}

/** Milliseconds from the labeler's start to the last of the calls that give every instance the shared tag. */
export async function untilTagged(rig: Rig, labeler: Program): Promise<number> {
  const { aws } = rig.sandbox;
  let pending = rig.machines;
  const lastWrite = (): number =>
    (aws.callsTo("CreateTags").at(-1)?.time ?? NaN) - performance.timeOrigin;
  await rig.until(labeler, "every instance was tagged", () => {
    const first = pending.findIndex(({ instanceId }) => !(SHARED_TAG.name in aws.tags(instanceId)));
    pending = first < 0 ? [] : pending.slice(first);
    // Volumes and interfaces may follow their instances.
    return pending.length === 0 && performance.now() - lastWrite() > 2000;
  });
  return lastWrite() - labeler.startedAt;
}

export const start1000: Workload = {
  about: "start on unlabelled nodes",
  nodes: 1000,
  anyLabeler: true,
  prepare: startOn(ORIGINAL, { ratio: 1.3, calls: 12 }),
};

export const start5000: Workload = {
  ...start1000,
  nodes: 5000,
  prepare: startOn(ORIGINAL, { ratio: 1.1, calls: 60, peakMiB: 105 }),
};

export const rules: Workload = {
  about: "start with 20 CEL rules, labels and taints from tags, and the gate",
  nodes: 5000,
  prepare: startOn(RULES, { ratio: 1.5, writesPerNode: 1 }),
};

export const everyFeature: Workload = {
  about: "start with every feature on",
  nodes: 2000,
  // A pin may take a write of its own.
  prepare: startOn(EVERY_FEATURE, { ratio: 2, writesPerNode: (2000 + PIN.count) / 2000 }),
};

export const sharedTag: Workload = {
  about: "one EC2 tag reaches every instance",
  nodes: 5000,
  async prepare(rig, nodes) {
    await rig.load(originalWith({ ec2_tags: [SHARED_TAG] }), nodes);
    return async () => {
      await rig.populate();
      const { labeler, ms } = await rig.settle();
      const tagged = await untilTagged(rig, labeler);
      const { aws } = rig.sandbox;
      return [
        figure("nodes settled", ms, "ms"),
        figure("EC2 tags written", tagged, "ms"),
        figure("EC2 write calls", aws.callsTo("CreateTags", "DeleteTags").length, "", 30),
        figure("failed calls", aws.calls.filter(({ error }) => error).length),
      ];
    };
  },
};

export const memory: Workload = {
  about: "memory on a small cluster",
  nodes: 100,
  anyLabeler: true,
  async prepare(rig, nodes) {
    await rig.load(ORIGINAL, nodes);
    return async () => {
      await rig.populate();
      const { pid } = (await rig.settle()).labeler;
      const settled = anonymousMiB(pid);
      await sleep(15_000);
      return [
        figure("anonymous memory, just settled", settled, "MiB", 32),
        figure("anonymous memory, 15 s later", anonymousMiB(pid), "MiB", 32),
        figure("peak RSS", peakRssMiB(pid), "MiB"),
      ];
    };
  },
};
