import { createServer } from "node:http";
import { describe, expect, it } from "vitest";
import { listen, LOOPBACK, shutDown } from "../sandbox/loopback.ts";
import { CAPACITY_TYPE, complaints, controllerSandbox, entries } from "./support/controller.ts";

const { sandbox, kube, aws, fleet, proxy, labels, labelled, once, reads, joinAndWait } =
  await controllerSandbox();

const WITH_BID = { labels: entries({ bid: "instance.spot.SpotPrice", image: "instance.ImageId" }) };
const describes = () => aws.callsTo("DescribeInstances");
const countLabelled = async () => (await kube.nodes(CAPACITY_TYPE)).length;

describe("finding the instance", () => {
  it("asks the right region for every form of providerID", async () => {
    const cases: [string, string, string?, object?][] = [
      ["us-west-2-lax-1a", "us-west-2"],
      ["us-east-1-wl1-bos-wlz-1", "us-east-1"],
      ["cn-north-1a", "cn-north-1"],
      ["us-gov-east-1b", "us-gov-east-1"],
      ["us-isob-east-1a", "us-isob-east-1"],
      ["eusc-de-east-1a", "eusc-de-east-1"],
      ["eu-west-1a", "eu-west-1", "aws:////"],
      ["ap-south-1a", "ap-south-1", ""],
      ["eu-west-2a", "eu-west-2", "aws:///euw2-az1/"],
      ["sa-east-1a", "sa-east-1", "aws:////", { cloudLabels: false }],
      ["us-east-2a", "us-east-2", undefined, { instance: { InstanceId: "i-1234abcd" } }],
    ];
    const expected = {};
    for (const [zone, region, prefix = `aws:///${zone}/`, spec] of cases) {
      const machine = fleet.launch({ zone, ...spec });
      machine.manifest.spec.providerID = prefix + machine.instanceId;
      await fleet.register(machine);
      expected[machine.instanceId] = region;
    }
    await once(undefined, { env: { AWS_REGION: "sa-east-1" } });
    const asked = aws.calls.flatMap(({ ids, region }) => ids.map((id) => [id, region]));
    expect(Object.fromEntries(asked)).toEqual(expected);
    expect(await countLabelled()).toBe(cases.length);
  });

  it("skips nodes that are not EC2 instances, without asking AWS", async () => {
    const type = "eks.amazonaws.com/compute-type";
    const fargate = "aws:///us-east-1a/0123abcd/fargate-ip-10-0-0-1.ec2.internal";
    const others = [
      { providerID: fargate, labels: { [type]: "fargate" } },
      { providerID: fargate },
      { providerID: "eks-hybrid:///us-east-1/prod/mi-0123", labels: { [type]: "hybrid" } },
      { providerID: "gce://project/zone/i-0123456789abcdef0" },
      { providerID: "aws:///use1-az4/sagemaker/cluster/hyperpod-abc-i-0123456789abcdef0" },
      { providerID: "aws:///us-east-1a/i-*" },
    ];
    await fleet.joinMany(others.length, (index) => others[index]);
    const real = await fleet.join();
    const result = await once(WITH_BID, { env: { DEBUG: "1" } });
    expect(describes().map(({ params }) => params.Filters[0].Values)).toEqual([[real.instanceId]]);
    expect(proxy.writes().map(({ name }) => name)).toEqual([real.name]);
    expect(result.logs.filter(({ reason }) => reason === "not-ec2")).toHaveLength(others.length);
    expect(complaints(result)).toBe("");
  });

  it("finds an Auto Mode instance, which EC2 hides by default", async () => {
    const machine = await fleet.join({
      instance: {
        Operator: { Managed: true, Principal: "eks.amazonaws.com", HiddenByDefault: true },
      },
      labels: { "eks.amazonaws.com/compute-type": "auto" },
    });
    await once();
    expect(await labels(machine)).toHaveProperty([CAPACITY_TYPE]);
    expect(describes()[0].params.IncludeManagedResources).toBe(true);
  });

  it("follows pages, empty ones too, within the budget of calls", async () => {
    await fleet.joinMany(12, { spot: true });
    Object.assign(aws, { pageSize: 1, emptyPages: true });
    await once(WITH_BID);
    expect(await kube.nodes("bid,image")).toHaveLength(12);
    // The first request is late by the time that the SDK takes to load.
    const times = describes()
      .map(({ time }) => time)
      .slice(1);
    expect(times.length).toBeGreaterThanOrEqual(23);
    expect(times.at(-1) - times[0]).toBeGreaterThan((times.length - 5) * 100);
  });

  it("reads 1,000 nodes in five pages and five calls of 200", async () => {
    await sandbox.seed(1000, { bytes: 0 });
    const { logs } = await sandbox.run(["run", "--once", "--dry-run"]);
    expect(logs.filter(({ msg }) => msg === "would update node")).toHaveLength(1000);
    expect(proxy.matching({ verb: "list" })).toHaveLength(5);
    expect(describes().map(({ ids }) => ids.length)).toEqual([200, 200, 200, 200, 200]);
  });
});

describe("when EC2 fails", () => {
  it("labels nodes that joined during an outage, or before their instance showed", async () => {
    const program = await sandbox.start();
    const outage = aws.inject({ kind: "error" });
    const first = await fleet.join();
    await expect.poll(() => outage.hits).toBeGreaterThan(4);
    outage.lift();
    await labelled(first);
    expect(program.logs.filter(({ msg }) => msg === "an AWS call failed")).toHaveLength(1);

    const second = fleet.launch();
    const hidden = aws.inject({ kind: "invisible", ids: [second.instanceId], times: 3 });
    await fleet.register(second);
    await labelled(second);
    expect(hidden.hits).toBe(3);
  });

  it("backs a throttled batch off as one batch", async () => {
    await sandbox.seed(200, (index) => ({ bytes: 0, zone: `us-east-1${"abc"[index % 3]}` }));
    aws.inject({ kind: "throttle", times: 3 });
    const { code } = await sandbox.run(["run", "--once", "--dry-run"]);
    expect(code).toBe(0);
    // Retries fall due on a grid, and a batch that straddles one of its lines comes back in two.
    expect(describes()[0].ids).toHaveLength(200);
    expect(describes().length).toBeLessThanOrEqual(6);
  });

  it("labels the other zones while one is down", async () => {
    await fleet.joinMany(9, (index) => ({ zone: `us-east-1${"abc"[index % 3]}` }));
    const outage = aws.inject({ kind: "zone", zone: "us-east-1a" });
    await sandbox.start();
    await expect.poll(countLabelled).toBe(6);
    expect(await kube.nodes(`${CAPACITY_TYPE},topology.kubernetes.io/zone=us-east-1a`)).toEqual([]);
    outage.lift();
    await expect.poll(countLabelled).toBe(9);
  });

  it("gives up on a call that hangs, before its headers or after, and asks again", async ({
    onTestFinished,
  }) => {
    let stalled = 0;
    const stalling = createServer((_, response) => {
      stalled++;
      response.writeHead(200, { "content-type": "text/xml" }).write("<DescribeInstancesResponse>");
    });
    const awsEndpoint = `http://${LOOPBACK}:${await listen(stalling)}`;
    onTestFinished(() => shutDown(stalling));
    const machine = await fleet.join();
    const hang = aws.inject({ kind: "hang", times: 1 });
    const [, other] = await Promise.all([sandbox.start(), sandbox.start([], { awsEndpoint })]);
    await hang.hit;

    await joinAndWait();
    await labelled(machine);
    await expect.poll(() => complaints(other), { timeout: 60_000 }).toContain("timed out");
    await expect.poll(() => stalled).toBeGreaterThan(2);
  });

  it("removes nothing on a throttled, partial or empty answer, and still repairs", async () => {
    const machines = await fleet.joinMany(4, { spot: true });
    await sandbox.start([], { config: { ...WITH_BID, resync_interval: "1s" } });
    await expect.poll(async () => (await kube.nodes("bid,image")).length).toBe(4);
    proxy.forgetRequests();
    const ids = machines.map(({ instanceId }) => instanceId);
    for (const fault of [{ kind: "partial" }, { kind: "invisible", ids }, { kind: "throttle" }]) {
      aws.heal();
      aws.inject(fault);
      await reads(3);
    }
    expect(proxy.writes("nodes")).toEqual([]);
    await fleet.label(machines[0].name, { image: null });
    await expect.poll(() => labels(machines[0])).toHaveProperty("image");
  });

  it("keeps the labels of an instance that is terminating", async () => {
    const machine = await fleet.join();
    const config = { labels: entries({ subnet: "instance.SubnetId" }) };
    await once(config);
    Object.assign(machine.instance, { State: { Name: "terminated" }, SubnetId: undefined });
    await once(config);
    expect(await labels(machine)).toHaveProperty("subnet");
  });

  it("goes on following the instance while its spot request cannot be read", async () => {
    const machine = await fleet.join({ spot: true });
    await sandbox.start([], { config: { ...WITH_BID, resync_interval: "1s" } });
    await labelled(machine);
    aws.inject({ kind: "error", action: "DescribeSpotInstanceRequests" });
    await reads(2);
    machine.instance.ImageId = "ami-new";
    await expect.poll(() => labels(machine)).toMatchObject({ image: "ami-new", bid: "0.384000" });
  });

  it("reports a denied spot right once, stops nothing, and notices when it is granted", async () => {
    const denial = aws.inject({ kind: "unauthorized", action: "DescribeSpotInstanceRequests" });
    const gate = "startup-taint.cluster-autoscaler.kubernetes.io/eks-node-labeler";
    const [machine] = await fleet.joinMany(3, {
      spot: true,
      taints: [{ key: gate, effect: "NoSchedule" }],
    });
    const program = await sandbox.start([], { config: { ...WITH_BID, resync_interval: "1s" } });
    await expect.poll(async () => (await kube.nodes(`image,${CAPACITY_TYPE}=SPOT`)).length).toBe(3);
    await expect.poll(() => denial.hits).toBeGreaterThan(2);
    expect((await kube.node(machine.name)).spec.taints).toBeUndefined();
    expect(complaints(program).split("\n")).toEqual([
      expect.stringContaining("DescribeSpotInstanceRequests"),
    ]);
    denial.lift();
    await expect.poll(() => labels(machine)).toHaveProperty("bid");
  });
});
