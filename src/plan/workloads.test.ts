import { expect, it } from "vitest";
import { nodeOf } from "../../test/support/planning.ts";
import { applyChanges, type Change } from "../model/changes.ts";
import { PodViewer, type KubePod, type PodSpec } from "../model/pod.ts";
import { WorkloadTally } from "./workloads.ts";

const unlabel: Change = { target: "label", key: "team", before: "ml", rule: "" };
const taint = (effect: string): Change => ({
  target: "taint",
  key: `gpu:${effect}`,
  after: "x",
  rule: "",
});
const requiring = (...nodeSelectorTerms: object[]): PodSpec => ({
  affinity: {
    nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms } },
  },
});
const ML = { matchExpressions: [{ key: "team", operator: "In", values: ["ml"] }] };

function podOf(kind: string, owner: string, spec: PodSpec, more: Partial<KubePod> = {}): KubePod {
  const ownerReferences = [{ kind, name: owner, controller: true }];
  const metadata = {
    name: `${owner}-pod`,
    namespace: "ns",
    labels: { "pod-template-hash": "5d" },
    ownerReferences,
  };
  return { metadata, spec: { nodeName: "a", ...spec }, ...more };
}

/** Nodes a and b have the label, and c does not. `changes` are made to those named in `on`. */
function hurtBy(changes: Change[], on: string, pods: KubePod[], daemonSets: object[] = []) {
  const nodes = ["a", "b", "c"].map((name) => {
    const before = nodeOf({ name, labels: name === "c" ? {} : { team: "ml" } });
    return { before, after: applyChanges(before, on.includes(name) ? changes : []) };
  });
  const [tally, viewer] = [new WorkloadTally(nodes, daemonSets), new PodViewer()];
  for (const pod of pods.flatMap((each) => viewer.view(each) ?? [])) tally.add(pod);
  return tally.result();
}

it("names the owners that lose selected nodes, by selector or by affinity, and no others", () => {
  const pods = [
    podOf("ReplicaSet", "web-5d", { nodeSelector: { team: "ml" } }),
    podOf("StatefulSet", "db", { ...requiring(ML), nodeName: undefined }),
    podOf(
      "Job",
      "either",
      requiring(ML, { matchFields: [{ key: "metadata.name", operator: "In", values: ["a"] }] }),
    ),
    podOf("Job", "anywhere", {}),
    podOf("Job", "done", { nodeSelector: { team: "ml" } }, { status: { phase: "Succeeded" } }),
  ];
  const loss = { namespace: "ns", evictions: [], causes: ["label team"] };
  expect(hurtBy([unlabel], "ab", pods)).toEqual([
    { ...loss, kind: "Deployment", name: "web", nodes: { lost: 2, left: 0 } },
    { ...loss, kind: "StatefulSet", name: "db", nodes: { lost: 2, left: 0 } },
    { ...loss, kind: "Job", name: "either", nodes: { lost: 1, left: 1 } },
  ]);
});

it("counts a DaemonSet's pod as evicted when its node stops matching the template's affinity", () => {
  const daemonSet = {
    metadata: { name: "agent", namespace: "ns" },
    spec: { template: { spec: requiring(ML) } },
  };
  expect(hurtBy([unlabel], "a", [podOf("DaemonSet", "agent", {})], [daemonSet])).toMatchObject([
    { name: "agent", nodes: { lost: 1, left: 1 }, evictions: [{ pod: "agent-pod", node: "a" }] },
  ]);
});

it("reports NoSchedule only for a workload that it leaves with no node", () => {
  const pods = [podOf("Job", "ml", { nodeSelector: { team: "ml" } }), podOf("Job", "anywhere", {})];
  expect(hurtBy([taint("NoSchedule")], "ab", pods)).toMatchObject([
    { name: "ml", nodes: { lost: 2, left: 0 }, evictions: [], causes: ["taint gpu=x:NoSchedule"] },
  ]);
});

it("gives the delay of a toleration that ends, and spares a static pod", () => {
  const tolerations = [
    { key: "gpu", operator: "Exists", effect: "NoExecute", tolerationSeconds: 60 },
  ];
  const pods = [podOf("Job", "patient", { tolerations }), podOf("Node", "a", {})];
  expect(hurtBy([taint("NoExecute")], "a", pods)).toMatchObject([
    { name: "patient", evictions: [{ afterSeconds: 60 }] },
  ]);
});
