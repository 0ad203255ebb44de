/** A mistake in the config, in a tag or at the keyboard, through the built program. */
import { describe, expect, it } from "vitest";
import { builtProgram, ORIGINAL_RULES } from "../sandbox/index.ts";
import { CAPACITY_TYPE, complaints, controllerSandbox, entries } from "./support/controller.ts";
import { Replica } from "./support/replica.ts";
import { GATE, REPLICA_RULES } from "./support/webhook.ts";

const { sandbox, cluster, kube, aws, fleet, proxy, labels, labelled, once, joinAndWait } =
  await controllerSandbox();
const { kubeconfig } = await sandbox.serviceAccount({
  rules: [...REPLICA_RULES, { apiGroups: [""], resources: ["events"], verbs: ["create"] }],
});

const TEAM = "example.com/team";
const PAUSED = "eks-node-labeler.node-restriction.kubernetes.io/paused";
const team = (tag) => ({ labels: [{ name: TEAM, expr: `tags["${tag}"]` }], resync_interval: "1s" });
const count = (selector) => expect.poll(async () => (await kube.nodes(selector)).length);
const events = (reason) =>
  kube
    .list("/api/v1/namespaces/default/events")
    .then((all) => all.filter((each) => each.reason === reason));
const taintsOf = async ({ name }) =>
  ((await kube.node(name)).spec.taints ?? []).map(({ key }) => key);

describe("the brake", () => {
  it("holds a misspelt tag loudly, serves joining nodes, and lets the printed approval through", async () => {
    await fleet.joinMany(12, { bytes: 0, tags: { Team: "red" } });
    const replica = await Replica.start(sandbox, [], { config: team("Team"), kubeconfig });
    await count(TEAM).toBe(12);
    replica.program.writeConfig({ ...team("team"), annotations: entries({ other: "key" }) });
    const { remedy } = await replica.program.waitForLog("holding a change");

    await expect
      .poll(() => replica.metrics())
      .toMatchObject({
        [`held_changes{target="label",key="${TEAM}"}`]: 12,
        'nodes{state="held"}': 12,
        'skips{reason="over-budget"}': 12,
      });
    expect((await kube.nodes(TEAM)).map(({ metadata }) => metadata.annotations.other)).toEqual(
      Array(12).fill("key"),
    );
    const joiner = await fleet.join({ taints: [GATE] });
    await expect.poll(() => taintsOf(joiner)).toEqual([]);
    expect(replica.logged("^holding a change")).toHaveLength(1);
    await expect
      .poll(() => events("OverBudget"))
      .toMatchObject([{ message: expect.stringContaining("safety.approve") }]);

    const approval = remedy.slice(remedy.indexOf("{"));
    replica.program.writeConfig(`labels: []\nsafety: { approve: [${approval}] }`);
    await count(TEAM).toBe(0);
    await replica.program.waitForLog("no longer holding a change");
  });

  it("holds an edit of the whole fleet's tags, and repairs drift on the whole fleet meanwhile", async () => {
    const machines = await fleet.joinMany(8, { bytes: 0, tags: { Team: "red" } });
    await cluster.backdateNodes();
    const config = {
      ...team("Team"),
      annotations: entries({ a: "ours" }),
      ec2_tags: entries({ Cost: "ours" }),
    };
    const program = await sandbox.start([], { config });
    const costs = () => machines.map(({ instanceId }) => aws.tags(instanceId).Cost);
    await expect.poll(costs).toEqual(Array(8).fill("ours"));
    await expect
      .poll(() => program.logs.filter(({ msg }) => msg === "updated EC2 tags"))
      .toHaveLength(8);
    for (const { instanceId } of machines)
      aws.setTags(instanceId, { Team: "blue", Cost: "theirs" });
    await program.waitForLog("holding a change");
    for (const { name } of machines)
      await kube.patchNode(name, { metadata: { annotations: { a: "theirs" } } });

    await expect
      .poll(async () =>
        (await kube.nodes(`${TEAM}=red`)).map(({ metadata }) => metadata.annotations.a),
      )
      .toEqual(Array(8).fill("ours"));
    await expect.poll(costs).toEqual(Array(8).fill("ours"));
    expect(program.logs.filter(({ msg }) => msg === "holding a change")).toMatchObject([
      { key: TEAM },
    ]);
  });

  it("is shared by --once and --dry-run, and undoes across restarts with the original's rights", async () => {
    const machines = await fleet.joinMany(6, { bytes: 0 });
    await cluster.backdateNodes();
    const good = { ec2_tags: entries({ Cost: "a" }) };
    const bad = {
      ec2_tags: entries({ Cost: "b" }),
      taints: [{ name: "gpu", effect: "NoExecute" }],
    };
    const state = () =>
      Promise.all(
        machines.map(async (each) =>
          [aws.tags(each.instanceId).Cost, ...(await taintsOf(each))].join(),
        ),
      );
    await once(good);
    for (const args of [["--once"], ["--once", "--dry-run"]]) {
      const { code, logs } = await sandbox.run(["run", ...args], { config: bad });
      expect([code, logs.filter(({ reason }) => reason === "over-budget").length]).toEqual([1, 2]);
      expect(logs.filter(({ msg }) => msg.includes("update"))).toEqual([]);
    }

    await once({ ...bad, safety: { approve: [{ taint: "gpu" }, { ec2_tag: "Cost" }] } });
    expect(await state()).toEqual(Array(6).fill("b,gpu"));
    await once({ ...good, safety: { max_disrupted: 0 } });
    expect(await state()).toEqual(Array(6).fill("a"));
    await sandbox.run(["cleanup", "--yes"]);
    for (const { metadata } of await kube.nodes())
      expect(Object.keys(metadata.annotations ?? {}).join()).not.toContain("eks-node-labeler");
  });

  it("holds nothing in a first install on the original's config, where every capacityType is wrong", async () => {
    await fleet.joinMany(5, {
      bytes: 0,
      spot: true,
      labels: { [CAPACITY_TYPE]: "ON_DEMAND", suffix: "pods" },
    });
    await fleet.joinMany(5, { bytes: 0, labels: { [CAPACITY_TYPE]: "SPOT" } });
    await cluster.backdateNodes();
    const result = await once({
      labels: entries({ image: "instance.ImageId", bid: "instance.spot.SpotPrice" }),
      eni_config: { annotation: "k8s.amazonaws.com/eniConfig", suffix_label: "suffix" },
    });
    expect([complaints(result).includes("holding"), proxy.writes("nodes").length]).toEqual([
      false,
      10,
    ]);
    await count(`${CAPACITY_TYPE}=SPOT,bid`).toBe(5);
  });

  it("withholds a tag's NoExecute taint from a running node that is given the gate", async () => {
    const machine = await fleet.join({ tags: { "aws.eks.node/taints": "pci=1:NoExecute" } });
    await cluster.backdateNodes();
    const config = { from_tags: { lists: true } };
    await once(config);
    await fleet.taint(machine.name, GATE);
    await once(config);
    expect(await taintsOf(machine)).toEqual([]);
  });
});

it("leaves a paused node alone, which no kubelet can ask for", async () => {
  const machine = await fleet.join({ labels: { [PAUSED]: "true" } });
  const replica = await Replica.start(sandbox, [], {
    config: { ec2_tags: entries({ Cost: "a" }) },
  });
  await expect.poll(() => replica.metrics()).toMatchObject({ 'nodes{state="paused"}': 1 });
  expect([proxy.writes(), aws.callsTo("CreateTags")]).toEqual([[], []]);
  await fleet.label(machine.name, { [PAUSED]: null });
  await labelled(machine);
  await expect(
    kube
      .asKubelet(machine.name)
      .patchNode(machine.name, { metadata: { labels: { [PAUSED]: "true" } } }),
  ).rejects.toThrow("403");
});

it("holds gates while the config is lost, at a reload and at a start, but not in a first install", async () => {
  const config = { taints: [{ name: "dedicated", effect: "NoSchedule" }] };
  const first = await fleet.join({ taints: [GATE] });
  const running = await Replica.start(sandbox, [], { config: "{}" });
  await expect.poll(() => taintsOf(first)).toEqual([]);
  running.program.writeConfig(config);
  await expect.poll(() => taintsOf(first)).toEqual(["dedicated"]);

  running.program.writeConfig("# nothing\n---\n");
  await expect.poll(() => running.metrics()).toMatchObject({ config_errors: 1 });
  const second = await fleet.join({ taints: [GATE] });
  await labelled(second);
  await running.program.stop();
  const restarted = await Replica.start(sandbox, [], { config: "" });
  await joinAndWait();
  expect([await taintsOf(second), (await restarted.metrics()).config_errors]).toEqual([
    [GATE.key],
    1,
  ]);
  expect(complaints(restarted.program)).toContain("the config is empty");

  restarted.program.writeConfig(config);
  await expect.poll(() => taintsOf(second)).toEqual(["dedicated"]);
  expect(await restarted.metrics()).toMatchObject({ config_errors: 0 });
});

it("reports a gated node outside node_selector", async () => {
  const { name } = await fleet.join({ taints: [GATE] });
  const replica = await Replica.start(sandbox, [], {
    config: { node_selector: "pool=a" },
    kubeconfig,
  });
  await expect.poll(() => events("GateUnmanaged")).toMatchObject([{ involvedObject: { name } }]);
  expect(await replica.metrics()).toMatchObject({ unmanaged_gated_nodes: 1 });
  expect(complaints(replica.program)).toContain("outside node_selector");
});

it("refuses to write beside the holder of this owner's Lease, in any namespace", async () => {
  const machine = await fleet.join();
  const leases = "/apis/coordination.k8s.io/v1/namespaces/kube-public/leases";
  const lease = (name, renewed) => ({
    metadata: { name },
    spec: {
      holderIdentity: "the-pod",
      leaseDurationSeconds: 3600,
      renewTime: renewed.toISOString().replace("Z", "000Z"),
    },
  });
  await kube.create(leases, lease("eks-node-labeler", new Date()));
  await kube.create(leases, lease("eks-node-labeler-expired", new Date(0)));
  const byName = {
    apiGroups: ["coordination.k8s.io"],
    resources: ["leases"],
    resourceNames: ["eks-node-labeler"],
  };
  const lister = await sandbox.serviceAccount({
    rules: [...ORIGINAL_RULES, { ...byName, verbs: ["list"] }],
  });
  const neighbour = await sandbox.serviceAccount({
    rules: REPLICA_RULES,
    namespace: "kube-public",
  });
  try {
    for (const [args, account] of [
      [[], lister],
      [["--leader-elect"], lister],
      [["--once"], neighbour],
    ]) {
      const result = await sandbox.run(["run", ...args], { kubeconfig: account.kubeconfig });
      expect([result.code, complaints(result)]).toEqual([
        2,
        expect.stringContaining("the-pod holds the Lease kube-public/eks-node-labeler"),
      ]);
    }
    expect(
      await sandbox.run(["run", "--once", "--dry-run"], { kubeconfig: lister.kubeconfig }),
    ).toMatchObject({ code: 0 });
    expect(proxy.writes()).toEqual([]);
    await once({ owner: "expired" }, { kubeconfig: cluster.adminKubeconfig });
    expect(await labels(machine)).toHaveProperty([CAPACITY_TYPE]);
  } finally {
    await kube.delete(leases);
  }
});

it("does not take over with an older config than the leader had", async () => {
  await fleet.join();
  const start = () =>
    sandbox.start(["run", "--leader-elect"], {
      config: { labels: entries({ a: "old" }) },
      kubeconfig,
    });
  const leader = await start();
  await count("a=old").toBe(1);
  const standby = await start();
  const next = { labels: entries({ a: "old", b: "new" }) };
  leader.writeConfig(next);
  await count("b").toBe(1);
  await leader.stop();
  const polls = () => proxy.matching({ verb: "get", resource: "leases" }).length;
  const before = polls();
  await expect.poll(polls).toBeGreaterThan(before + 1);
  expect(standby.logs.map(({ msg }) => msg).slice(-1)).toEqual([
    expect.stringContaining("newer config"),
  ]);
  standby.writeConfig(next);
  await standby.waitForLog("became the leader");
  expect(proxy.writes("nodes")).toHaveLength(2);
});

it("prints help for the bare command at a terminal, and runs when told to", async () => {
  await fleet.join();
  const atTerminal = (args) => {
    const line = [...builtProgram(), ...args].map((word) => `'${word}'`).join(" ");
    // `script` waits for all its children, so a shell keeps it apart from the sandbox's watchdog.
    const command = ["sh", "-c", 'script --quiet --return --command "$0" /dev/null; exit $?', line];
    return sandbox.run([], { command, config: {} });
  };
  for (const args of [[], ["-c", "config.yaml"]])
    expect(await atTerminal(args)).toMatchObject({
      code: 2,
      stdout: expect.stringContaining("Usage:"),
    });
  expect(proxy.requests).toEqual([]);
  expect(await atTerminal(["--once"])).toMatchObject({ code: 0 });
  expect(proxy.writes()).toHaveLength(1);
});
