import { figure } from "../figures.ts";
import type { Rig, Workload } from "../rig.ts";
import { ORIGINAL, type Scenario } from "../scenarios.ts";
import { cpuMs, peakRssMiB } from "../usage.ts";

const [GROUPS, SUBNETS, IMAGES] = [20, 6, 3];
const SOURCE_ACTIONS = ["DescribeNodegroup", "DescribeSubnets", "DescribeImages"];
const ROLE = { name: "node-role.kubernetes.io/", name_suffix: 'tags["eks:nodegroup-name"]' };

function scenario(labels: object[]): Scenario {
  return {
    config: { labels, resync_interval: "1h" },
    machine: (index) => ({
      ...ORIGINAL.machine(index),
      nodeGroup: `group-${index % GROUPS}`,
      instance: { SubnetId: `subnet-${index % SUBNETS}`, ImageId: `ami-${index % IMAGES}` },
    }),
  };
}

const WITHOUT = scenario([ROLE]);
const WITH = scenario([
  ROLE,
  { name: "example.com/release", expr: "nodeGroup.releaseVersion" },
  { name: "example.com/tier", expr: 'subnet.tags["Tier"]' },
  { name: "example.com/ami", expr: "image.Name" },
]);

/** Starts on all the nodes but one, and then lets that one join. */
async function startAndJoin(rig: Rig, config: object) {
  const { aws, kube } = rig.sandbox;
  const [late, ...running] = rig.machines;
  if (!late) throw new Error("the fleet is empty");
  await rig.populate(running);
  // A young node is read again after 15 and 60 seconds, which would make the calls depend on speed.
  await rig.sandbox.cluster.backdateNodes();
  const writesBefore = await rig.nodeWrites();
  const { labeler, ms } = await rig.settle([], { config });
  const start = {
    ms,
    calls: aws.calls.length,
    sourceCalls: aws.callsTo(...SOURCE_ACTIONS).length,
    writes: ((await rig.nodeWrites()) - writesBefore) / running.length,
    cpuMs: cpuMs(labeler.pid),
    peakMiB: peakRssMiB(labeler.pid),
  };
  aws.forgetCalls();
  await rig.register(late);
  await rig.until(labeler, "the last node was labelled", async () => {
    const { labels } = (await kube.node(late.name)).metadata;
    return `${ROLE.name}group-0` in labels;
  });
  return { ...start, joinCalls: aws.calls.length };
}

export const sources: Workload = {
  about: `start with rules on ${GROUPS} node groups, ${SUBNETS} subnets and ${IMAGES} images`,
  nodes: 5000,
  async prepare(rig, nodes) {
    await rig.load(WITH, nodes);
    return async () => {
      const plain = await startAndJoin(rig, WITHOUT.config);
      const full = await startAndJoin(rig, WITH.config);
      return [
        figure("nodes settled", full.ms, "ms"),
        figure("nodes settled, without those rules", plain.ms, "ms"),
        figure("writes per node", full.writes, "", 1),
        figure("AWS calls", full.calls),
        figure("AWS calls, more than without those rules", full.calls - plain.calls, "", 30),
        figure("AWS calls for the three sources", full.sourceCalls, "", 30),
        figure("AWS calls for a join", full.joinCalls, "", plain.joinCalls),
        figure("CPU, the labeler", full.cpuMs, "ms"),
        figure("CPU, without those rules", plain.cpuMs, "ms"),
        figure("peak RSS", full.peakMiB, "MiB"),
      ];
    };
  },
};
