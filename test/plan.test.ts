import { AutoScaling } from "@aws-sdk/client-auto-scaling";
import { EC2 } from "@aws-sdk/client-ec2";
import * as fc from "fast-check";
import { afterAll, beforeEach, describe, expect, it, onTestFinished } from "vitest";
import {
  clientConfig,
  concurrently,
  hasTools,
  nodeFor,
  startMoto,
  startSandbox,
  tool,
  type Node,
} from "../sandbox/index.ts";
import { GATE } from "./support/planning.ts";
import { plannedChanges } from "./support/snapshots.ts";

const sandbox = await startSandbox();
const { kube, fleet, aws, proxy } = sandbox;
beforeEach(() => sandbox.reset());
afterAll(() => sandbox.stop());

const asAdmin = { kubeconfig: sandbox.cluster.adminKubeconfig };
const config = {
  labels: [
    { name: "team", expr: 'tags["Team"]' },
    { name: "launched", value: "instance.LaunchTime" },
    { name: "cpus", expr: "instanceType.VCpuInfo.DefaultVCpus" },
    { name: "node-role.kubernetes.io/spot", when: 'capacityType == "SPOT"' },
  ],
  annotations: [{ name: "owner", expr: '"team " + node.labels["team"]' }],
  taints: [{ name: "gpu", effect: "NoSchedule", when: "has(instanceType.GpuInfo)" }],
  from_tags: { lists: true, group_tags: true },
  pins: [{ name: "database", selector: "team" }],
};

function entriesOf({ metadata, spec }: Node): Map<string, string> {
  const named = (target: string, map: Record<string, string> = {}) =>
    Object.entries(map).map(([key, value]) => [`${target} ${key}`, value] as const);
  return new Map([
    ...named("label", metadata.labels),
    ...named("annotation", metadata.annotations),
    ...(spec.taints ?? []).map(
      ({ key, value = "", effect }) => [`taint ${key}:${effect}`, value] as const,
    ),
  ]);
}

/** In the notation of `plannedChanges`, but from what the API server holds. */
function difference(before: Node, after: Node): string[] {
  const [old, now] = [entriesOf(before), entriesOf(after)];
  return [
    ...[...old.keys()].filter((key) => !now.has(key)).map((key) => `-${key}`),
    ...[...now].filter(([key, value]) => old.get(key) !== value).map((entry) => entry.join("=")),
  ].sort();
}

it("shows exactly what run --once then changes, and nothing afterwards", async () => {
  await fleet.joinMany(30, (index) => ({
    spot: index % 2 === 0,
    type: index % 5 === 0 ? "g5.xlarge" : "m5.large",
    nodeGroup: `group-${index % 3}`,
    tags: { Team: index % 4 === 0 ? null : `Team ${index % 4}` },
    labels: { team: index % 7 === 0 ? "theirs" : null },
    taints: index % 6 === 0 ? [GATE] : [],
  }));
  aws.setTags("eks-group-0", { "aws.eks.node/taints": "a=b:NoSchedule,c:NoSchedul" });
  aws.setTags("eks-group-1", { "aws.eks.node/labels": "a=b,bad key" });

  for (const next of [config, { labels: [{ name: "team", value: "all" }] }]) {
    const before = await kube.nodes();
    proxy.forgetRequests();
    const planned = await sandbox.run(["plan", "-o", "json"], { config: next });
    expect(planned.code).toBe(1);
    expect(proxy.writes("nodes")).toEqual([]);

    await sandbox.run(["run", "--once"], { config: next });
    const made = (await kube.nodes()).map((node, index) => [
      node.metadata.name,
      difference(before[index]!, node),
    ]);
    expect(Object.fromEntries(made)).toEqual(plannedChanges(planned));
    expect(await sandbox.run(["plan"], { config: next })).toMatchObject({
      code: 0,
      stdout: expect.stringContaining("No changes to 30 nodes."),
    });
  }
});

it("fails where AWS denies the call, instead of finding nothing to change, and asks once", async () => {
  await fleet.join();
  aws.inject({ kind: "unauthorized" });
  expect(await sandbox.run(["plan"])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("incomplete"),
  });
  expect(aws.callsTo("DescribeInstances")).toHaveLength(1);
});

it("fails in the wrong AWS account, and says whose credentials it used", async () => {
  await fleet.joinMany(2, { ready: false });
  aws.instances.clear();
  expect(await sandbox.run(["plan"])).toMatchObject({
    code: 2,
    stderr: expect.stringMatching(
      /instance was not found .* and 1 more; .*AWS_ACCESS_KEY_ID.* another AWS account/,
    ),
  });
});

it.each(["plan", "explain", "status", "adopt", "init"])(
  "%s outlasts a 429 on each kind of request, and a throttle from EC2",
  async (command) => {
    const { name } = await fleet.join({
      labels: { "eks.amazonaws.com/capacityType": "ON_DEMAND" },
    });
    const faults = ["nodes", "configmaps", "leases"].map((resource) =>
      proxy.inject({ kind: "status", status: 429, times: 1, match: { resource } }),
    );
    const throttle = aws.inject({ kind: "throttle", times: 1 });
    const args = command === "explain" ? [command, name] : [command];
    const result = await sandbox.run(args, command === "adopt" ? { config: "gate: {}" } : {});
    expect(result).toMatchObject({ code: 0 });
    expect([faults[0].hits, throttle.hits]).toEqual([1, 1]);
  },
);

describe.skipIf(!(await hasTools("kube-controller-manager")))("workloads", () => {
  const PODS = "/api/v1/namespaces/default/pods";
  const DAEMON_SETS = "/apis/apps/v1/namespaces/default/daemonsets";
  const containers = [{ name: "main", image: "none" }];
  const toleration = fc
    .record(
      {
        key: fc.constantFrom("a", "b", "other"),
        operator: fc.constantFrom("Exists", "Equal"),
        value: fc.constantFrom("x", "y"),
        effect: fc.constantFrom("NoExecute", "NoExecute", "NoSchedule"),
        tolerationSeconds: fc.constantFrom(-1, 0, 2, 3600),
      },
      { requiredKeys: [] },
    )
    .filter(
      // What the API server accepts.
      ({ key, operator, value, effect, tolerationSeconds }) =>
        (operator === "Exists" ? !value : Boolean(key)) &&
        (tolerationSeconds === undefined || effect === "NoExecute"),
    );

  it("that plan says are evicted are exactly those that the controller manager evicts", async () => {
    const on = (kind: string) => `tags["Kind"].contains("${kind}")`;
    const nodes = await fleet.joinMany(4, (index) => ({
      tags: { Kind: ["a", "b", "ab", "none"][index] },
    }));
    await sandbox.run(["run", "--once"], {
      config: { labels: [{ name: "agent", value: "wanted" }] },
    });
    await sandbox.cluster.backdateNodes();
    const samples = await fc.sample(fc.array(toleration, { maxLength: 4 }), {
      seed: 1,
      numRuns: 120,
    });
    await concurrently([...samples.entries()], 8, ([index, tolerations]) =>
      kube.create(PODS, {
        metadata: { name: `pod-${index}` },
        spec: { nodeName: nodes[index % 4].name, containers, tolerations },
      }),
    );
    const nodeSelectorTerms = [{ matchExpressions: [{ key: "agent", operator: "Exists" }] }];
    const affinity = {
      nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms } },
    };
    const labels = { app: "agent" };
    const template = {
      metadata: { labels },
      spec: { containers, affinity, tolerations: [{ operator: "Exists" }] },
    };
    await kube.create(DAEMON_SETS, {
      metadata: { name: "agent" },
      spec: { selector: { matchLabels: labels }, template },
    });
    onTestFinished(() => kube.delete(DAEMON_SETS));
    await sandbox.cluster.startScheduler();
    await sandbox.cluster.startControllerManager([
      "taint-eviction-controller",
      "daemonset-controller",
    ]);
    const running = async () =>
      (await kube.list(PODS))
        .filter(({ metadata, spec }) => spec.nodeName && !metadata.deletionTimestamp)
        .map(({ metadata }) => metadata.name);
    await expect.poll(running, { timeout: 60_000 }).toHaveLength(124);
    const before = await running();

    const rules = {
      labels: [{ name: "agent", value: "wanted", when: 'tags["Kind"] != "none"' }],
      taints: [
        { name: "a", value: "x", effect: "NoExecute", when: on("a") },
        { name: "b", effect: "NoExecute", when: on("b") },
      ],
      safety: { max_disrupted: 0 },
    };
    const planned = await sandbox.run(["plan", "-o", "json", "--fail-on", "evictions"], {
      ...asAdmin,
      config: rules,
    });
    expect(planned.code).toBe(1);
    const evictions = JSON.parse(planned.stdout).workloads.hurt.flatMap((each) => each.evictions);
    expect(new Set(evictions.map(({ afterSeconds }) => afterSeconds))).toEqual(
      new Set([0, 2, 3600]),
    );
    const expected = evictions
      .filter(({ afterSeconds }) => afterSeconds <= 2)
      .map(({ pod }) => pod);
    expect(expected.filter((pod) => pod.startsWith("agent-"))).toHaveLength(1);

    const safety = { max_disrupted: "100%", max_evicted: "100%" };
    await sandbox.run(["run", "--once"], { config: { ...rules, safety } });
    // Those with two seconds go last, so by then every other eviction has happened.
    const evicted = async () => {
      const left = await running();
      return before.filter((pod) => !left.includes(pod)).sort();
    };
    await expect.poll(evicted, { timeout: 60_000 }).toEqual(expected.sort());
  });

  it("are the same from the API server's protobuf as from its JSON in a file", async () => {
    const annotations = { "eks-node-labeler/managed": '{"v":1,"labels":["team"]}' };
    const [first, second] = await fleet.joinMany(2, { labels: { team: "ml" }, annotations });
    await sandbox.cluster.backdateNodes();
    const term = {
      matchExpressions: [{ key: "team", operator: "In", values: ["web", "ml"] }],
      matchFields: [{ key: "metadata.name", operator: "NotIn", values: [second.name] }],
    };
    const affinity = {
      nodeAffinity: {
        requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms: [term] },
      },
    };
    const selecting = { nodeName: first.name, nodeSelector: { team: "ml" } };
    const ownerReferences = [
      { apiVersion: "apps/v1", kind: "ReplicaSet", name: "web-5d", uid: "1", controller: true },
    ];
    for (const [metadata, spec] of [
      [{ name: "web-5d-1", labels: { "pod-template-hash": "5d" }, ownerReferences }, selecting],
      [{ name: "affine" }, { nodeName: first.name, affinity }],
      [{ name: "done" }, selecting],
      [{ name: "going" }, selecting],
    ])
      await kube.create(PODS, { metadata, spec: { containers, ...spec } });
    await kube.patch(`${PODS}/done/status`, { status: { phase: "Succeeded" } });
    await kube.text("DELETE", `${PODS}/going`);

    const pods = (await kube.list(PODS)).map((pod) => ({ ...pod, kind: "Pod" }));
    const files = {
      nodes: JSON.stringify({ items: [...(await kube.nodes()), ...pods] }),
      instances: JSON.stringify([...aws.instances.values()]),
    };
    const hurt = async (...args: string[]) =>
      JSON.parse(
        (
          await sandbox.run(["plan", "-o", "json", ...args], {
            ...asAdmin,
            files,
            config: "gate: {}",
          })
        ).stdout,
      ).workloads.hurt;
    const live = await hurt();
    expect(live).toMatchObject([
      { kind: "Deployment", namespace: "default", name: "web", nodes: { lost: 2, left: 0 } },
      { kind: "Pod", name: "affine", nodes: { lost: 1, left: 0 } },
    ]);
    expect(await hurt("--nodes", "nodes", "--instances", "instances")).toEqual(live);
  });

  it("are read only for a disruptive change, and a denial is said, never taken for none", async () => {
    await fleet.join();
    await sandbox.cluster.backdateNodes();
    await sandbox.run(["plan"], { config: { labels: [{ name: "new" }] } });
    expect(proxy.matching({ resource: "pods" })).toEqual([]);

    const options = { config: { taints: [{ name: "a", effect: "NoExecute" }] } };
    expect(await sandbox.run(["plan", "--fail-on", "evictions"], options)).toMatchObject({
      code: 2,
      stdout: expect.stringContaining("Pods were not checked, because you may not list pods"),
    });
  });
});

it.skipIf(!(await hasTools("moto_server", "aws", "kubectl")))(
  "plans offline from kubectl's and the AWS CLI's output as it does live",
  async () => {
    const moto = await startMoto();
    onTestFinished(async () => {
      await moto.stop();
    });
    const ec2 = new EC2(clientConfig(moto.endpoint));
    const { Images } = await ec2.describeImages({ Owners: ["amazon"] });
    await ec2.createLaunchTemplate({
      LaunchTemplateName: "gpu",
      LaunchTemplateData: { ImageId: Images?.[0]?.ImageId, InstanceType: "g4dn.xlarge" },
    });
    await new AutoScaling(clientConfig(moto.endpoint)).createAutoScalingGroup({
      AutoScalingGroupName: "gpu",
      LaunchTemplate: { LaunchTemplateName: "gpu", Version: "1" },
      MinSize: 2,
      MaxSize: 2,
      AvailabilityZones: ["us-east-1a"],
      Tags: [
        { Key: "Team", Value: "Données & ML", PropagateAtLaunch: true },
        { Key: "aws.eks.node/labels", Value: "from=group", PropagateAtLaunch: false },
      ],
    });
    const { Reservations = [] } = await ec2.describeInstances();
    for (const instance of Reservations.flatMap(({ Instances = [] }) => Instances))
      await fleet.register({ manifest: nodeFor(instance) });

    const awsEndpoint = moto.endpoint;
    const output = async (name: "aws" | "kubectl", args: string) =>
      (await sandbox.run(args.split(" "), { command: [await tool(name)], awsEndpoint })).stdout;
    const files = {
      nodes: await output("kubectl", "get nodes -o json"),
      instances: await output("aws", "ec2 describe-instances"),
      types: await output("aws", "ec2 describe-instance-types --instance-types g4dn.xlarge"),
      groups: await output("aws", "autoscaling describe-auto-scaling-groups"),
    };
    const live = await sandbox.run(["plan", "-o", "json"], { config, awsEndpoint });
    proxy.forgetRequests();
    const args =
      "plan -o json --nodes nodes --instances instances --instances types --instances groups";
    const offline = await sandbox.run(args.split(" "), { config, files });

    expect(offline).toMatchObject({ code: 1, stderr: "", stdout: live.stdout });
    const expected = [
      "label cpus=4",
      "label from=group",
      "label team=Donn-es-ML",
      "taint gpu:NoSchedule=",
    ];
    expect(Object.values(plannedChanges(offline))).toEqual([
      expect.arrayContaining(expected),
      expect.arrayContaining(expected),
    ]);
    expect([...proxy.requests, ...aws.calls]).toEqual([]);
  },
);

describe("with no config named", () => {
  async function deploy(namespace: string, label: string, text: string) {
    const path = `/api/v1/namespaces/${namespace}/configmaps`;
    const labels = { [`app.kubernetes.io/${label}`]: "eks-node-labeler" };
    await kube.create(path, { metadata: { name: "mine", labels }, data: { "config.yaml": text } });
    onTestFinished(() => kube.delete(`${path}/mine`));
  }

  it("uses the deployed one and says so, or none where it may not be read", async () => {
    await fleet.join();
    expect((await sandbox.run(["plan"], asAdmin)).stderr).toContain("none is deployed");

    await deploy("kube-system", "name", "labels: [{ name: deployed, value: x }]");
    expect(await sandbox.run(["plan"], asAdmin)).toMatchObject({
      code: 1,
      stdout: expect.stringContaining("+ label deployed=x"),
      stderr: "Using the deployed config, from the ConfigMap kube-system/mine.\n",
    });
    expect(await sandbox.run(["plan"])).toMatchObject({
      code: 1,
      stdout: expect.not.stringContaining("deployed=x"),
      stderr: expect.stringContaining("you may not list ConfigMaps"),
    });
  });

  it("does not choose between two installs", async () => {
    await deploy("kube-system", "name", "{}");
    await deploy("default", "part-of", "owner: other");
    expect(await sandbox.run(["plan"], asAdmin)).toMatchObject({
      code: 2,
      stderr: expect.stringContaining("(kube-system/mine, default/mine)"),
    });
  });
});
