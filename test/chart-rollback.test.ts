/** Wrong edits through real Helm, with the real controller manager and scheduler, on 100 nodes with pods. */
import { readFileSync } from "node:fs";
import { afterAll, beforeAll, describe, expect, it, vi } from "vitest";
import { hasTools, startSandbox, tool } from "../sandbox/index.ts";
import { CHART } from "../scripts/manifests.ts";
import { compareText } from "../src/base/compare-text.ts";
import { helm, RELEASE } from "./support/chart.ts";
import { outputOf } from "./support/commands.ts";
import { PodRunner } from "./support/pod-runner.ts";

const NODES = 100;
const TAINT = "example.com/gpu";
const PODS = "/api/v1/namespaces/default/pods";
const SLOW = { timeout: 90_000, interval: 1000 };

const GOOD = { labels: [{ name: "example.com/image", value: "instance.ImageId" }] };
// The condition is the wrong way round, and no node has a GPU. The chart of GOOD does not tolerate this key.
const WRONG = {
  ...GOOD,
  taints: [{ name: TAINT, effect: "NoExecute", when: '!instance.InstanceType.startsWith("g")' }],
};
const APPROVED = { ...WRONG, safety: { approve: [{ taint: TAINT }] } };

const tools = await hasTools("helm", "kubectl", "kube-scheduler", "kube-controller-manager");

describe.skipIf(!tools)("a release on a running fleet", { timeout: 300_000 }, () => {
  let sandbox, kube, kubelets;
  const run = (args, values) => helm(args, { values, kubeconfig: sandbox.cluster.adminKubeconfig });
  const upgrade = (labelerConfig) =>
    run(["upgrade", "--install", RELEASE, CHART], { labelerConfig });
  const deployedConfig = async () =>
    (await kube.get(`/api/v1/namespaces/default/configmaps/${RELEASE}`)).data;

  const podsOf = (name) => kube.list(`${PODS}?labelSelector=app.kubernetes.io/name%3D${name}`);
  const isRunning = ({ metadata, status }) =>
    !metadata.deletionTimestamp && status.phase === "Running";
  const running = async (name) =>
    (await podsOf(name))
      .filter(isRunning)
      .map(({ metadata }) => metadata.uid)
      .sort();
  const tainted = async () =>
    (await kube.nodes()).filter(({ spec }) => spec.taints?.some(({ key }) => key === TAINT)).length;

  async function rolledOut() {
    const path = `/apis/apps/v1/namespaces/default/deployments/${RELEASE}`;
    const { generation } = (await kube.get(path)).metadata;
    const done = {
      observedGeneration: generation,
      replicas: 2,
      updatedReplicas: 2,
      readyReplicas: 2,
    };
    await vi.waitFor(async () => expect((await kube.get(path)).status).toMatchObject(done), SLOW);
  }

  beforeAll(async () => {
    sandbox = await startSandbox({ scheduler: true, notReadyTaint: false });
    ({ kube } = sandbox);
    await sandbox.fleet.joinMany(NODES, { bytes: 0 });
    await sandbox.cluster.backdateNodes();
    await sandbox.cluster.startControllerManager(
      ["taint-eviction", "deployment", "replicaset", "daemonset", "job"].map(
        (name) => `${name}-controller`,
      ),
    );
    kubelets = new PodRunner(sandbox);
    const labels = { "app.kubernetes.io/name": "web" };
    await kube.create("/apis/apps/v1/namespaces/default/daemonsets", {
      metadata: { name: "web" },
      spec: {
        selector: { matchLabels: labels },
        template: { metadata: { labels }, spec: { containers: [{ name: "web", image: "web" }] } },
      },
    });
    await upgrade(GOOD);
    await rolledOut();
    await vi.waitFor(async () => {
      expect(await kube.nodes("example.com/image")).toHaveLength(NODES);
      expect(await running("web")).toHaveLength(NODES);
    }, SLOW);
  });
  afterAll(async () => {
    await kubelets?.stop();
    await sandbox?.stop();
  });

  it("refuses an upgrade to an invalid config before any pod takes it", async () => {
    const before = await deployedConfig();
    const invalid = { labels: [{ name: "example.com/image", expr: "instance.ImageID" }] };
    await expect(upgrade(invalid)).rejects.toThrow("pre-upgrade hooks failed");
    expect(await deployedConfig()).toEqual(before);
    const checks = await podsOf("eks-node-labeler-check");
    const check = checks.find(({ status }) => status.phase === "Failed");
    expect(kubelets.programs.get(check.metadata.uid).stdout).toMatch(/candidate\.yaml:2:.*ImageID/);
  });

  it("evicts nothing for a wrong NoExecute rule; approved it evicts, and a rollback alone undoes that", async () => {
    const before = await running("web");
    await upgrade(WRONG);
    await rolledOut();
    const events = () =>
      kube.list("/api/v1/namespaces/default/events?fieldSelector=reason%3DOverBudget");
    await expect.poll(async () => (await events()).length, SLOW).toBeGreaterThan(0);
    expect(await tainted()).toBe(0);
    expect(await running("web")).toEqual(before);

    const controllers = await running(RELEASE);
    await upgrade(APPROVED);
    await expect.poll(tainted, SLOW).toBe(NODES);
    await expect.poll(() => podsOf("web"), SLOW).toEqual([]);
    expect(await running(RELEASE)).toEqual(controllers);

    await run(["rollback", RELEASE, "1"]);
    await expect.poll(tainted, SLOW).toBe(0);
    await expect.poll(() => running("web"), SLOW).toHaveLength(NODES);
    await rolledOut();
  });

  it("recovers by the runbook's commands too", async () => {
    await kube.delete("/apis/apps/v1/namespaces/default/daemonsets/web");
    await upgrade(APPROVED);
    await expect.poll(tainted, SLOW).toBe(NODES);

    const runbook = readFileSync(new URL("../docs/operations.md", import.meta.url), "utf8");
    const [, commands] = /remove the taint by hand.*?```sh\n(.*?)\n```/s.exec(runbook);
    const kubeconfig = sandbox.cluster.adminKubeconfig;
    const env = {
      KUBECONFIG: kubeconfig,
      KUBECACHEDIR: `${kubeconfig}.cache`,
      HOME: `${kubeconfig}.home`,
    };
    for (const line of commands.split("\n")) {
      const typed = line
        .replace("kube-system", "default")
        .replace("KEY:EFFECT", `${TAINT}:NoExecute`);
      const [program, ...args] = typed.split(" ");
      await outputOf(await tool(program), args, { env });
      if (line.startsWith("kubectl taint")) expect(await tainted()).toBe(0);
    }
    await rolledOut();
    expect((await deployedConfig())["config.yaml"]).not.toContain(TAINT);
    expect(await tainted()).toBe(0);
  });

  it("survives a NoExecute taint from tags, and still leaves a dead node and shuns a cordoned one", async () => {
    await upgrade({ ...GOOD, from_tags: { lists: true, evict: true } });
    await rolledOut();
    await expect.poll(() => podsOf(RELEASE), SLOW).toHaveLength(2);
    const [survivor, victim] = await podsOf(RELEASE);
    expect(survivor.spec.nodeName).not.toBe(victim.spec.nodeName);
    const spare = (await kube.nodes())
      .map(({ metadata }) => metadata.name)
      .find((name) => name !== survivor.spec.nodeName && name !== victim.spec.nodeName);
    const others = (await kube.nodes()).filter(({ metadata }) => metadata.name !== spare);
    await Promise.all(others.map(({ metadata }) => sandbox.fleet.cordon(metadata.name)));

    const fromTag = { key: "example.com/from-a-tag", effect: "NoExecute" };
    for (const name of [spare, survivor.spec.nodeName]) await sandbox.fleet.taint(name, fromTag);
    await sandbox.fleet.taint(victim.spec.nodeName, {
      key: "node.kubernetes.io/out-of-service",
      effect: "NoExecute",
    });
    await expect
      .poll(
        async () => (await podsOf(RELEASE)).map(({ spec }) => spec.nodeName).sort(compareText),
        SLOW,
      )
      .toEqual([spare, survivor.spec.nodeName].sort(compareText));
    expect(await running(RELEASE)).toContain(survivor.metadata.uid);
  });
});
