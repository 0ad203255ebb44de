import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { delimiter, dirname, join } from "node:path";
import { afterAll, beforeEach, describe, expect, it, onTestFinished } from "vitest";
import {
  builtProgram,
  hasTools,
  NODES,
  scratchDirectory,
  startSandbox,
  tool,
  type Program,
} from "../sandbox/index.ts";
import { CHART } from "../scripts/manifests.ts";

const sandbox = await startSandbox();
const { kube, fleet, proxy, cluster } = sandbox;
beforeEach(() => sandbox.reset());
afterAll(() => sandbox.stop());

const NAME = "eks-node-labeler";
const RECORD = "eks-node-labeler/managed";
const CONFIG_MAPS = "/api/v1/namespaces/kube-system/configmaps";
const JOBS = "/apis/batch/v1/namespaces/kube-system/jobs";
const recordOf = async (name: string) =>
  JSON.parse((await kube.node(name)).metadata.annotations[RECORD] ?? "{}");

/** The page's commands with what they print, and its edits, in order. */
function stepsOf(page: string) {
  return [...page.matchAll(/^```(console|diff)\n(.*?)^```/gms)].flatMap(([, kind, body]) => {
    const side = (sign: string) =>
      body
        .split("\n")
        .filter((line) => line[0] === " " || line[0] === sign)
        .map((line) => `${line.slice(1)}\n`)
        .join("");
    if (kind === "diff") return [{ from: side("-"), to: side("+") }];
    return body
      .split(/^\$ /m)
      .slice(1)
      .map((step) => {
        const [, command, output] = /^(.*?[^\\])\n(.*)$/s.exec(step)!;
        return { command, output };
      });
  });
}

/** A line of three dots stands for any lines. The leader's name and the time vary. */
function patternOf(output: string): RegExp {
  const escaped = output.replace(/[.*+?^${}()|[\]\\]/g, "\\$&");
  const loose = escaped
    .replace(/^\\\.\\\.\\\.\n/gm, "(?:.*\n)*")
    .replace(/^Leader {2}\S+,(.*) \d+ s ago/m, "Leader  \\S+,$1 \\d+ s ago");
  return new RegExp(`^${loose}$`);
}

async function handLabelledFleet() {
  await fleet.joinMany(8, (index) => {
    const isGpu = index > 5;
    const Team = isGpu ? "ML" : "Web";
    return {
      nodeGroup: isGpu ? "gpu" : "general",
      instance: {
        InstanceId: `i-0a1b2c3d4e5f6001${index}`,
        PrivateDnsName: `ip-10-0-1-1${index}.ec2.internal`,
      },
      tags: { Team },
      labels: {
        "eks.amazonaws.com/capacityType": "ON_DEMAND",
        "example.com/team": index === 5 ? null : Team.toLowerCase(),
        "example.com/accelerator": isGpu ? "a10g" : null,
      },
    };
  });
  await cluster.backdateNodes();
  const ownerReferences = [
    { apiVersion: "apps/v1", kind: "ReplicaSet", name: "shop-5d", uid: "1", controller: true },
  ];
  await kube.create("/api/v1/namespaces/default/pods", {
    metadata: { name: "shop-5d-1", labels: { "pod-template-hash": "5d" }, ownerReferences },
    spec: {
      nodeSelector: { "example.com/team": "web" },
      containers: [{ name: "main", image: "none" }],
    },
  });
}

/** A working directory like a checkout, and a way to run a line of shell in it. */
async function terminal() {
  const scratch = scratchDirectory();
  onTestFinished(() => scratch.remove());
  const bin = join(scratch.path, "bin");
  mkdirSync(bin);
  writeFileSync(join(bin, NAME), `#!/bin/sh\nexec '${builtProgram().join("' '")}' "$@"\n`, {
    mode: 0o755,
  });
  symlinkSync(await tool("helm"), join(bin, "helm"));
  symlinkSync(dirname(CHART), join(scratch.path, "charts"));
  const env = {
    PATH: bin + delimiter + process.env.PATH,
    IMAGE: "registry.example.com/labeler",
    HERE: scratch.path,
  };
  return {
    config: join(scratch.path, "config.yaml"),
    run: (line: string) =>
      sandbox.run(["-c", `cd "$HERE" && { ${line}\n} 2>&1`], {
        command: ["/bin/sh"],
        env,
        kubeconfig: cluster.adminKubeconfig,
      }),
  };
}

/** Plays the kubelet for the chart's Job, which Helm waits for. */
async function runConfigCheck({ metadata: { name } }: { metadata: { name: string } }) {
  const { data } = await kube.get(`${CONFIG_MAPS}/${name}`);
  expect(await sandbox.run(["validate"], { config: data["candidate.yaml"] })).toMatchObject({
    code: 0,
  });
  const now = new Date().toISOString();
  const conditions = ["SuccessCriteriaMet", "Complete"].map((type) => ({ type, status: "True" }));
  await kube.patch(`${JOBS}/${name}/status`, {
    status: { conditions, succeeded: 1, startTime: now, completionTime: now },
  });
}

it.skipIf(!(await hasTools("helm")))(
  "the walkthrough settles a hand-labelled fleet as its page says, with no label ever missing",
  async () => {
    await handLabelledFleet();
    const original = new Map(
      (await kube.nodes()).map(({ metadata }) => [metadata.name, metadata.labels]),
    );
    const versions: object[] = [];
    const checks: Promise<void>[] = [];
    const watches = [
      await kube.watch(NODES, ({ object }) => versions.push(object.metadata)),
      await kube.watch(
        JOBS,
        ({ type, object }) => type === "ADDED" && checks.push(runConfigCheck(object)),
      ),
    ];
    let controller: Program | undefined;
    /** Plays the kubelet for the Deployment: it starts the pod, or delivers the new ConfigMap. */
    async function deliver() {
      const config = (await kube.get(`${CONFIG_MAPS}/${NAME}`)).data["config.yaml"];
      if (controller) return controller.writeConfig(config);
      const { kubeconfig } = await sandbox.serviceAccount({
        existing: NAME,
        namespace: "kube-system",
      });
      controller = await sandbox.start(["run", "--leader-elect"], { config, kubeconfig });
    }

    const { config, run } = await terminal();
    const steps = stepsOf(readFileSync(new URL("../docs/walkthrough.md", import.meta.url), "utf8"));
    expect(steps.length).toBeGreaterThan(14);
    for (const { command, output, from, to } of steps) {
      if (command === undefined) {
        expect(readFileSync(config, "utf8")).toContain(from);
        writeFileSync(config, readFileSync(config, "utf8").replace(from, to));
      } else if (/^\S+ (status|explain)/.test(command)) {
        // The reader would look again until the controller has caught up.
        await expect
          .poll(async () => (await run(command)).stdout, { interval: 500, timeout: 60_000 })
          .toMatch(patternOf(output));
      } else {
        const { code, stdout } = await run(command);
        expect(stdout, command).toMatch(patternOf(output));
        expect(code, stdout).toBe(
          command.endsWith("plan --config config.yaml") || output.includes("fails on") ? 1 : 0,
        );
        if (command.startsWith("helm")) await deliver();
      }
    }

    await Promise.all(checks);
    for (const watch of watches) watch.stop();
    expect(versions.length).toBeGreaterThanOrEqual(16);
    for (const { name, labels } of versions) expect(labels).toMatchObject(original.get(name));
    expect((await recordOf("ip-10-0-1-17.ec2.internal")).labels).toEqual([
      "example.com/accelerator",
      "example.com/ami",
      "example.com/team",
    ]);
    await kube.delete(`${CONFIG_MAPS}/${NAME}`);
  },
  180_000,
);

describe("adopt", () => {
  const config = {
    labels: [
      { name: "team", value: "web" },
      { name: "kubernetes.io/os", value: "linux" },
    ],
    annotations: [{ name: "note", value: "x" }],
    taints: [{ name: "dedicated", effect: "NoSchedule" }],
  };
  const byHand = {
    labels: { team: "web", other: "" },
    annotations: { note: "x" },
    taints: [{ key: "dedicated", effect: "NoSchedule" }],
  };

  it("writes nothing without consent, and then takes only what agrees with a rule and has no owner", async () => {
    const annotations = { [`${RECORD}.other`]: '{"v":1,"labels":["team"]}' };
    const nodes = [
      await fleet.join(byHand),
      await fleet.join({ labels: { team: "data" } }),
      await fleet.join({ labels: { team: "web" }, annotations }),
    ];
    expect(await sandbox.run(["adopt"], { config })).toMatchObject({
      code: 1,
      stdout: expect.stringContaining("because the rule gives another value\n  1 node  label team"),
    });
    expect(proxy.writes()).toEqual([]);

    expect(await sandbox.run(["adopt", "--yes"], { config })).toMatchObject({ code: 0 });
    expect(await Promise.all(nodes.map(({ name }) => recordOf(name)))).toEqual([
      { v: 1, labels: ["team"], annotations: ["note"], taints: ["dedicated:NoSchedule"] },
      {},
      {},
    ]);
  });

  it("takes only the named keys, and not one that is edited under it", async () => {
    const { name } = await fleet.join(byHand);
    const patch = proxy.hold({ verb: "patch" });
    const adopting = sandbox.run(["adopt", "team", "dedicated", "--yes"], { config });
    await patch.hit;
    await fleet.label(name, { team: "data" });
    patch.lift();
    expect(await adopting).toMatchObject({ code: 0 });
    expect(await recordOf(name)).toEqual({ v: 1, taints: ["dedicated:NoSchedule"] });
  });

  it("leaves a key that the deployed controller would remove at once", async () => {
    const { name } = await fleet.join(byHand);
    const metadata = { name: "old", labels: { "app.kubernetes.io/name": NAME } };
    await kube.create(CONFIG_MAPS, {
      metadata,
      data: { "config.yaml": JSON.stringify({ annotations: config.annotations }) },
    });
    onTestFinished(() => kube.delete(`${CONFIG_MAPS}/old`));
    const { stdout } = await sandbox.run(["adopt", "--yes"], {
      config,
      kubeconfig: cluster.adminKubeconfig,
    });
    expect(stdout).toMatch(/would remove it\n {2}1 node {2}label team/);
    expect(await recordOf(name)).toEqual({ v: 1, annotations: ["note"] });
  });
});
