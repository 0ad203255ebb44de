/** A cluster that refuses, alters or throttles our writes, and a kubelet that works against them. */
import { describe, expect, it, onTestFinished } from "vitest";
import {
  ALLOW,
  mutation,
  POLICED_LABEL,
  refusal,
  startSiteWebhook,
  tightenPriority,
  untilConsulted,
} from "../sandbox/kube/push-back.ts";
import {
  CAPACITY_TYPE,
  complaints,
  controllerSandbox,
  entries,
  RECORD,
} from "./support/controller.ts";
import { Replica } from "./support/replica.ts";
import { GATE, REPLICA_RULES } from "./support/webhook.ts";

const { sandbox, kube, aws, fleet, proxy, labels, labelled, reads, joinAndWait } =
  await controllerSandbox();
const { kubeconfig, client } = await sandbox.serviceAccount({
  rules: [...REPLICA_RULES, { apiGroups: [""], resources: ["events"], verbs: ["create"] }],
});

const POLICED = { bytes: 0, labels: { [POLICED_LABEL]: "" } };
const config = { labels: entries({ a: "ours" }) };
const events = () => kube.list("/api/v1/namespaces/default/events");
const taintsOf = async ({ name }) =>
  ((await kube.node(name)).spec.taints ?? []).map(({ key }) => key);

async function siteWebhook({ name }, decide) {
  const webhook = await startSiteWebhook(kube);
  onTestFinished(() => webhook.stop());
  await untilConsulted(webhook, client, name);
  return Object.assign(webhook, { decide, reviews: 0 });
}

describe("a site's webhook", () => {
  it.each([422, 409, 404])(
    "that refuses with %d is no race, and its message is passed on",
    async (code) => {
      const machine = await fleet.join(POLICED);
      const webhook = await siteWebhook(machine, () => refusal(code, "label a is not allowed"));
      const result = await sandbox.run(["run", "--once"], { config, kubeconfig });
      expect([
        result.code,
        webhook.reviews,
        proxy.matching({ verb: "get", resource: "nodes" }),
      ]).toEqual([2, 1, []]);
      expect(complaints(result)).toContain("label a is not allowed");
      expect(await events()).toMatchObject([
        { reason: "WriteRefused", message: expect.stringContaining("label a is not allowed") },
      ]);
    },
  );

  it.each([
    ["label", "a", (node) => node.metadata.labels.a && "/metadata/labels/a"],
    ["taint", "t:NoSchedule", (node) => node.spec.taints && "/spec/taints"],
  ])("that drops our %s is reported until it stops", async (target, key, pathIn) => {
    const machine = await fleet.join(POLICED);
    const webhook = await siteWebhook(machine, (node) =>
      pathIn(node) ? mutation({ op: "remove", path: pathIn(node) }) : ALLOW,
    );
    const both = { ...config, taints: [{ name: "t", effect: "NoSchedule" }] };
    const replica = await Replica.start(sandbox, [], { config: both, kubeconfig });
    await expect
      .poll(() => replica.metrics())
      .toMatchObject({ 'nodes{state="failing"}': 1, 'skips{reason="write-dropped"}': 1 });
    await expect
      .poll(events)
      .toMatchObject([
        { reason: "WriteDropped", message: expect.stringContaining(`${target} ${key}`) },
      ]);
    webhook.decide = () => ALLOW;
    await expect
      .poll(() => replica.metrics())
      .toMatchObject({ 'nodes{state="settled"}': 1, 'skips{reason="write-dropped"}': 0 });
  });

  it("that hangs on every slot's node does not keep a joining node waiting", async () => {
    const [first] = await fleet.joinMany(40, { ...POLICED, taints: [GATE] });
    const held = proxy.inject({
      kind: "hold",
      match: ({ verb, name }) => verb === "patch" && name !== joiner.name,
    });
    const joiner = fleet.launch({ taints: [GATE] });
    await sandbox.start([], { config });
    await expect.poll(() => held.hits).toBe(32);
    await fleet.register(joiner);
    await expect.poll(() => taintsOf(joiner), { timeout: 12_000 }).toEqual([]);
    expect([held.hits, await taintsOf(first)]).toEqual([32, [GATE.key]]);
  });
});

it("labels a fleet under a tight priority level with few 429s, and keeps its Lease", async () => {
  await fleet.joinMany(300, { bytes: 0 });
  const priority = await tightenPriority(kube);
  onTestFinished(() => priority.lift());
  const burst = () => Promise.allSettled(Array.from({ length: 30 }, () => client.nodes()));
  await expect
    .poll(async () => (await burst()).some(({ reason }) => reason?.status === 429))
    .toBe(true);

  const program = await sandbox.start(["run", "--leader-elect"], { config, kubeconfig });
  await expect
    .poll(() => proxy.writes("nodes").filter(({ status }) => status === 200).length, {
      timeout: 90_000,
    })
    .toBe(300);
  expect(proxy.requests.filter(({ status }) => status === 429).length).toBeLessThan(150);
  expect(program.logs.filter(({ msg }) => msg.endsWith("the leader"))).toHaveLength(1);
});

it("serves a node that joins while the first list is still being read", async () => {
  await sandbox.seed(201, { bytes: 0 });
  const secondPage = proxy.hold(({ path }) => path.includes("continue="));
  sandbox.spawn([], { config });
  await secondPage.hit;
  await joinAndWait();
  expect(proxy.matching({ verb: "list", resource: "nodes" }).map(({ status }) => status)).toEqual([
    200,
    undefined,
  ]);
});

it("warns once of each instance that EC2 does not know, although throttling comes and goes", async () => {
  for (const { instanceId } of await fleet.joinMany(5, { bytes: 0 }))
    aws.instances.delete(instanceId);
  let calls = 0;
  aws.inject({ kind: "throttle", when: () => ++calls % 2 === 0 });
  const program = await sandbox.start([], { config: { ...config, resync_interval: "1s" } });
  await reads(6);
  expect(program.logs.filter(({ reason }) => reason === "not-found")).toHaveLength(5);
});

describe("a kubelet", () => {
  const relabel = ({ name }, values) =>
    kube.asKubelet(name).patchNode(name, { metadata: { labels: values } });

  it("cannot switch off repair by calling its node hybrid or Fargate", async () => {
    const machine = await fleet.join();
    await sandbox.start([], { config });
    for (const type of ["hybrid", "fargate"]) {
      await relabel(machine, { "eks.amazonaws.com/compute-type": type, a: "theirs" });
      await expect.poll(() => labels(machine)).toMatchObject({ a: "ours" });
    }
  });

  it("cannot have a later taint removed through a record that it registered with", async () => {
    await sandbox.start([], { config });
    const annotations = { [RECORD]: '{"v":1,"taints":["quarantine:NoExecute"]}' };
    const machine = await fleet.join({ asKubelet: true, annotations, providerID: null });
    await expect
      .poll(() => proxy.writes("nodes").filter(({ status }) => status === 200))
      .toHaveLength(1);
    await fleet.taint(machine.name, { key: "quarantine", effect: "NoExecute" });
    await kube
      .asKubelet(machine.name)
      .patchNode(machine.name, { spec: { providerID: `aws:///us-east-1a/${machine.instanceId}` } });
    await labelled(machine);
    expect(await taintsOf(machine)).toEqual(["quarantine"]);
  });

  it("cannot keep a taint off its node by racing every patch, nor open the gate that way", async () => {
    const machine = await fleet.join({ taints: [GATE], labels: { a: "0" } });
    let patch = proxy.hold({ verb: "patch" });
    sandbox.spawn([], {
      config: { ...config, taints: [{ name: "untrusted", effect: "NoSchedule" }] },
    });
    for (let round = 1; round <= 5; round++) {
      await patch.hit;
      await relabel(machine, { a: `${round}` });
      const racing = patch;
      patch = proxy.hold({ verb: "patch" });
      racing.lift();
    }
    expect(await taintsOf(machine)).toEqual([GATE.key, "untrusted"]);
    patch.lift();
    await expect.poll(() => taintsOf(machine)).toEqual(["untrusted"]);
  });

  it("cannot cost a write and a log line for each of its edits", async () => {
    const machine = await fleet.join();
    const following = { annotations: [{ name: "copy", expr: 'node.labels["mine"]' }] };
    await sandbox.start([], { config: following });
    await expect.poll(() => labels(machine)).toHaveProperty([CAPACITY_TYPE]);
    const started = Date.now();
    for (let round = 0; round < 200; round++) await relabel(machine, { mine: `v${round}` });
    await expect
      .poll(async () => (await kube.node(machine.name)).metadata.annotations.copy)
      .toBe("v199");
    // The allowance is a burst of 30 edits and one more each second, and an edit can come back as our own.
    const allowance = 32 + (2 * (Date.now() - started)) / 1000;
    expect(proxy.writes("nodes").length).toBeLessThanOrEqual(allowance);
  });
});
