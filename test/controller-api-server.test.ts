import { setTimeout as sleep } from "node:timers/promises";
import { expect, it } from "vitest";
import {
  CAPACITY_TYPE,
  complaints,
  controllerSandbox,
  entries,
  RECORD,
} from "./support/controller.ts";

const {
  sandbox,
  cluster,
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

const watching = () => expect.poll(() => proxy.openWatches).toBe(1);
const lists = () => proxy.matching({ verb: "list", resource: "nodes" });

it("lists again after a 410, and catches up with what it missed", async () => {
  await sandbox.start([], { config: { resync_interval: "1s" } });
  const [edited, gone] = [await joinAndWait(), await joinAndWait()];
  await watching();
  proxy.silenceWatches();
  await fleet.label(edited.name, { [CAPACITY_TYPE]: null });
  await fleet.leave(gone);
  const missed = await fleet.join();
  proxy.expireWatches();
  await labelled(edited);
  await labelled(missed);
  expect(lists()).toHaveLength(2);
  await reads(2);
  aws.forgetCalls();
  await reads(2);
  expect(aws.calls.flatMap(({ ids }) => ids)).not.toContain(gone.instanceId);
});

it.each([
  ["the watch is refused with 410", { verb: "watch" }],
  ["a page has expired", ({ path }) => path.includes("continue=")],
])("lists again when %s", async (_, match) => {
  await sandbox.seed(201, { bytes: 0 });
  const refusal = proxy.inject({ kind: "status", status: 410, times: 1, match });
  await sandbox.start();
  await watching();
  const firstPages = lists().filter(({ path }) => !path.includes("continue="));
  expect([refusal.hits, firstPages.length]).toEqual([1, 2]);
  await expect.poll(async () => (await kube.nodes(CAPACITY_TYPE)).length).toBe(201);
  expect(proxy.writes()).toHaveLength(201);
});

it("finishes its first list although EC2 hangs and then every write does", async () => {
  await sandbox.seed(801, { bytes: 0 });
  const hang = aws.inject({ kind: "hang" });
  await (await sandbox.start()).stop();
  expect(proxy.writes()).toEqual([]);
  hang.lift();

  const held = proxy.inject({ kind: "hold", match: { verb: "patch" } });
  const program = await sandbox.start();
  await watching();
  expect(await kube.nodes(CAPACITY_TYPE)).toEqual([]);
  held.lift();
  await expect.poll(() => proxy.writes().filter(({ status }) => status === 200).length).toBe(801);
  const { logs } = await program.stop();
  expect(logs.filter(({ msg }) => msg === "updated node")).toHaveLength(801);
  expect(logs.at(-1)?.msg).toBe("stopped");
});

it("outlasts 429 and 5xx on every verb, and waits as long as it is told", async () => {
  const machine = await fleet.join();
  const verbs = ["list", "watch", "patch"];
  for (const verb of verbs) {
    proxy.inject({
      kind: "status",
      status: 429,
      retryAfterSeconds: 1,
      times: 1,
      match: { verb, resource: "nodes" },
    });
    proxy.inject({ kind: "status", status: 503, times: 1, match: { verb, resource: "nodes" } });
  }
  await sandbox.start();
  await labelled(machine);
  await joinAndWait();
  for (const verb of verbs) {
    const [first, second, third] = proxy.matching({ verb, resource: "nodes" });
    expect([first.status, second.status, third.status]).toEqual([429, 503, 200]);
    expect(second.time - first.time).toBeGreaterThan(950);
  }
});

it("owns a key whose patch landed although the reply was lost", async () => {
  const machine = await fleet.join();
  proxy.inject({ kind: "drop-reply", times: 1, match: { verb: "patch" } });
  await once({ labels: entries({ ours: "1" }) });
  expect(JSON.parse((await annotations(machine))[RECORD]).labels).toContain("ours");
  expect(proxy.writes().filter(({ status }) => status === 200)).toHaveLength(1);
});

it("does not claim a key that someone else sets between its read and its write", async () => {
  const machine = await fleet.join();
  const held = proxy.hold({ verb: "patch" });
  const pass = once({ labels: entries({ shared: "ours" }) });
  await held.hit;
  await fleet.label(machine.name, { shared: "theirs" });
  held.lift();
  await pass;
  await once({ labels: entries({ other: "1" }) });
  expect((await labels(machine)).shared).toBe("ours");
});

it("names the right that it lacks", async () => {
  const { kubeconfig } = await sandbox.serviceAccount({ rules: [] });
  const result = await sandbox.run(["run", "--once"], { kubeconfig });
  expect(result.code).toBe(2);
  expect(complaints(result)).toMatch(/cannot list nodes.*forbidden/);
});

it("ends twenty dropped connections with one watch, and backs off on the way", async () => {
  await sandbox.start();
  await watching();
  const started = Date.now();
  for (let drop = 0; drop < 20; drop++) {
    proxy.dropConnections();
    await sleep(100);
  }
  // Waits start at 125 ms or more and double. The first reconnection may need none.
  const allowed = 3 + Math.log2((Date.now() - started) / 125);
  expect(proxy.matching({ verb: "watch" }).length).toBeLessThanOrEqual(allowed);
  await joinAndWait();
  await watching();
  expect(lists()).toHaveLength(1);
});

it("leaves a watch that has gone silent, and misses nothing", async () => {
  const program = await sandbox.start();
  await watching();
  proxy.silenceWatches();
  await labelled(await fleet.join(), 60_000);
  await watching();
  expect(complaints(program)).toContain("no answer for 20 s");
});

it("survives a restart of the API server, and one that is down at the start", async () => {
  const survivor = await sandbox.start([], {
    kubeconfig: cluster.kubeconfig({ token: sandbox.account.token }),
    config: { owner: "survivor", labels: entries({ survivor: "1" }) },
  });
  const before = await joinAndWait();
  await cluster.stopApiServer();
  const latecomer = sandbox.spawn([], { config: { labels: entries({ latecomer: "1" }) } });
  for (const program of [survivor, latecomer]) await program.waitForLog(/lost the API server/);
  await cluster.startApiServer();
  await fleet.label(before.name, { survivor: null });
  const after = await fleet.join();
  for (const machine of [before, after])
    await expect.poll(() => labels(machine)).toMatchObject({ survivor: "1", latecomer: "1" });
});
