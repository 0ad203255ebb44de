/** How long a joining node waits while the controller has a whole fleet to go through. */
import { setTimeout as sleep } from "node:timers/promises";
import { GATE, REPLICA_RULES } from "../../test/support/webhook.ts";
import { figure, median, type Figure } from "../figures.ts";
import type { Workload } from "../rig.ts";
import { ORIGINAL, type Scenario } from "../scenarios.ts";
import { timeJoins } from "./join.ts";

const JOINERS = 6;
const PER_SECOND = 2;

export const joinWhileBusy: Workload = {
  about: "gated nodes join during a start, a reload and a handover",
  nodes: 5000,
  async prepare(rig, nodes) {
    const scenario: Scenario = {
      ...ORIGINAL,
      rights: REPLICA_RULES,
      machine: (n) => ({ ...ORIGINAL.machine(n), ...(n >= nodes && { taints: [GATE] }) }),
    };
    await rig.load(scenario, nodes + 3 * JOINERS);
    const joiners = (round: number): typeof rig.machines =>
      rig.machines.slice(nodes + round * JOINERS).slice(0, JOINERS);
    const figures = (during: string, delays: number[]): Figure[] => [
      figure(`during a ${during}, median`, median(delays), "ms", 500),
      figure(`during a ${during}, slowest`, Math.max(...delays), "ms"),
    ];
    const edited = {
      ...ORIGINAL.config,
      annotations: [{ name: "example.com/added", value: "instance.SubnetId" }],
    };

    return async () => {
      await rig.populate(rig.machines.slice(0, nodes));
      const leader = rig.spawn(["run", "--leader-elect"]);
      await leader.waitForLog("became the leader");
      const start = await timeJoins(rig, leader, joiners(0), PER_SECOND);
      const updates = (): number => leader.logs.filter(({ msg }) => msg === "updated node").length;
      await rig.until(leader, "every node was labelled", () => updates() >= nodes + JOINERS);

      leader.writeConfig(edited);
      await leader.waitForLog("reloaded the config");
      const reload = await timeJoins(rig, leader, joiners(1), PER_SECOND);
      await rig.until(leader, "every node was annotated", () => updates() >= 2 * (nodes + JOINERS));

      const standby = await rig.spawn(["run", "--leader-elect"], { config: edited }).ready();
      await sleep(3_000);
      await leader.stop();
      await standby.waitForLog("became the leader");
      const handover = await timeJoins(rig, standby, joiners(2), PER_SECOND);
      await standby.stop();
      return [
        ...figures("start", start),
        ...figures("reload", reload),
        ...figures("handover", handover),
      ];
    };
  },
};

export const tagEdit: Workload = {
  about: "a tag is edited just after a resync, under the default interval",
  nodes: 500,
  async prepare(rig, nodes) {
    await rig.load(
      { ...ORIGINAL, config: { labels: [{ name: "edited", expr: 'tags["Edited"]' }] } },
      nodes,
    );
    return async () => {
      await rig.populate();
      await rig.sandbox.cluster.backdateNodes();
      const { aws } = rig.sandbox;
      const { labeler } = await rig.settle();
      const observer = await rig.observe("edited");
      const edit = async (index: number): Promise<number> => {
        const start = performance.now();
        aws.setTags(rig.machines[index]?.instanceId ?? "", { Edited: "yes" });
        await rig.until(labeler, "the edit arrived", () => observer.labelledAt.size > index);
        return performance.now() - start;
      };
      // The first edit arrives with a resync, so the second has to wait for a whole interval.
      await edit(0);
      await sleep(500);
      aws.forgetCalls();
      const ms = (await edit(1)) + 500;
      await sleep(500);
      return [
        figure("until it is on the node", ms / 1000, "s", 30),
        figure("EC2 calls a minute", (aws.calls.length * 60_000) / ms, "", 5),
      ];
    };
  },
};
