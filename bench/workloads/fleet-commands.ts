import { closeSync, openSync, writeSync } from "node:fs";
import { concurrently, METADATA_ONLY, type Machine } from "../../sandbox/index.ts";
import { figure, type Figure } from "../figures.ts";
import { WRITES_IN_FLIGHT, type Rig, type Workload } from "../rig.ts";
import { HEAVY, ORIGINAL } from "../scenarios.ts";
import { saveSnapshot } from "./commands.ts";

const PODS_PER_NODE = 20;
const DAEMON_SETS = 4;
const PODS_PER_DEPLOYMENT = 40;
const PODS = "/api/v1/namespaces/default/pods";

export const fleetCommands: Workload = {
  about: "each command that reads the fleet, live and offline, on the inputs of scale once settled",
  nodes: 5000,
  async prepare(rig, count) {
    await rig.load(HEAVY, count);
    await rig.populate();
    await rig.time(["run", "--once"], [0]);
    const stored = new Map(
      (await rig.sandbox.kube.nodes()).map((node) => [node.metadata.name, node]),
    );
    const settled = rig.machines.map((machine) => ({
      ...machine,
      manifest: { ...machine.manifest, ...stored.get(machine.name) } as Machine["manifest"],
    }));
    const { nodes, instances } = saveSnapshot(rig, settled);
    const { name = "", instanceId = "" } = rig.machines.at(-1) ?? {};
    const commands: [name: string, args: string[], targetMs?: number][] = [
      ["plan", ["plan"]],
      ["plan -o json", ["plan", "-o", "json"]],
      ["plan, offline", ["plan", ...nodes, ...instances]],
      ["explain", ["explain", name], 1000],
      ["explain, by instance id", ["explain", instanceId], 1000],
      ["explain, offline", ["explain", name, ...nodes, ...instances], 1000],
      ["status", ["status"]],
      ["adopt", ["adopt"]],
      ["init", ["init"]],
      ["init, offline", ["init", ...nodes, ...instances]],
      ["verify", ["verify"]],
      // The second of these settles the fleet again for the next run.
      ["cleanup", ["cleanup", "--yes"]],
      ["run --once", ["run", "--once"]],
    ];
    return async () => {
      const figures: Figure[] = [];
      for (const [title, args, targetMs] of commands) {
        rig.sandbox.aws.forgetCalls();
        const { ms, peakMiB } = await rig.time(args, [0, 1]);
        figures.push(
          figure(title, ms, "ms", targetMs),
          figure(`${title}, peak RSS`, peakMiB, "MiB", 200),
        );
      }
      return figures;
    };
  },
};

export const planPods: Workload = {
  about: `plan of a NoExecute taint with ${PODS_PER_NODE} pods on each node, live and offline`,
  nodes: 5000,
  async prepare(rig, count) {
    const taints = [
      { name: "example.com/drain", effect: "NoExecute", when: 'capacityType == "SPOT"' },
    ];
    const rights = [
      ...(ORIGINAL.rights ?? []),
      { apiGroups: ["", "apps"], resources: ["nodes", "pods", "daemonsets"], verbs: ["list"] },
    ];
    await rig.load({ ...ORIGINAL, config: { ...ORIGINAL.config, taints }, rights }, count);
    await rig.populate();
    const numbers = Array.from({ length: count * PODS_PER_NODE }, (_, n) => n);
    const kube = rig.sandbox.kube.with(METADATA_ONLY);
    await concurrently(numbers, WRITES_IN_FLIGHT, async (n) => {
      await kube.create(PODS, podFor(rig.machines, n));
    });
    const { instances } = saveSnapshot(rig);
    const file = saveNodesAndPods(rig, numbers);
    return async () => {
      const live = await rig.time(["plan"], [1]);
      const offline = await rig.time(["plan", "--nodes", file, ...instances], [1]);
      return [
        figure("plan", live.ms, "ms", 20_000),
        figure("plan, peak RSS", live.peakMiB, "MiB", 300),
        figure("plan, offline", offline.ms, "ms", 20_000),
        figure("plan, offline, peak RSS", offline.peakMiB, "MiB", 300),
      ];
    };
  },
};

/** As kubectl prints them. The file is too large for one string. */
function saveNodesAndPods(rig: Rig, numbers: readonly number[]): string {
  const path = rig.sandbox.cluster.writeFile("nodes-and-pods.json", "");
  const file = openSync(path, "w");
  const print = (object: object): string =>
    JSON.stringify(object, null, 4).replace(/^/gm, "        ");
  writeSync(file, `{\n    "apiVersion": "v1",\n    "items": [\n`);
  for (const { manifest } of rig.machines) writeSync(file, `${print(manifest)},\n`);
  for (const n of numbers)
    writeSync(file, `${n > 0 ? ",\n" : ""}${print(podFor(rig.machines, n))}`);
  writeSync(file, `\n    ],\n    "kind": "List"\n}\n`);
  closeSync(file);
  return path;
}

/** A few DaemonSets, and Deployments that each tolerate a key of their own, so that no two share a placement. */
export function podFor(machines: readonly Pick<Machine, "name">[], n: number): object {
  const round = Math.floor(n / machines.length);
  const isDaemon = round < DAEMON_SETS;
  const app = isDaemon ? `agent-${round}` : `service-${Math.floor(n / PODS_PER_DEPLOYMENT)}`;
  const owner = isDaemon
    ? { kind: "DaemonSet", name: app }
    : { kind: "ReplicaSet", name: `${app}-7d9f8c6b5` };
  const probe = { httpGet: { path: "/healthz", port: 8080 }, periodSeconds: 10, timeoutSeconds: 1 };
  const container = {
    name: "main",
    image: `registry.example.com/platform/${app}:v1.2.3`,
    env: Array.from({ length: 12 }, (_, at) => ({
      name: `SETTING_${at}`,
      value: `value-${at}-of-${app}`,
    })),
    ports: [{ containerPort: 8080 }],
    resources: { requests: { cpu: "100m", memory: "128Mi" }, limits: { memory: "256Mi" } },
    livenessProbe: probe,
    readinessProbe: probe,
  };
  return {
    apiVersion: "v1",
    kind: "Pod",
    metadata: {
      name: `${app}-${n}`,
      namespace: "default",
      labels: { "app.kubernetes.io/name": app, "pod-template-hash": "7d9f8c6b5" },
      ownerReferences: [{ apiVersion: "apps/v1", ...owner, uid: app, controller: true }],
    },
    spec: {
      nodeName: machines[n % machines.length]?.name,
      containers: [container],
      nodeSelector: isDaemon ? {} : { "kubernetes.io/os": "linux" },
      tolerations: [isDaemon ? { operator: "Exists" } : { key: app, operator: "Exists" }],
    },
  };
}
