import { AutoScaling } from "@aws-sdk/client-auto-scaling";
import { EC2 } from "@aws-sdk/client-ec2";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { parse } from "yaml";
import {
  clientConfig,
  CLUSTER_NAME,
  hasTools,
  scratchDirectory,
  startMoto,
  startSandbox,
} from "../sandbox/index.ts";
import { readScalingGroups } from "../src/cli/inputs/scaling-groups.ts";
import { openSources, survey } from "../src/cli/inputs/survey.ts";
import { renderHints } from "../src/cli/output/hints.ts";
import { autoscalerHints } from "../src/plan/hints.ts";
import { policyOf } from "./support/planning.ts";
import { runOffline, snapshotOf } from "./support/snapshots.ts";
import { tofuFor } from "./support/tofu.ts";

const TEMPLATE = "k8s.io/cluster-autoscaler/node-template";
const CAPACITY_TYPE = "eks.amazonaws.com/capacityType";
const ROLE = { name: "role", value: "worker" };
const GPU = { name: "gpu", effect: "NoSchedule", when: "has(instanceType.GpuInfo)" };
const PER_INSTANCE = [
  { name: "ami", value: "instance.ImageId" },
  { name: "id", value: "instance.InstanceId" },
  { name: "name", expr: "node.name" },
];
const ZONE = { name: "zone", value: "instance.Placement.AvailabilityZone" };

const groupOf = (name, tags = {}, rest = {}) => ({
  AutoScalingGroupName: name,
  MinSize: 0,
  AvailabilityZones: ["us-east-1a"],
  Tags: Object.entries({ [`kubernetes.io/cluster/${CLUSTER_NAME}`]: "owned", ...tags }).map(
    ([Key, Value]) => ({ Key, Value, PropagateAtLaunch: !Key.startsWith(TEMPLATE) }),
  ),
  ...rest,
});
const mixing = (types, OnDemandPercentageAboveBaseCapacity = 100) => ({
  MixedInstancesPolicy: {
    LaunchTemplate: { Overrides: types.map((InstanceType) => ({ InstanceType })) },
    InstancesDistribution: { OnDemandPercentageAboveBaseCapacity },
  },
});

/** A snapshot in which `groups` are added to those of the fleet, or replace them. */
function filesOf(fleet, groups = []) {
  const files = snapshotOf(fleet);
  const aws = JSON.parse(files["aws.json"]);
  aws.AutoScalingGroups.push(...groups);
  return { ...files, "aws.json": JSON.stringify(aws) };
}

/** What the command works out, without the cost of starting it. */
async function hintsFor(config, fleet, groups = []) {
  const scratch = scratchDirectory();
  const [nodes, aws] = Object.entries(filesOf(fleet, groups)).map(([name, text]) => {
    writeFileSync(join(scratch.path, name), text);
    return join(scratch.path, name);
  });
  try {
    const policy = await policyOf(config);
    const sources = await openSources({ nodes, instances: [aws] });
    const surveyed = (await survey(policy, sources, () => true)).nodes;
    const { described, errors } = await readScalingGroups(policy, surveyed, sources.lookups);
    expect(errors).toEqual([]);
    const hints = autoscalerHints(policy, surveyed, described);
    const group = (name) => {
      const { tags, leftOut } = hints.groups.find((each) => each.group === name);
      return {
        tags: Object.entries(tags).map(
          ([key, value]) => `${key.slice(TEMPLATE.length + 1)}=${String(value)}`,
        ),
        leftOut: leftOut.map(({ key, why }) => `${key} ${why}`),
      };
    };
    return { ...hints, group, text: renderHints(hints).join("\n") };
  } finally {
    await scratch.remove();
  }
}

describe("hints for an Auto Scaling group", () => {
  it("leave out what differs by instance, even where one node runs", async () => {
    const config = { labels: [ROLE, ZONE, ...PER_INSTANCE] };
    const wide = groupOf("wide", {}, { AvailabilityZones: ["us-east-1a", "us-east-1b"] });
    const hints = await hintsFor(config, [{}, { group: "wide" }], [wide]);
    const varying = ["ami varies", "id varies", "name varies"];
    expect(hints.group("eks-workers")).toEqual({
      tags: ["label/role=worker", "label/zone=us-east-1a"],
      leftOut: varying,
    });
    expect(hints.group("wide")).toEqual({
      tags: ["label/role=worker"],
      leftOut: [...varying, "zone varies"],
    });
    expect(hints.clusterAutoscalerFlags).toEqual(
      ["ami", "id", "name", "zone"].map((key) => `--balancing-ignore-label=${key}`),
    );
  });

  it("hold for every type and capacity that the group can launch, not only for today's", async () => {
    const config = { labels: [{ name: "market", expr: "capacityType" }], taints: [GPU] };
    const fleet = ["gpus", "mixed"].map((group) => ({ group, type: "g5.xlarge", spot: true }));
    const hints = await hintsFor(config, fleet, [
      groupOf("gpus", {}, mixing(["g5.xlarge", "g4dn.xlarge"], 0)),
      groupOf("mixed", {}, mixing(["g5.xlarge", "m5.large"], 50)),
    ]);
    expect(hints.group("gpus").tags).toEqual(["label/market=SPOT", "taint/gpu=:NoSchedule"]);
    expect(hints.group("mixed")).toEqual({
      tags: [],
      leftOut: ["market varies", "gpu:NoSchedule varies"],
    });
  });

  it("cover this cluster's empty groups, as far as the rules allow", async () => {
    const config = {
      labels: [
        ROLE,
        { name: "team", expr: 'tags["Team"]' },
        { name: "vpc", value: "instance.VpcId" },
      ],
      taints: [GPU],
      from_tags: { lists: true },
    };
    const hints = await hintsFor(
      config,
      [{}],
      [
        groupOf(
          "gpus",
          { Team: "ml", "aws.eks.node/taints": "t=v:NoExecute" },
          mixing(["g5.xlarge"]),
        ),
        groupOf("plain"),
        { ...groupOf("other-cluster"), Tags: [] },
      ],
    );
    expect(hints.groups.map(({ group }) => group)).toEqual(["eks-workers", "gpus", "plain"]);
    expect(hints.group("gpus")).toEqual({
      tags: [
        `label/${CAPACITY_TYPE}=ON_DEMAND`,
        "label/role=worker",
        "label/team=ml",
        "taint/gpu=:NoSchedule",
        "taint/t=v:NoExecute",
      ],
      leftOut: ["vpc needs-a-node"],
    });
    expect(hints.group("plain")).toEqual({
      tags: ["label/role=worker"],
      leftOut: [CAPACITY_TYPE, "team", "vpc", "gpu:NoSchedule"].map((key) => `${key} needs-a-node`),
    });
  });

  it("are missing only where the group lacks them and can be empty", async () => {
    const config = {
      from_tags: { lists: true, cluster_autoscaler: true, group_tags: true },
    };
    const withHint = (value) => ({
      "aws.eks.node/labels": "a=new",
      [`${TEMPLATE}/label/a`]: value,
    });
    const hints = await hintsFor(
      config,
      ["right", "stale", "never-empty"].map((group) => ({ group })),
      [
        groupOf("right", { ...withHint("new"), [`${TEMPLATE}/taint/t`]: "true:NO_SCHEDULE" }),
        groupOf("stale", withHint("old")),
        groupOf("never-empty", withHint("old"), { MinSize: 1 }),
      ],
    );
    expect(hints.groupTags).toEqual([{ group: "stale", tags: { [`${TEMPLATE}/label/a`]: "new" } }]);
    expect(hints.group("right").tags).toEqual(["label/a=new"]);
    expect(hints.warnings).toEqual([
      expect.stringContaining(`group right, cluster-autoscaler ignores tag ${TEMPLATE}/taint/t`),
    ]);
  });

  it("leave out a key that would make too long a tag", async () => {
    const name = `${"d".repeat(40)}.com/${"n".repeat(50)}`;
    const hints = await hintsFor({ labels: [{ name }] }, [{}]);
    expect(hints.group("eks-workers")).toEqual({ tags: [], leftOut: [`${name} too-long`] });
  });

  it("give a flag for the gate only where its key lacks the startup prefix", async () => {
    expect((await hintsFor({ gate: {} }, [{}])).clusterAutoscalerFlags).toEqual([]);
    expect((await hintsFor({ gate: { taint: "wait" } }, [{}])).clusterAutoscalerFlags).toEqual([
      "--startup-taint=wait",
    ]);
  });

  it("warn of a pin inside a group", async () => {
    const hints = await hintsFor({ pins: [{ name: "db" }] }, [{ labels: { db: "true" } }, {}]);
    expect(hints.text).toContain(
      "may expect new nodes of the group eks-workers to carry the pin db",
    );
    expect(hints.clusterAutoscalerFlags).toEqual(["--balancing-ignore-label=db"]);
  });
});

describe("advice for a NodePool", () => {
  const config = {
    labels: [
      { name: "a", value: "yes" },
      { name: "eks.amazonaws.com/team", value: "x" },
      { name: "node-restriction.kubernetes.io/pci", value: "true" },
      { name: "node-role.kubernetes.io/worker" },
      { name: "type", value: "instance.InstanceType" },
      ZONE,
      ...PER_INSTANCE,
    ],
    taints: [GPU, { name: "t", value: "v", effect: "NoSchedule" }],
    gate: { taint: "wait" },
  };
  const inPool = (pool, labels = {}) => ({
    group: null,
    type: "g5.xlarge",
    labels: { "karpenter.sh/nodepool": pool, [CAPACITY_TYPE]: "ON_DEMAND", ...labels },
  });
  const AUTO = { "eks.amazonaws.com/compute-type": "auto" };

  it("offers only what holds for any node of the pool, and says that it replaces them", async () => {
    const { nodePools, text, clusterAutoscalerFlags } = await hintsFor(config, [inPool("main")]);
    expect(nodePools).toMatchObject([
      {
        replacesNodes: true,
        labelsFromKarpenter19: { "node-role.kubernetes.io/worker": "" },
        undeclarableLabels: ["ami", "id", "name", "type", "zone"],
        undeclarableTaints: ["gpu:NoSchedule"],
      },
    ]);
    expect(text).toContain("replaces every node of the pool");
    const [, pasted] = /lacks of:\n((?: {4}.*\n)+)/.exec(text);
    expect(parse(pasted, { version: "1.1" })).toEqual({
      metadata: {
        labels: {
          a: "yes",
          "eks.amazonaws.com/team": "x",
          "node-restriction.kubernetes.io/pci": "true",
        },
      },
      spec: {
        taints: [{ key: "t", value: "v", effect: "NoSchedule" }],
        startupTaints: [{ key: "wait", effect: "NoSchedule" }],
      },
    });
    expect(clusterAutoscalerFlags).toEqual([]);
  });

  it("edits none of Auto Mode's own pools, and uses no domain that it refuses", async () => {
    const fleet = [inPool("general-purpose", AUTO), inPool("mine", AUTO)];
    const [builtIn, mine] = (await hintsFor(config, fleet)).nodePools;
    expect(builtIn).toMatchObject({
      isBuiltIn: true,
      replacesNodes: false,
      taints: [],
      startupTaints: [],
    });
    expect(builtIn.labels).toEqual({});
    expect(Object.keys({ ...mine.labels, ...mine.labelsFromKarpenter19 })).toEqual([
      "a",
      "node-restriction.kubernetes.io/pci",
    ]);
  });

  it("asks for nothing that the pool's nodes come with", async () => {
    const { nodePools, text } = await hintsFor({ labels: [ROLE] }, [
      inPool("main", { role: "worker" }),
    ]);
    expect(nodePools).toMatchObject([{ replacesNodes: false }]);
    expect(text).not.toContain("NodePool");
  });
});

describe("the command", () => {
  it("lets no name control the terminal, and keeps its field in plan's JSON", async () => {
    const hostile = "evil\x1b[2J\x9b2J\r\u202e\nforged line";
    const options = {
      config: { labels: [ROLE] },
      files: filesOf([
        { group: hostile },
        { group: null, labels: { "karpenter.sh/nodepool": hostile } },
      ]),
    };
    const { code, stdout } = await runOffline(["hints"], options);
    expect([code, stdout]).toEqual([1, expect.stringContaining("evil\\u001b")]);
    expect(stdout).not.toMatch(/[^\n -~]|^\s*forged/m);

    const { autoscalers } = JSON.parse((await runOffline(["plan", "-o", "json"], options)).stdout);
    expect(autoscalers.groupTags).toEqual([
      { group: hostile, tags: { [`${TEMPLATE}/label/role`]: "worker" } },
    ]);
  });

  it("prints no resources where a group could not be read, and names the command", async () => {
    const files = snapshotOf([{}]);
    const { Reservations } = JSON.parse(files["aws.json"]);
    const result = await runOffline(["hints", "-o", "terraform"], {
      config: { labels: [ROLE] },
      files: { ...files, "aws.json": JSON.stringify({ Reservations }) },
    });
    expect(result).toMatchObject({
      code: 2,
      stdout: "",
      stderr: expect.stringContaining("aws autoscaling describe-auto-scaling-groups"),
    });
  });
});

describe.skipIf(!(await hasTools("moto_server", "tofu")))("with OpenTofu and moto", () => {
  it("prints resources that validate, apply as written, and end the exit code of 1", async ({
    onTestFinished,
  }) => {
    const [moto, sandbox] = await Promise.all([startMoto(), startSandbox()]);
    const scratch = scratchDirectory();
    onTestFinished(async () => {
      await Promise.all([moto.stop(), sandbox.stop(), scratch.remove()]);
    });
    const ec2 = new EC2(clientConfig(moto.endpoint, "us-east-1"));
    const scaling = new AutoScaling(clientConfig(moto.endpoint, "us-east-1"));
    const [{ ImageId }] = (await ec2.describeImages({ Owners: ["amazon"] })).Images;
    await ec2.createLaunchTemplate({
      LaunchTemplateName: "nodes",
      LaunchTemplateData: { ImageId, InstanceType: "m5.large" },
    });
    const names = ['a "b" ${c} $${d} %{ if e } \\n é', "a.b", "a_b"];
    for (const name of names) {
      await scaling.createAutoScalingGroup({
        ...groupOf(name),
        MaxSize: 1,
        LaunchTemplate: { LaunchTemplateName: "nodes", Version: "1" },
      });
    }
    const options = {
      config: {
        cluster_name: CLUSTER_NAME,
        labels: [ROLE],
        taints: [{ name: "t", effect: "NoSchedule" }],
      },
      awsEndpoint: moto.endpoint,
      env: { AWS_REGION: "us-east-1" },
    };
    const before = await sandbox.run(["hints", "-o", "terraform"], options);
    expect(before).toMatchObject({ code: 1, stderr: "" });

    const files = {
      "hints.tf": before.stdout,
      "aws.tf": 'provider "aws" {\n  region = "us-east-1"\n}\n',
    };
    const tofu = await tofuFor(undefined, scratch.path, files, moto.endpoint);
    onTestFinished(tofu.stop);
    await tofu("fmt", "-check");
    await tofu("validate");
    await tofu("apply", "-auto-approve");

    const { AutoScalingGroups } = await scaling.describeAutoScalingGroups({});
    const hintsOn = ({ Tags }) => Tags.filter(({ Key }) => Key.startsWith(TEMPLATE)).length;
    expect(AutoScalingGroups.map(hintsOn)).toEqual([2, 2, 2]);
    const after = await sandbox.run(["hints", "-o", "terraform"], options);
    expect(after).toMatchObject({ code: 0, stdout: before.stdout });
  }, 180_000);
});
