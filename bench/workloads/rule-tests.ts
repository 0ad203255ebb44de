import { stringify } from "yaml";
import { figure, median } from "../figures.ts";
import type { Workload } from "../rig.ts";
import { EVERY_FEATURE, SHARED_TAG } from "../scenarios.ts";

const TESTS = 1000;

/** Each test has facts of its own, so that few expressions meet the same values twice. */
function ruleTest(index: number): object {
  const isSpot = index % 2 === 0;
  return {
    name: `node ${index}`,
    instance: {
      InstanceType: `m${index}i.xlarge`,
      CpuOptions: { CoreCount: index + 1 },
      ...(isSpot && { InstanceLifecycle: "spot" }),
    },
    instanceType: { VCpuInfo: { DefaultVCpus: 4 } },
    tags: { Team: `team-${index}`, "aws.eks.node/labels": `tier=tier-${index}` },
    node: { labels: { "example.com/pool": "workers" } },
    expect: {
      labels: {
        "example.com/cpus": "4",
        "example.com/rule-0": `team-${index}-0`,
        "example.com/rule-3": isSpot ? "spot-3" : null,
        tier: `tier-${index}`,
      },
      taints: isSpot ? ["example.com/spot=true:PreferNoSchedule"] : [],
      ec2_tags: { volumes: { [SHARED_TAG.name]: SHARED_TAG.value } },
      gate: "open",
    },
  };
}

export const ruleTests: Workload = {
  about: "1,000 rule tests in one file, with every feature configured, as a median of 5",
  nodes: 0,
  async prepare(rig) {
    await rig.load(EVERY_FEATURE, 0);
    const tests = Array.from({ length: TESTS }, (_, index) => ruleTest(index));
    const file = rig.sandbox.cluster.writeFile("rules.test.yaml", stringify({ tests }));
    return async () => {
      const runs = [];
      while (runs.length < 5) runs.push(await rig.time(["test", file], [0]));
      return [
        figure("test", median(runs.map(({ ms }) => ms)), "ms", 2000),
        figure("test, peak RSS", median(runs.map(({ peakMiB }) => peakMiB)), "MiB"),
      ];
    };
  },
};
