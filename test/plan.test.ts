import { AutoScaling } from "@aws-sdk/client-auto-scaling";
import { EC2 } from "@aws-sdk/client-ec2";
import { afterAll, beforeEach, describe, expect, it, onTestFinished } from "vitest";
import {
  clientConfig,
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

it("fails where AWS cannot be read, instead of finding nothing to change", async () => {
  await fleet.join();
  aws.inject({ kind: "unauthorized" });
  expect(await sandbox.run(["plan"])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("incomplete"),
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
  const asAdmin = { kubeconfig: sandbox.cluster.adminKubeconfig };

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
