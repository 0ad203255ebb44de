import { expect, it } from "vitest";
import { complaints, controllerSandbox } from "./support/controller.ts";
import { GATE } from "./support/planning.ts";
import { attachedTo, EVERYTHING, RECORD_TAG } from "./support/tagging.ts";

const { sandbox, kube, aws, fleet, proxy, labels } = await controllerSandbox();

const SOURCES = ["DescribeSubnets", "DescribeImages", "DescribeNodegroup"];
const RULES = [
  { name: "node-role.kubernetes.io/", name_suffix: "nodeGroup.nodegroupName" },
  { name: "tier", expr: 'subnet.tags["Tier"]' },
  { name: "ami", expr: 'image.Name.split("-")[7]' },
  { name: "arch", expr: "node.info.architecture" },
];
const isGated = async ({ name }) =>
  (await kube.node(name)).spec.taints?.some(({ key }) => key === GATE.key) ?? false;

it("labels from every source in one write, with the rights that it prints, and a join reads no source again", async () => {
  const config = { labels: RULES, resync_interval: "1h" };
  const expected = {
    "node-role.kubernetes.io/workers": "",
    tier: "private",
    ami: "v20260115",
    arch: "amd64",
  };
  const first = await fleet.join();
  const program = await sandbox.start([], { config });
  await expect.poll(() => labels(first)).toMatchObject(expected);
  const second = await fleet.join();
  await expect.poll(() => labels(second)).toMatchObject(expected);
  expect(SOURCES.map((action) => aws.callsTo(action).length)).toEqual([1, 1, 1]);
  expect([proxy.writes("nodes").length, complaints(program)]).toEqual([2, ""]);

  const printed = await sandbox.run(["permissions", "iam", "--cluster-name", "sandbox"], {
    config,
  });
  const [describe, eks] = JSON.parse(printed.stdout).Statement;
  expect(new Set([...describe.Action, ...eks.Action])).toEqual(
    new Set(aws.calls.map(({ service, action }) => `${service}:${action}`)),
  );
  expect(eks.Resource).toBe("arn:*:eks:*:*:nodegroup/sandbox/*/*");

  await kube.patchNodeStatus(first.name, { nodeInfo: { architecture: "arm64" } });
  await expect.poll(() => labels(first)).toMatchObject({ arch: "arm64" });
});

it("opens the gate past a denied source, says so once, and holds it when a taint reads that source", async () => {
  const denial = aws.inject({ kind: "unauthorized", action: "DescribeInstanceTypes" });
  const cpus = { name: "cpus", expr: "instanceType.VCpuInfo.DefaultVCpus" };
  const config = { labels: [cpus], resync_interval: "1s" };
  const program = await sandbox.start([], { config });
  const first = await fleet.join({ taints: [GATE] });
  await expect.poll(() => isGated(first)).toBe(false);
  await expect.poll(() => denial.hits).toBeGreaterThan(2);
  expect(complaints(program).match(/^.*DescribeInstanceTypes.*$/gm)).toHaveLength(1);
  await program.stop();

  const second = await fleet.join({ taints: [GATE] });
  await sandbox.start([], {
    config: { ...config, taints: [{ ...cpus, effect: "PreferNoSchedule" }] },
  });
  await expect.poll(() => labels(second)).toHaveProperty(["eks.amazonaws.com/capacityType"]);
  expect(await isGated(second)).toBe(true);
  denial.lift();
  await expect.poll(() => isGated(second)).toBe(false);
  expect(await labels(second)).toMatchObject({ cpus: "8" });
});

it("copies a node group's tags to its running resources, and follows edits", async () => {
  const machine = await fleet.join();
  const karpenter = await fleet.join({ group: null, tags: { "eks:nodegroup-name": null } });
  const group = aws.nodeGroups.get("workers");
  group.tags = { team: "a", "cost/centre": "1", other: "x" };
  const ec2_tags = [{ from_node_group: ["team", "cost/*"], resources: EVERYTHING }];
  await sandbox.start([], { config: { ec2_tags, resync_interval: "1s" } });
  const { volumes, interfaces } = attachedTo(machine);
  const everywhere = async (team, centre, record) => {
    for (const id of [machine.instanceId, ...volumes, ...interfaces]) {
      const tags = () =>
        ["team", "cost/centre", "other", RECORD_TAG].map((key) => aws.tags(id)[key]);
      await expect.poll(tags).toEqual([team, centre, undefined, record]);
    }
  };
  await everywhere("a", "1", "v1:cost/centre,team");
  group.tags = { team: "b" };
  await everywhere("b", undefined, "v1:team");
  expect(aws.callsTo("CreateTags").flatMap(({ ids }) => ids)).not.toContain(karpenter.instanceId);
});
