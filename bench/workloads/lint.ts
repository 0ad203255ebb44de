import { runProgram } from "../../sandbox/index.ts";
import { eksPlan, type PlannedGroup } from "../../test/support/eks-plan.ts";
import { figure } from "../figures.ts";
import type { Workload } from "../rig.ts";

const GROUPS = 200;
const PLAN_BYTES = 20_000_000;
const AMI_TYPES = {
  al2023: "AL2023_x86_64_STANDARD",
  al2: "AL2_x86_64",
  bottlerocket: "BOTTLEROCKET_x86_64",
};

/** The longest user data that `user-data` writes, with a label that makes each group's differ. */
async function plannedGroups(): Promise<Record<string, PlannedGroup>> {
  const samples: PlannedGroup[] = [];
  for (const [os, amiType] of Object.entries(AMI_TYPES)) {
    const group = {
      name: "workers",
      os,
      instance_types: ["m6i.2xlarge"],
      kubelet: {
        max_pods: 40,
        system_reserved: { memory: "500Mi" },
        config: { podPidsLimit: 4096 },
      },
      labels: [{ name: "example.com/pool", value: "POOL" }],
      tags_at_boot: os !== "bottlerocket",
    };
    const { stdout } = await runProgram(["user-data", "workers"], {
      config: { node_groups: [group] },
    });
    samples.push({ amiType, userData: stdout });
  }
  return Object.fromEntries(
    Array.from({ length: GROUPS }, (_, n) => {
      const { amiType, userData } = samples[n % samples.length] ?? {};
      return [`group-${n}`, { amiType, userData: userData?.replaceAll("POOL", `pool-${n}`) }];
    }),
  );
}

/** Most of a real plan is other resources, made of many small values. */
function securityGroupRule(n: number): object {
  const after = {
    description: `Rule ${n}`,
    cidr_blocks: [`10.${n % 256}.0.0/16`],
    from_port: n % 65_536,
    to_port: n % 65_536,
    protocol: "tcp",
    tags: { Name: `rule-${n}`, Team: "platform" },
  };
  const change = { actions: ["no-op"], before: after, after, after_unknown: { tags: {} } };
  const type = "aws_security_group_rule";
  return { address: `${type}.this[${n}]`, mode: "managed", type, name: "this", index: n, change };
}

export const lint: Workload = {
  about: "lint of a 20 MB plan with 200 node groups",
  nodes: 0,
  async prepare(rig) {
    const plan = eksPlan(await plannedGroups());
    for (let size = JSON.stringify(plan).length, n = 0; size < PLAN_BYTES; n++) {
      plan.resource_changes.push(securityGroupRule(n));
      size += JSON.stringify(plan.resource_changes.at(-1)).length + 1;
    }
    const path = rig.sandbox.cluster.writeFile("plan.json", JSON.stringify(plan));
    return async () => {
      const { ms, peakMiB } = await rig.time(["lint", path], [0], { config: {} });
      return [figure("lint", ms, "ms", 2000), figure("lint, peak RSS", peakMiB, "MiB")];
    };
  },
};
