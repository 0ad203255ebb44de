import { afterAll, beforeEach, describe, expect, it } from "vitest";
import { concurrently, freePort, NODES, startSandbox, type Node } from "../sandbox/index.ts";
import { UNINITIALIZED_TAINT } from "../src/model/taints.ts";
import { taintsOf } from "./support/node-state.ts";
import { GATE } from "./support/planning.ts";

const sandbox = await startSandbox({ scheduler: true });
const { kube, fleet, aws, proxy } = sandbox;
beforeEach(() => sandbox.reset());
afterAll(() => sandbox.stop());

const PODS = "/api/v1/namespaces/default/pods";
const GATED = `${GATE.key}:NoSchedule`;
const DEDICATED = "dedicated=batch:NoSchedule";
const config = { from_tags: { lists: true } };
const tags = { "aws.eks.node/labels": "pool=batch", "aws.eks.node/taints": DEDICATED };
const taints = async (name: string) => taintsOf(await kube.node(name));

describe("with a real scheduler", () => {
  const JOINS = 200;
  const slowly = { timeout: 90_000, interval: 500 };

  const createPod = (name: string, tolerations: object[] = []) =>
    kube.create(PODS, {
      metadata: { name },
      spec: { containers: [{ name: "app", image: "app" }], tolerations },
    });
  const bound = async () =>
    (await kube.list(`${PODS}?fieldSelector=spec.nodeName!=`)).map(({ metadata }) => metadata.name);
  const settled = async () =>
    (await kube.nodes()).filter((node) => taintsOf(node).join() === DEDICATED).length;

  async function joinBesidePendingPods(gated: boolean) {
    aws.latencyMs = 100;
    await sandbox.start([], { config });
    await concurrently([1, 2, 3, 4, 5], 5, (index) => createPod(`intolerant-${index}`));
    const spec = { tags, taints: gated ? [GATE] : [], bytes: 0 };
    await concurrently(Array.from({ length: JOINS }), 8, () => fleet.join(spec));
  }

  /** This pod's binding shows that the scheduler is at work and has seen the nodes. */
  async function expectOnlyToleratingPodsToBind(...earlier: string[]) {
    await expect.poll(settled, slowly).toBe(JOINS);
    await createPod("tolerant", [{ key: "dedicated", operator: "Exists" }]);
    await expect.poll(bound, slowly).toContain("tolerant");
    expect(await bound()).toEqual([...earlier, "tolerant"]);
  }

  it("keeps pods that do not tolerate a tag's taint off 200 joining nodes", async () => {
    await joinBesidePendingPods(true);
    await expectOnlyToleratingPodsToBind();
  });

  it("keeps them off through an EC2 outage", async () => {
    const outage = aws.inject({ kind: "error" });
    await joinBesidePendingPods(true);
    await createPod("daemon", [{ operator: "Exists" }]);
    await expect.poll(bound, slowly).toContain("daemon");
    expect(outage.hits).toBeGreaterThan(0);
    expect(proxy.writes("nodes")).toEqual([]);

    outage.lift();
    await expectOnlyToleratingPodsToBind("daemon");
  });

  it("lets those pods land where nodes register without the gate", async () => {
    aws.inject({ kind: "error" });
    await joinBesidePendingPods(false);
    await expect.poll(bound, slowly).toContain("intolerant-1");
  });
});

it("lifts the gate in the patch that writes labels, annotations and taints", async () => {
  const { name } = await fleet.join({ tags, taints: [GATE] });
  const states: Node[] = [];
  const watch = await kube.watch(NODES, ({ object }) => states.push(object));
  const annotations = [{ name: "note", value: "hello" }];
  await sandbox.run(["run", "--once"], { config: { ...config, annotations } });

  await expect.poll(() => states.length).toBeGreaterThan(0);
  watch.stop();
  expect(states[0]?.metadata).toMatchObject({
    name,
    labels: { pool: "batch" },
    annotations: { note: "hello" },
  });
  expect(states.map(taintsOf)).toEqual([[DEDICATED]]);
  expect(proxy.writes("nodes")).toHaveLength(1);
});

it.each(["labels", "annotations"])(
  "does not lift the gate on a node that loses one of its %s under the patch",
  async (kind) => {
    const edit = (value) => kube.patchNode(name, { metadata: { [kind]: { note: value } } });
    const { name } = await fleet.join({ taints: [GATE] });
    await edit("hello");
    const patch = proxy.hold({ verb: "patch" });
    const pass = sandbox.run(["run", "--once"], {
      config: { [kind]: [{ name: "note", value: "hello" }] },
    });
    await patch.hit;
    await edit(null);
    patch.lift();

    expect((await pass).code).toBe(0);
    expect((await kube.node(name)).metadata[kind].note).toBe("hello");
    expect(await taints(name)).toEqual([]);
    expect(proxy.writes("nodes").map(({ status }) => status)).toEqual([422, 200]);
  },
);

it("lifts the default gate with no config, and only the configured one otherwise", async () => {
  const own = { key: "example.com/gate", effect: "NoExecute" } as const;
  const { name } = await fleet.join({ taints: [GATE, own] });

  await sandbox.run(["run", "--once"], { config: { gate: { taint: own.key } } });
  expect(await taints(name)).toEqual([GATED]);
  await sandbox.run(["run", "--once"]);
  expect(await taints(name)).toEqual([]);
});

it("shows a gate that EC2's outage holds in a metric", async () => {
  const address = `127.0.0.1:${await freePort()}`;
  const metrics = async () => (await fetch(`http://${address}/metrics`)).text();
  const outage = aws.inject({ kind: "error" });
  const { name } = await fleet.join({ tags, taints: [GATE] });
  await sandbox.start(["--metrics-address", address], { config });

  await expect.poll(metrics).toMatch(/^eks_node_labeler_gated_nodes 1$/m);
  expect(await taints(name)).toEqual([GATED]);
  outage.lift();
  await expect.poll(metrics).toMatch(/^eks_node_labeler_gated_nodes 0$/m);
  expect(await taints(name)).toEqual([DEDICATED]);
});

it("holds the gate until the cloud controller has initialized the node", async () => {
  const when = 'node.labels["topology.kubernetes.io/zone"] == "us-east-1a"';
  const { name } = await fleet.join({
    cloudLabels: false,
    taints: [GATE, { key: UNINITIALIZED_TAINT, value: "true", effect: "NoSchedule" }],
  });
  await sandbox.start([], {
    config: { taints: [{ name: "zonal", effect: "NoSchedule", when }] },
  });
  await expect.poll(() => kube.nodes("eks.amazonaws.com/capacityType")).toHaveLength(1);
  expect(await taints(name)).toContain(GATED);

  await fleet.label(name, { "topology.kubernetes.io/zone": "us-east-1a" });
  await fleet.untaint(name, UNINITIALIZED_TAINT);
  await expect.poll(() => taints(name)).toEqual(["zonal:NoSchedule"]);
});

it("holds the gate for a malformed or withheld taint, but not for a bad label", async () => {
  const join = (key: string, value: string) =>
    fleet.join({ tags: { [`aws.eks.node/${key}`]: value }, taints: [GATE] });
  const malformed = await join("taints", "dedicated=batch:NoSchedul");
  const withheld = await join("taints", "karpenter.sh/mine:NoSchedule");
  const badLabel = await join("labels", "not a key=x");
  const fargate = await fleet.join({ providerID: "eks-hybrid:///a/b/c", taints: [GATE] });
  await sandbox.run(["run", "--once"], { config });

  for (const { name } of [malformed, withheld, fargate])
    expect(await taints(name)).toEqual([GATED]);
  expect(await taints(badLabel.name)).toEqual([]);

  aws.setTags(malformed.instanceId, tags);
  await sandbox.run(["run", "--once"], { config });
  expect(await taints(malformed.name)).toEqual([DEDICATED]);
});

it("opens the gate after open_after, with no event to prompt it, and catches up later", async () => {
  const outage = aws.inject({ kind: "error" });
  await sandbox.start([], { config: { ...config, gate: { open_after: "3s" } } });
  const { name } = await fleet.join({ tags, taints: [GATE] });

  await expect.poll(() => taints(name)).toEqual([]);
  const { creationTimestamp } = (await kube.node(name)).metadata;
  expect(Date.now()).toBeGreaterThanOrEqual(Date.parse(creationTimestamp) + 3000);
  outage.lift();
  await expect.poll(() => taints(name)).toEqual([DEDICATED]);
});

it("opens the gate after open_after while EC2 hangs", async () => {
  aws.inject({ kind: "hang" });
  await sandbox.start([], { config: { ...config, gate: { open_after: "1s" } } });
  const { name } = await fleet.join({ tags, taints: [GATE] });
  await expect.poll(() => taints(name)).toEqual([]);
});

it("lifts no gate while the config has a tolerated typo", async () => {
  const { name } = await fleet.join({ taints: [GATE] });
  await sandbox.run(["run", "--once"], {
    config: { labels: [{ name: "a", value: "b" }], tiants: [{ name: "dedicated" }] },
  });
  expect((await kube.node(name)).metadata.labels.a).toBe("b");
  expect(await taints(name)).toEqual([GATED]);
});
