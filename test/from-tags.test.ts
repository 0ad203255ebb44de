import { afterAll, beforeEach, expect, it } from "vitest";
import { startSandbox, type Machine } from "../sandbox/index.ts";
import { taintsOf } from "./support/node-state.ts";

const sandbox = await startSandbox();
const { kube, fleet, aws, proxy } = sandbox;
beforeEach(() => sandbox.reset());
afterAll(() => sandbox.stop());

const TEMPLATE = "k8s.io/cluster-autoscaler/node-template";
const labels = async ({ name }: Machine) => (await kube.node(name)).metadata.labels;
const taints = async ({ name }: Machine) => taintsOf(await kube.node(name));
const once = (config: object) => sandbox.run(["run", "--once"], { config });

it("reads list tags in every spelling, from instances that have no group", async () => {
  const spellings = [
    ["aws.eks.node/labels", "a=b,c=d", "aws.eks.node/taints", "t=v:NoSchedule,u:NoExecute"],
    ["aws.eks.node/label", " a = b , c=d, ", "aws.eks.node/taint", "t=v:NoSchedule, u:NoExecute,"],
    ["aws.eks.node/labels", "a=x,c=d,a=b", "aws.eks.node//taint", "t=v:NO_SCHEDULE,u=:NoExecute"],
  ] as const;
  const machines = await fleet.joinMany(spellings.length, (index) => {
    const [labelTag, labelList, taintTag, taintList] = spellings[index]!;
    return { group: null, tags: { [labelTag]: labelList, [taintTag]: taintList } };
  });
  await once({ from_tags: { lists: true, group_tags: true } });

  for (const machine of machines) {
    expect(await labels(machine)).toMatchObject({ a: "b", c: "d" });
    expect(await taints(machine)).toEqual(["t=v:NoSchedule", "u:NoExecute"]);
  }
  expect(aws.calls.filter(({ service }) => service === "autoscaling")).toEqual([]);
});

it("maps prefixes and cluster-autoscaler's tags, and a bad tag costs only itself", async () => {
  const machine = await fleet.join({
    tags: {
      "eks/node/label/network/zone": "public",
      "eks/node/label/long": "x".repeat(68),
      "eks/note/owner": "Data & ML",
      "eks/taint/gpu": "true:PreferNoSchedule",
      [`${TEMPLATE}/label/role`]: "worker",
      [`${TEMPLATE}/taint/eks-spelling`]: "true:NO_SCHEDULE",
      [`${TEMPLATE}/taint/misspelt`]: "true:NoSchedul",
      [`${TEMPLATE}/resources/ephemeral-storage`]: "100G",
    },
  });
  const prefixes = [
    { tag: "eks/node/label/", label: "" },
    { tag: "eks/note/", annotation: "example.com/" },
    { tag: "eks/taint/", taint: "example.com/" },
  ];
  const { stderr } = await once({ from_tags: { cluster_autoscaler: true, prefixes } });

  const { metadata } = await kube.node(machine.name);
  expect(metadata.labels).toMatchObject({ "network/zone": "public", role: "worker" });
  expect(metadata.labels).not.toHaveProperty("long");
  expect(metadata.annotations).toMatchObject({ "example.com/owner": "Data & ML" });
  expect(await taints(machine)).toEqual([
    "eks-spelling=true:NoSchedule",
    "example.com/gpu=true:PreferNoSchedule",
  ]);
  expect(stderr).toContain("68 characters");
  expect(stderr).toContain("malformed-tag");
  expect(stderr).toContain(`cluster-autoscaler ignores tag ${TEMPLATE}/taint/eks-spelling`);
});

it("sets protected keys only where allowed, and only on the instance's own node", async () => {
  const tags = {
    "aws.eks.node/labels": [
      "node-role.kubernetes.io/worker",
      "node-restriction.kubernetes.io/pci=true",
      "kubernetes.io/hostname=other",
      "eks.amazonaws.com/capacityType=SPOT",
      "karpenter.sh/nodepool=other",
      "node.kubernetes.io/lifecycle=normal",
    ].join(),
  };
  const honest = await fleet.join({ tags, asKubelet: true });
  const providerID = honest.manifest.spec.providerID;
  const impostor = await fleet.join({ providerID, asKubelet: true });
  const { stderr } = await once({
    from_tags: { lists: true, allow: ["node-role.kubernetes.io/*"] },
  });

  const unprivileged = {
    "eks.amazonaws.com/capacityType": "ON_DEMAND",
    "node.kubernetes.io/lifecycle": "normal",
  };
  expect(await labels(honest)).toEqual({
    ...honest.manifest.metadata.labels,
    ...unprivileged,
    "node-role.kubernetes.io/worker": "",
  });
  expect(await labels(impostor)).toEqual({ ...impostor.manifest.metadata.labels, ...unprivileged });
  expect(stderr).toContain("protected-key");
  expect(stderr).toContain("identity-mismatch");
});

it("follows a group's tag, then the instance's launch copy, then nothing", async () => {
  const key = "eks/label/tier";
  const members = await fleet.joinMany(2, { tags: { [key]: "launch" } });
  const tiers = () => Promise.all(members.map(async (member) => (await labels(member)).tier));
  const config = {
    from_tags: { group_tags: true, prefixes: [{ tag: "eks/label/", label: "" }] },
    annotations: [{ name: "seen-by-cel", expr: `tags["${key}"]` }],
    resync_interval: "1s",
  };
  aws.setTags("eks-workers", { [key]: "a" });
  await sandbox.start([], { config });
  await expect.poll(tiers).toEqual(["a", "a"]);

  aws.setTags("eks-workers", { [key]: "b" });
  await expect.poll(tiers).toEqual(["b", "b"]);
  const { name } = members[0]!;
  expect((await kube.node(name)).metadata.annotations).toMatchObject({ "seen-by-cel": "b" });

  aws.setTags("eks-workers", { [key]: null });
  await expect.poll(tiers).toEqual(["launch", "launch"]);
  const { stdout } = await sandbox.run(["explain", name], { config });
  expect(stdout).toContain("the instance's own copy; its group has no such tag");

  for (const { instanceId } of members) aws.setTags(instanceId, { [key]: null });
  await expect.poll(tiers).toEqual([undefined, undefined]);
});

it("reads a new node again, without a resync, for tags that lag its launch", async () => {
  await sandbox.start([], { config: { from_tags: { lists: true } } });
  const machine = await fleet.join();
  await expect.poll(() => labels(machine)).toHaveProperty(["eks.amazonaws.com/capacityType"]);

  aws.setTags(machine.instanceId, { "aws.eks.node/labels": "late=yes" });
  await expect.poll(() => labels(machine), { timeout: 80_000 }).toMatchObject({ late: "yes" });
});

it("writes nothing on a restart, and removes nothing while AWS fails or leaves things out", async () => {
  const config = { from_tags: { lists: true, group_tags: true }, resync_interval: "1s" };
  await fleet.joinMany(4);
  aws.setTags("eks-workers", {
    "aws.eks.node/labels": "a=b",
    "aws.eks.node/taints": "t:NoSchedule",
  });
  await once(config);
  expect(await kube.nodes("a=b")).toHaveLength(4);
  proxy.forgetRequests();

  for (const fault of [
    { kind: "throttle" },
    { kind: "partial", action: "DescribeInstances" },
    { kind: "error", action: "DescribeAutoScalingGroups" },
    { kind: "partial", action: "DescribeAutoScalingGroups" },
  ] as const) {
    const injection = aws.inject(fault);
    const controller = await sandbox.start([], { config });
    await expect.poll(() => injection.hits).toBeGreaterThan(1);
    await controller.stop();
    injection.lift();
  }
  await once(config);
  expect(proxy.writes("nodes")).toEqual([]);
});

it("leaves a tag's taint off a node whose own agent lifted it, across a restart", async () => {
  const taint = { key: "example.com/driver-missing", effect: "NoSchedule" } as const;
  const config = { from_tags: { cluster_autoscaler: true } };
  const tags = { [`${TEMPLATE}/taint/${taint.key}`]: ":NoSchedule", [`${TEMPLATE}/label/a`]: "b" };
  const machine = await fleet.join({ tags, taints: [taint] });
  const controller = await sandbox.start([], { config });
  await expect.poll(() => labels(machine)).toMatchObject({ a: "b" });

  await fleet.untaint(machine.name, taint.key);
  await controller.waitForLog((line) => line.reason === "startup-taint");
  const annotations = async () => (await kube.node(machine.name)).metadata.annotations;
  await expect
    .poll(async () => Object.values(await annotations()))
    .toContain(`${taint.key}:NoSchedule`);
  await controller.stop();
  expect((await once(config)).stderr).toContain("startup-taint");
  expect(await taints(machine)).toEqual([]);
});

it("cannot loop from a label to a tag and back", async () => {
  const machine = await fleet.join({ tags: { "eks/label/seed": "x" } });
  const config = {
    from_tags: { prefixes: [{ tag: "eks/label/", label: "" }] },
    ec2_tags: [{ name: "eks/label/echo", expr: 'node.labels["seed"] + "x"' }],
  };
  await once(config);
  expect(aws.tags(machine.instanceId)).toMatchObject({ "eks/label/echo": "xx" });
  expect(await sandbox.run(["plan"], { config })).toMatchObject({ code: 0 });
  expect(await labels(machine)).not.toHaveProperty("echo");
});
