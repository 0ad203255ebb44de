import { setTimeout as sleep } from "node:timers/promises";
import { figure, median } from "../figures.ts";
import type { Workload } from "../rig.ts";
import { originalWith, RULES } from "../scenarios.ts";
import { cpuMs } from "../usage.ts";

const ZONES = 3;
const PIN_PER_ZONE = {
  name: "node-restriction.kubernetes.io/egress",
  per: "topology.kubernetes.io/zone",
};

export const pinPerZone: Workload = {
  about: "a pin with a holder in each zone moves when one of them is cordoned",
  nodes: 5000,
  async prepare(rig, nodes) {
    const { fleet } = rig.sandbox;
    await rig.load(originalWith({ pins: [PIN_PER_ZONE] }), nodes);
    await rig.populate();
    const holders = await rig.observe(PIN_PER_ZONE.name);
    const { labeler } = await rig.settle();
    await rig.until(labeler, "each zone had a holder", () => holders.settled(ZONES));
    return async () => {
      const { labelledAt } = holders;
      const moves: number[] = [];
      const cpuBefore = cpuMs(labeler.pid);
      while (moves.length < 10) {
        const [holder = ""] = labelledAt.keys();
        const start = performance.now();
        await fleet.cordon(holder);
        await rig.until(
          labeler,
          "the pin moved",
          () => labelledAt.size === ZONES && !labelledAt.has(holder),
        );
        moves.push(Math.max(...labelledAt.values()) - start);
        await fleet.uncordon(holder);
        await sleep(1000);
      }
      return [
        figure("cordon to new holder, median of 10", median(moves), "ms", 100),
        figure("cordon to new holder, slowest", Math.max(...moves), "ms", 100),
        figure(
          "CPU per cordon and uncordon",
          (cpuMs(labeler.pid) - cpuBefore) / moves.length,
          "ms",
        ),
      ];
    };
  },
};

export const hints: Workload = {
  about: "hints with 20 CEL rules, on a live cluster of 20 KB nodes",
  nodes: 5000,
  async prepare(rig, nodes) {
    await rig.load({ ...RULES, machine: (n) => ({ ...RULES.machine(n), bytes: 20_000 }) }, nodes);
    await rig.populate();
    return async () => {
      const { ms, peakMiB } = await rig.time(["hints"], [0, 1]);
      return [figure("hints", ms, "ms"), figure("hints, peak RSS", peakMiB, "MiB", 200)];
    };
  },
};
