import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { hasTools, nodeFor, runProgram, startSandbox } from "../sandbox/index.ts";
import { CONFIGURED_STATUS, WORKERS } from "./support/node-groups.ts";

const config = { node_groups: [WORKERS] };

function node(name, spec = {}, InstanceType = "m6i.2xlarge") {
  const Tags = [{ Key: "eks:nodegroup-name", Value: "workers" }];
  return nodeFor(
    { InstanceId: "i-0abc", InstanceType, Tags, Placement: { AvailabilityZone: "us-east-1a" } },
    { name, ...spec },
  );
}

function verify(items, groups = [WORKERS], ...args) {
  const files = { "nodes.json": JSON.stringify({ apiVersion: "v1", kind: "List", items }) };
  return runProgram(["verify", "--nodes", "nodes.json", ...args], {
    config: { node_groups: groups },
    files,
  });
}

describe("offline", () => {
  test("the reported case: exact figures, and the AMI's defaults as the cause", async () => {
    const { code, stdout } = await verify([
      node("a"),
      node("b"),
      node("c", { status: CONFIGURED_STATUS }),
    ]);
    expect(code).toBe(1);
    expect(stdout).toMatchInlineSnapshot(`
      "workers: 2 of 3 nodes not as configured

        2 nodes, m6i.2xlarge: a, b
                             EXPECTED     ACTUAL
          pods               40           58           differs
          cpu                6500m        7910m        differs
          memory             30649812Ki   31295956Ki   differs
          ephemeral-storage  92330453652  95551679124  differs
          Cause: The nodes run the AMI's defaults: none of the group's kubelet settings took effect.
          Fix:   Put the output of \`user-data workers\` in the group's launch template, and replace the nodes.

        1 node, m6i.2xlarge: c
                             EXPECTED     ACTUAL
          pods               40           40
          cpu                6500m        6500m
          memory             30649812Ki   30649812Ki
          ephemeral-storage  92330453652  92330453652

      0 of 1 group passed. Add --aws to trace each difference to its launch template.
      "
    `);
  });

  test("passes once the node shows them", async () => {
    const { code, stdout } = await verify(
      [node("a", { status: CONFIGURED_STATUS })],
      [WORKERS],
      "-o",
      "json",
    );
    expect(code).toBe(0);
    expect(JSON.parse(stdout)).toMatchObject({
      ok: true,
      groups: [{ status: "ok", results: [{ nodes: ["a"], causes: [] }] }],
    });
  });

  test("a managed group of t3.medium and m5.xlarge expects 17 pods on both, and says why", async () => {
    const statusOf = (cpu, cpuLeft, reservedMi) => ({
      capacity: { ...CONFIGURED_STATUS.capacity, cpu, memory: "4000Mi", pods: "17" },
      allocatable: {
        cpu: cpuLeft,
        memory: `${3900 - reservedMi}Mi`,
        "ephemeral-storage": "95551679124",
        pods: "17",
      },
    });
    const nodes = [
      node("small", { status: statusOf("2", "1930m", 442) }, "t3.medium"),
      node("large", { status: statusOf("4", "3920m", 893) }, "m5.xlarge"),
    ];
    const { code, stdout } = await verify(nodes, [
      { name: "workers", instance_types: ["t3.medium", "m5.xlarge"] },
    ]);
    expect(code).toBe(0);
    expect(stdout.match(/pods +17 +17/g)).toHaveLength(2);
    expect(stdout).toMatch(/smallest limit among its instance types.*17, for t3\.medium/);
  });

  test("a group that matches no node is not a pass", async () => {
    const labels = { "eks.amazonaws.com/nodegroup": "workers-20270101" };
    const { code, stdout } = await verify([node("a", { labels, status: CONFIGURED_STATUS })]);
    expect(code).toBe(1);
    expect(stdout).toContain("no node matches");
    expect(stdout).toContain("selector: eks.amazonaws.com/nodegroup=workers-20270101");
  });

  test("checks only the groups named", async () => {
    const nodes = [node("a", { status: CONFIGURED_STATUS })];
    expect((await verify(nodes, [WORKERS, { name: "idle" }], "workers")).code).toBe(0);
  });

  test("with no node_groups, shows what each group runs and the nodes that differ from it", async () => {
    const tuned = ["a", "b"].map((name) => node(name, { status: CONFIGURED_STATUS }));
    const { code, stdout } = await verify([...tuned, node("c")], []);
    expect(code).toBe(1);
    expect(stdout).toMatchInlineSnapshot(`
      "workers: 3 nodes
        NODES  TYPE         OS                 PODS  RESERVED CPU  MEMORY  STORAGE
        2      m6i.2xlarge  Amazon Linux 2023  40    1500m         1624Mi  14335Mi
        1      m6i.2xlarge  Amazon Linux 2023  58    90m           993Mi   11263Mi  differs in pods, cpu, memory, ephemeral-storage: c

      Different from the rest of their group: 1 node. State node_groups in a config to check nodes against it.
      "
    `);
    expect((await verify(tuned, [])).code).toBe(0);
  });

  test("text from a node cannot drive the terminal", async () => {
    const labels = { pool: "\u001b[2J", "node.kubernetes.io/instance-type": "\u001b[2J" };
    const { stdout } = await verify(
      [node("\u001b[2J", { labels })],
      [{ ...WORKERS, labels: [{ name: "pool" }] }],
    );
    expect(stdout.match(/\\u001b/g)).toHaveLength(3);
    expect(stdout).not.toContain("\u001b");
  });
});

describe.skipIf(!(await hasTools("kube-apiserver", "etcd")))("against a cluster", () => {
  let sandbox;
  beforeAll(async () => (sandbox = await startSandbox()));
  afterAll(() => sandbox?.stop());

  test("needs only to list nodes, and keeps its verdict when AWS cannot explain", async () => {
    const { kubeconfig } = await sandbox.serviceAccount({
      rules: [{ apiGroups: [""], resources: ["nodes"], verbs: ["list"] }],
    });
    const run = (...args) => sandbox.run(["verify", ...args], { config, kubeconfig });
    await sandbox.fleet.join({ status: CONFIGURED_STATUS });
    expect(await run()).toMatchObject({ code: 0, stderr: "" });

    await sandbox.fleet.join();
    expect((await run("--no-aws")).code).toBe(1);
    expect(sandbox.aws.calls).toHaveLength(0);

    // The simulator has no DescribeInstanceAttribute.
    const { code, stdout } = await run();
    expect(code).toBe(1);
    expect(stdout).toContain("1 of 2 nodes not as configured");
    expect(stdout).toMatch(/AWS could not say why: ec2:DescribeInstanceAttribute/);
  });

  test("outlasts a throttle, and does not retry a denial", async () => {
    await sandbox.reset();
    await sandbox.fleet.join();
    sandbox.aws.handle("DescribeInstanceAttribute", () => ({}));
    const run = async () =>
      (
        await sandbox.run(["verify"], {
          config: {
            node_groups: [{ ...WORKERS, kind: "karpenter", selector: "kubernetes.io/os" }],
          },
        })
      ).stdout;

    sandbox.aws.inject({ kind: "throttle", action: "DescribeInstanceAttribute", times: 1 });
    expect(await run()).toContain("never delivered");
    expect(sandbox.aws.callsTo("DescribeInstanceAttribute")).toHaveLength(2);

    sandbox.aws.inject({ kind: "unauthorized", action: "DescribeInstanceAttribute" });
    expect(await run()).toContain("AWS could not say why");
    expect(sandbox.aws.callsTo("DescribeInstanceAttribute")).toHaveLength(3);
  });
});
