import { afterAll, beforeEach, describe, expect, it } from "vitest";
import { bindPolicy, ControlPlane, hasTools, KubeClient, NODES, startSandbox } from "./index.ts";

const sandbox = await startSandbox();
const { kube, fleet, proxy, cluster } = sandbox;
const proxied = KubeClient.connect(proxy.url, cluster.certificate.cert, sandbox.account.token);
beforeEach(() => sandbox.reset());
afterAll(() => sandbox.stop());

const labelled = (value) => ({ metadata: { labels: { a: value } } });

describe("the cluster", () => {
  it("joins Ready, untainted nodes of the size asked for", async () => {
    for (const bytes of [6000, 20_000]) {
      const { name, instanceId } = await fleet.join({ bytes, zone: "eu-west-1b" });
      const node = await kube.node(name);
      expect(name).toMatch(/^ip-10-.*\.eu-west-1\.compute\.internal$/);
      expect(node.spec).toEqual({ providerID: `aws:///eu-west-1b/${instanceId}` });
      expect(Math.abs(JSON.stringify(node).length - bytes)).toBeLessThan(bytes / 10);
    }
    const { name } = await fleet.join({ ready: false });
    expect((await kube.node(name)).spec.taints).toMatchObject([
      { key: "node.kubernetes.io/not-ready" },
    ]);
  });

  it("enforces RBAC and NodeRestriction", async () => {
    const { name } = await fleet.join({ asKubelet: true });
    await sandbox.account.client.patchNode(name, labelled("b"));
    await expect(sandbox.account.client.delete(`${NODES}/${name}`)).rejects.toMatchObject({
      status: 403,
    });
    const labels = { "node-role.kubernetes.io/x": "" };
    await expect(fleet.join({ asKubelet: true, labels })).rejects.toMatchObject({ status: 403 });
  });

  it("raises an event for each heartbeat", async () => {
    const { name } = await fleet.join();
    const events = [];
    const watch = await kube.watch(NODES, ({ type }) => events.push(type));
    for (let beat = 0; beat < 3; beat++) await fleet.heartbeat(name);
    await expect.poll(() => events).toEqual(["MODIFIED", "MODIFIED", "MODIFIED"]);
    watch.stop();
  });

  it("serves a seeded node as it serves one that joined, but for its managedFields", async () => {
    const [{ name, manifest }] = await sandbox.seed(1);
    const seeded = await kube.node(name);
    await kube.delete(`${NODES}/${name}`);
    await fleet.register({ manifest });
    const joined = await kube.node(name);
    const { labels, annotations } = joined.metadata;
    const own = expect.any(String);
    const metadata = {
      name,
      labels,
      annotations,
      uid: own,
      resourceVersion: own,
      creationTimestamp: own,
    };
    expect(seeded).toEqual({ ...joined, metadata });
  });

  it("keeps its data over a restart, and loses it in a reset", async () => {
    await fleet.joinMany(3);
    await cluster.stopApiServer();
    await expect(proxied.nodes()).rejects.toThrow();
    await cluster.startApiServer();
    await expect.poll(() => proxied.nodes()).toHaveLength(3);
    await sandbox.reset();
    expect([await kube.nodes(), sandbox.aws.instances.size, proxy.requests]).toEqual([[], 0, []]);
  });
});

it("rewinds a control plane to its start, unless something would leave a trace", async ({
  onTestFinished,
}) => {
  const own = await ControlPlane.start();
  onTestFinished(() => own.stop());
  const roles = "/apis/rbac.authorization.k8s.io/v1/clusterroles";
  const before = await own.admin.list(roles);
  await own.admin.create(roles, { metadata: { name: "left-behind" } });
  await own.admin.create(NODES, { metadata: { name: "left-behind" } });
  await bindPolicy(own.admin, {
    name: "ban",
    operation: "CREATE",
    resource: "nodes",
    expression: "false",
  });
  const register = () => own.admin.create(`${NODES}?dryRun=All`, { metadata: { name: "next" } });
  await expect.poll(() => register().catch(String)).toContain("denied");
  expect(await own.rewind()).toBe(true);
  await register();
  expect([await own.admin.nodes(), await own.admin.list(roles)]).toEqual([[], before]);

  await own.admin.patch(`${roles}/view`, labelled("edited"));
  expect(await own.rewind()).toBe(false);
});

it.skipIf(!(await hasTools("kube-scheduler")))("schedules pods", async () => {
  await cluster.startScheduler();
  const { name } = await fleet.join();
  const pods = "/api/v1/namespaces/default/pods";
  await kube.create(pods, {
    metadata: { name: "a" },
    spec: { containers: [{ name: "a", image: "a" }] },
  });
  await expect.poll(async () => (await kube.get(`${pods}/a`)).spec.nodeName).toBe(name);
});

describe("the proxy", () => {
  it("records requests and fails those chosen", async () => {
    const { name } = await fleet.join();
    proxy.inject({ kind: "status", status: 429, match: { verb: "patch" }, times: 1 });
    await proxied.nodes();
    await expect(proxied.patchNode(name, labelled("b"))).rejects.toMatchObject({ status: 429 });
    await proxied.patchNode(name, labelled("b"));
    expect(proxy.requests.map(({ verb }) => verb)).toEqual(["list", "patch", "patch"]);
    expect(proxy.writes("nodes")).toMatchObject([
      { name, status: 429 },
      { name, status: 200 },
    ]);
  });

  it.each([
    ["drop", undefined],
    ["drop-reply", "b"],
  ])("%s closes the connection and leaves the label %s", async (kind, value) => {
    const { name } = await fleet.join();
    proxy.inject({ kind });
    await expect(proxied.patchNode(name, labelled("b"))).rejects.toThrow();
    expect((await kube.node(name)).metadata.labels.a).toBe(value);
  });

  it("holds a request for a test to race", async () => {
    const { name } = await fleet.join();
    const held = proxy.hold({ verb: "patch", name });
    const patched = proxied.patchNode(name, labelled("held"));
    await held.hit;
    await fleet.label(name, { a: "first" });
    held.lift();
    await patched;
    expect((await kube.node(name)).metadata.labels.a).toBe("held");
  });

  it("silences and expires watches", async () => {
    const [muted, heard] = [[], []];
    const first = await proxied.watch(NODES, (event) => muted.push(event));
    proxy.silenceWatches();
    await proxied.watch(NODES, (event) => heard.push(event.type));
    await fleet.join({ ready: false });
    await expect.poll(() => heard).toEqual(["ADDED"]);
    expect([muted, proxy.openWatches]).toEqual([[], 2]);

    proxy.expireWatches();
    await expect.poll(() => proxy.openWatches).toBe(0);
    await proxied.nodes();
    expect(() => first.stop()).toThrow("injected");
  });
});
