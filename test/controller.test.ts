import { describe, expect, it } from "vitest";
import packageJson from "../package.json" with { type: "json" };
import { concurrently, NODES } from "../sandbox/index.ts";
import {
  CAPACITY_TYPE,
  complaints,
  controllerSandbox,
  entries,
  RECORD,
} from "./support/controller.ts";

const {
  sandbox,
  kube,
  aws,
  fleet,
  proxy,
  labels,
  annotations,
  labelled,
  once,
  reads,
  joinAndWait,
} = await controllerSandbox();

const patches = () => proxy.matching({ verb: "patch" });

describe("the command", () => {
  it("prints its version and its usage", async () => {
    const [version, help] = await Promise.all([
      sandbox.run(["--version"]),
      sandbox.run(["run", "--help"]),
    ]);
    expect(version).toMatchObject({ code: 0, stdout: `${packageJson.version}\n` });
    expect(help).toMatchObject({ code: 0, stdout: expect.stringMatching(/--once.*--dry-run/s) });
  });

  it("logs only JSON, on stderr, and more of it with DEBUG", async () => {
    const { name } = await fleet.join();
    await fleet.join({ providerID: "kind://docker/a/b" });
    const quiet = await once();
    const loud = await once(undefined, { env: { DEBUG: "1" } });
    for (const { stdout, stderr, logs } of [quiet, loud]) {
      expect(stdout).toBe("");
      expect(logs).toHaveLength(stderr.trimEnd().split("\n").length);
      for (const { time } of logs) expect(new Date(time).toISOString()).toBe(time);
    }
    expect(new Set(quiet.logs.map(({ level }) => level))).toEqual(new Set(["info"]));
    expect(quiet.logs).toContainEqual(
      expect.objectContaining({ node: name, changes: [`+label ${CAPACITY_TYPE}=ON_DEMAND`] }),
    );
    expect(loud.logs).toContainEqual(
      expect.objectContaining({ level: "debug", reason: "not-ec2" }),
    );
  });

  it("does what it can with --once, and exits 2 naming the rest", async () => {
    const [good, hidden, refused] = await fleet.joinMany(3);
    aws.inject({ kind: "invisible", ids: [hidden.instanceId] });
    proxy.inject({ kind: "status", status: 500, match: { verb: "patch", name: refused.name } });
    const result = await sandbox.run(["run", "--once"]);
    expect(result.code).toBe(2);
    expect(complaints(result)).toContain("nodes with unknown facts: 1, nodes not updated: 1");
    expect(await labels(good)).toHaveProperty([CAPACITY_TYPE]);
    expect(proxy.matching({ verb: "watch" })).toEqual([]);
  });

  it("exits 2 when a signal cuts --once short", async () => {
    await fleet.join();
    const hang = aws.inject({ kind: "hang" });
    const program = sandbox.spawn(["run", "--once"]);
    await hang.hit;
    const result = await program.stop("SIGTERM");
    expect(result.code).toBe(2);
    expect(complaints(result)).toContain("the pass is incomplete");
  });

  it("finishes the writes in flight on SIGTERM, starts no more, and exits 0", async () => {
    await fleet.joinMany(40);
    const held = proxy.inject({ kind: "hold", match: { verb: "patch" } });
    const program = await sandbox.start();
    await expect.poll(() => held.hits).toBe(32);
    program.signal("SIGTERM");
    await program.waitForLog("stopping");
    await expect.poll(() => proxy.openWatches).toBe(0);
    held.lift();
    const { code, logs } = await program.result;
    expect(code).toBe(0);
    expect(logs.filter(({ msg }) => msg === "updated node")).toHaveLength(32);
    expect(await kube.nodes(CAPACITY_TYPE)).toHaveLength(32);
  });

  it("sends no write in a dry run, through a start, a config change and a cleanup", async () => {
    await fleet.join();
    await once({ labels: entries({ old: "a" }) });
    proxy.forgetRequests();
    const config = {
      labels: entries({ old: "a", long: "x".repeat(64) }),
      taints: [{ name: "example.com/t", effect: "NoSchedule" }],
    };
    const program = await sandbox.start(["run", "--dry-run"], { config });
    const would = (change) =>
      program.waitForLog(
        ({ msg, changes }) => msg === "would update node" && changes.includes(change),
      );
    await would("+taint example.com/t:NoSchedule");
    program.writeConfig({ labels: entries({ new: "b" }) });
    await would("-label old");
    expect((await program.stop("SIGTERM")).code).toBe(0);
    expect((await sandbox.run(["cleanup"], { config })).stdout).toContain("old");
    expect(proxy.writes()).toEqual([]);
  });
});

describe("a running controller", () => {
  it("labels a node whose providerID comes later", async () => {
    await sandbox.start();
    const machine = await fleet.join({ providerID: null });
    await joinAndWait();
    expect(await labels(machine)).not.toHaveProperty([CAPACITY_TYPE]);
    const providerID = `aws:///us-east-1a/${machine.instanceId}`;
    await kube.patchNode(machine.name, { spec: { providerID } });
    await labelled(machine);
  });

  it("repairs a deleted or edited key without asking AWS", async () => {
    const config = { labels: entries({ a: "1", b: "2" }), annotations: entries({ c: "3" }) };
    await sandbox.start([], { config });
    const machine = await joinAndWait();
    aws.forgetCalls();
    await kube.patchNode(machine.name, {
      metadata: { labels: { a: null, b: "edited" }, annotations: { c: null } },
    });
    await expect.poll(() => labels(machine)).toMatchObject({ a: "1", b: "2" });
    expect((await annotations(machine)).c).toBe("3");
    expect(aws.calls).toEqual([]);
  });

  it("changes and removes an annotation whatever characters it holds", async () => {
    const machine = await fleet.join();
    const odd = `R&D <a> "b" \\ / é 😀 \u2028\u2029 \n\r\t\b\f\u0001\u007f`;
    for (const values of [{ a: odd, b: odd }, { a: `${odd}!` }]) {
      await once({ annotations: entries(values) });
      const { a, b } = await annotations(machine);
      expect({ a, b }).toEqual(values);
    }
  });

  it("follows a changed or deleted tag at each resync", async () => {
    const machine = await fleet.join({ tags: { Team: "a" } });
    const config = { labels: [{ name: "team", expr: 'tags["Team"]' }], resync_interval: "1s" };
    await sandbox.start([], { config });
    for (const team of ["a", "b", undefined]) {
      aws.setTags(machine.instanceId, { Team: team ?? null });
      await expect.poll(async () => (await labels(machine)).team).toBe(team);
    }
  });

  it("writes nothing on a restart or a resync, even where a value is skipped", async () => {
    await fleet.joinMany(6, (index) => ({ spot: index % 2 === 0 }));
    const config = {
      labels: entries({ bid: "instance.spot.SpotPrice", long: "x".repeat(64) }),
      resync_interval: "1s",
    };
    await once(config);
    proxy.forgetRequests();
    await sandbox.start([], { config });
    await reads(3);
    expect(proxy.writes()).toEqual([]);
  });

  it("answers 1,000 heartbeats with no write and no AWS call", async () => {
    const machines = await fleet.joinMany(20, { bytes: 0 });
    await once();
    await sandbox.start();
    await joinAndWait();
    proxy.forgetRequests();
    aws.forgetCalls();
    await concurrently(machines, 8, async ({ name }) => {
      for (let beat = 0; beat < 50; beat++) await fleet.heartbeat(name);
    });
    const last = await joinAndWait();
    expect(proxy.writes().map(({ name }) => name)).toEqual([last.name]);
    expect(aws.calls.map(({ ids }) => ids)).toEqual([[last.instanceId]]);
  });

  it("never gives a node the facts of the one whose name it took", async () => {
    const old = await fleet.join({ spot: true });
    const held = proxy.hold({ verb: "patch" });
    await sandbox.start([], { config: { labels: entries({ id: "instance.InstanceId" }) } });
    await held.hit;
    // With the watch mute, only the patch's own conditions can tell.
    proxy.silenceWatches();
    await fleet.leave(old);
    const heir = await fleet.join({ name: old.name });
    held.lift();
    await labelled(heir);
    expect(await labels(heir)).toMatchObject({ id: heir.instanceId, [CAPACITY_TYPE]: "ON_DEMAND" });
    expect(patches().map(({ status }) => status)).toEqual([422, 200]);
  });

  it("lets go of a node that is deleted under its patch", async () => {
    const machine = await fleet.join();
    const held = proxy.hold({ verb: "patch" });
    const program = await sandbox.start();
    await held.hit;
    await kube.delete(`${NODES}/${machine.name}`);
    held.lift();
    await joinAndWait();
    expect(await kube.nodes()).toHaveLength(1);
    expect(complaints(program)).toBe("");
  });

  it("labels a new node ahead of a backlog", async () => {
    await sandbox.seed(150, { bytes: 0 });
    const held = proxy.inject({ kind: "hold", match: { verb: "patch" } });
    const program = await sandbox.start();
    await expect.poll(() => held.hits).toBe(32);
    const newcomer = await fleet.join();
    await expect.poll(() => aws.calls.flatMap(({ ids }) => ids)).toContain(newcomer.instanceId);
    // One more round trip, so that the newcomer's answer is in before any slot comes free.
    const later = await fleet.join();
    await expect.poll(() => aws.calls.flatMap(({ ids }) => ids)).toContain(later.instanceId);
    held.lift();
    await expect.poll(() => patches().length).toBe(152);
    expect(patches().findIndex(({ name }) => name === newcomer.name)).toBeLessThan(100);
    expect(complaints(program)).toBe("");
  });

  it("backs off from a key that another writer keeps reverting, and says so once", async () => {
    const program = await sandbox.start([], { config: { labels: entries({ a: "ours", b: "2" }) } });
    const machine = await joinAndWait();
    const repaired = () => expect.poll(() => labels(machine)).toMatchObject({ a: "ours", b: "2" });
    for (let round = 0; round < 6; round++) {
      await fleet.label(machine.name, { a: "theirs" });
      await repaired();
    }
    const [before, last] = patches().slice(-2);
    expect(last.time - before.time).toBeGreaterThan(1_500);
    await fleet.label(machine.name, { a: "theirs" });
    await fleet.label(machine.name, { b: null });
    await repaired();
    expect(program.logs.filter(({ reason }) => reason === "contested")).toMatchObject([
      { level: "warn", node: machine.name, key: "a" },
    ]);
  });
});

describe("ownership", () => {
  it("removes the keys that it created, and none that was there before", async () => {
    const machine = await fleet.join({ labels: { same: "1", other: "old" } });
    await once({
      labels: entries({ same: "1", other: "new", ours: "1" }),
      annotations: entries({ ours: "1" }),
    });
    await once({ labels: entries({ kept: "1" }) });
    expect(await labels(machine)).toEqual({
      ...machine.manifest.metadata.labels,
      [CAPACITY_TYPE]: "ON_DEMAND",
      other: "new",
      kept: "1",
    });
    expect(await annotations(machine)).not.toHaveProperty("ours");
  });

  it("prunes nothing under a config that is absent, empty or misspelt", async () => {
    const machine = await fleet.join();
    await once({ labels: entries({ ours: "1" }) });
    const configs = [
      undefined,
      "",
      "# labels:\n",
      "{}",
      { lables: entries({ ours: "1" }) },
      { labels: entries({ ours: "instance.ImageID" }) },
    ];
    const results = await Promise.all(
      configs.map((config) => sandbox.run(["run", "--once"], { config })),
    );
    // An empty config on a fleet that had rules counts as lost.
    expect(results.map(({ code }) => code)).toEqual([2, 2, 2, 2, 0, 0]);
    expect((await labels(machine)).ours).toBe("1");
    expect(proxy.writes()).toHaveLength(1);
  });

  it("keeps two owners' keys apart", async () => {
    const machine = await fleet.join();
    await once({ owner: "red", labels: entries({ red: "1" }) });
    await once({ owner: "blue", labels: entries({ blue: "1" }) });
    await once({ owner: "blue", labels: entries({ navy: "1" }) });
    const found = await labels(machine);
    expect([found.red, found.blue, found.navy]).toEqual(["1", undefined, "1"]);
    const records = Object.keys(await annotations(machine)).filter((key) => key.startsWith(RECORD));
    expect(records).toEqual([`${RECORD}.blue`, `${RECORD}.red`]);
  });

  it("manages only the nodes of node_selector, and leaves one that goes as it is", async () => {
    const outside = await fleet.join({ nodeGroup: "other" });
    const group = "eks.amazonaws.com/nodegroup";
    const config = { node_selector: `${group}=workers`, labels: entries({ a: "1", b: "2" }) };
    await sandbox.start([], { config });
    const inside = await joinAndWait();
    expect(await labels(outside)).toEqual(outside.manifest.metadata.labels);
    expect(aws.calls.flatMap(({ ids }) => ids)).toEqual([inside.instanceId]);

    await fleet.label(inside.name, { [group]: "other", b: null });
    await fleet.label(outside.name, { [group]: "workers" });
    await labelled(outside);
    const { a, b } = await labels(inside);
    expect([a, b]).toEqual(["1", undefined]);
  });
});
