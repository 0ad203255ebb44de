import { randomUUID } from "node:crypto";
import { builtProgram, CLUSTER_NAME, type ProgramOptions } from "../../sandbox/index.ts";
import { figure, median } from "../figures.ts";
import type { Rig, Workload } from "../rig.ts";
import { EVERY_FEATURE, NODE_GROUP, ORIGINAL, RULES } from "../scenarios.ts";

/** Saves the fleet as kubectl and the AWS CLI print it, and returns the flag for each file. */
export function saveSnapshot(
  rig: Rig,
  machines = rig.machines,
): Record<"nodes" | "instances", string[]> {
  const save = (name: string, content: object): string[] => [
    `--${name}`,
    rig.sandbox.cluster.writeFile(`${name}.json`, JSON.stringify(content, null, 4)),
  ];
  const creationTimestamp = new Date().toISOString();
  const items = machines.map(({ manifest }) => ({
    ...manifest,
    metadata: { ...manifest.metadata, uid: randomUUID(), resourceVersion: "1", creationTimestamp },
  }));
  const { aws } = rig.sandbox;
  const described = {
    Reservations: machines.map(({ instance }) => ({ Instances: [instance] })),
    SpotInstanceRequests: [...aws.spotRequests.values()],
    InstanceTypes: [...aws.instanceTypes.values()],
    AutoScalingGroups: [...aws.groups.values()],
    Volumes: [...aws.volumes.values()],
    NetworkInterfaces: [...aws.networkInterfaces.values()],
  };
  return {
    nodes: save("nodes", { apiVersion: "v1", kind: "List", items }),
    instances: save("instances", described),
  };
}

export const offline: Workload = {
  about: "plan with 20 CEL rules, and verify, from saved files",
  nodes: 5000,
  async prepare(rig, count) {
    await rig.load({ ...RULES, config: { ...RULES.config, node_groups: [NODE_GROUP] } }, count);
    const { nodes, instances } = saveSnapshot(rig);
    return async () => {
      const plan = await rig.time(["plan", ...nodes, ...instances], [1]);
      const verify = await rig.time(["verify", ...nodes], [0]);
      return [
        figure("plan", plan.ms, "ms", 2000),
        figure("plan, peak RSS", plan.peakMiB, "MiB"),
        figure("verify", verify.ms, "ms", 2000),
        figure("verify, peak RSS", verify.peakMiB, "MiB"),
      ];
    };
  },
};

const QUICK_COMMANDS: { name: string; args: string[]; config?: object; target?: number }[] = [
  { name: "--help", args: ["--help"], target: 4 },
  {
    name: "validate, the original's config",
    args: ["validate"],
    config: ORIGINAL.config,
    target: 4,
  },
  { name: "validate", args: ["validate"], target: 4 },
  { name: "permissions", args: ["permissions", "iam", "--cluster-name", CLUSTER_NAME] },
  { name: "user-data", args: ["user-data", NODE_GROUP.name] },
  { name: "max-pods", args: ["max-pods", "m6i.2xlarge"] },
];

export const commands: Workload = {
  about: "commands that read no node, with every feature configured, as medians of 11",
  nodes: 0,
  async prepare(rig) {
    await rig.load(EVERY_FEATURE, 0);
    const typical = async (args: string[], options: ProgramOptions): Promise<number> => {
      const samples: number[] = [];
      while (samples.length < 11) samples.push((await rig.time(args, [0], options)).ms);
      return median(samples);
    };
    return async () => {
      const empty = await typical([rig.sandbox.cluster.writeFile("empty.js", "")], {
        command: [builtProgram()[0]],
      });
      const figures = [figure("an empty Node.js start", empty, "ms")];
      for (const { name, args, config = EVERY_FEATURE.config, target } of QUICK_COMMANDS) {
        const ms = await typical(args, { config });
        figures.push(
          figure(name, ms, "ms"),
          figure(`${name}, against empty`, ms / empty, "×", target),
        );
      }
      return figures;
    };
  },
};
