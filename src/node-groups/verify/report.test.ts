import { expect, test } from "vitest";
import { builtInType } from "../../facts/instance-types/table.ts";
import { nodeGroupSchema } from "../schema.ts";
import { checkName } from "./checks.ts";
import { reportOn } from "./report.ts";
import { surveyNodes } from "./survey.ts";

const types = new Map(
  ["m6i.2xlarge", "m5.4xlarge", "t3.medium", "t3.small"].map((name) => [name, builtInType(name)]),
);
const listed = { instance_types: ["m6i.2xlarge"] };
const pool = { kind: "karpenter", selector: "eks.amazonaws.com/nodegroup" };

/** By default an m6i.2xlarge with the AMI's defaults. */
function node({
  type = "m6i.2xlarge",
  osImage = "Amazon Linux 2023.6",
  capacity = {},
  labels = {},
  taints = [],
  ...allocatable
} = {}) {
  return {
    metadata: {
      name: "a",
      labels: {
        "eks.amazonaws.com/nodegroup": "workers",
        "node.kubernetes.io/instance-type": type,
        ...labels,
      },
    },
    spec: { taints },
    status: {
      capacity: { cpu: "8", memory: "32312788Ki", "ephemeral-storage": "104845292Ki", ...capacity },
      allocatable: {
        cpu: "7910m",
        memory: "31295956Ki",
        "ephemeral-storage": "95551679124",
        pods: "58",
        ...allocatable,
      },
      nodeInfo: { osImage },
    },
  };
}

function check(fields, given) {
  const report = reportOn(
    nodeGroupSchema.parse({ name: "workers", ...fields }),
    [given],
    types,
    "gate",
  );
  const [{ checks, causes, notes, warnings }] = report.batches;
  const differing = checks
    .filter(({ ok }) => !ok)
    .map((each) => `${checkName(each)} ${each.expected}`);
  return {
    differing,
    causes: causes.map(({ code }) => code),
    notes: [...report.notes, ...notes, ...warnings].join(),
    status: report.status,
  };
}

const memoryLess = (reservedMi) => `${32312788 - (reservedMi + 100) * 1024}Ki`;

test.each([
  ["the AMI's defaults", listed, {}],
  ["another spelling of the same amounts", listed, { cpu: "7.91", memory: "32047058944" }],
  ["huge pages", listed, { capacity: { "hugepages-2Mi": "1Gi" }, memory: memoryLess(893 + 1024) }],
  ["EKS's limit with prefix delegation", listed, { pods: "110" }],
  [
    "EKS's cap, with memory for the uncapped figure",
    { instance_types: ["m5.4xlarge"] },
    { type: "m5.4xlarge", pods: "110", memory: memoryLess(2829) },
  ],
  [
    "Bottlerocket, which reserves for the effective limit",
    { os: "bottlerocket", instance_types: ["t3.medium", "m6i.2xlarge"] },
    { osImage: "Bottlerocket OS", pods: "17", memory: memoryLess(442) },
  ],
  [
    "memory that follows max_pods",
    { kubelet: { max_pods: 40 } },
    { pods: "40", memory: memoryLess(695) },
  ],
  [
    "a signal that is off",
    { kubelet: { eviction_hard: { "nodefs.available": "100%" } } },
    { "ephemeral-storage": "103796716Ki" },
  ],
  [
    "the AMI's own limit, where the template names an AMI",
    { instance_types: ["m5.4xlarge"] },
    { type: "m5.4xlarge", pods: "234", memory: memoryLess(2829) },
  ],
  [
    "prefix delegation with custom networking",
    { instance_types: ["t3.small"] },
    { type: "t3.small", pods: "98", memory: memoryLess(376) },
  ],
  [
    "an expression, with memory that follows it",
    { kind: "self_managed", kubelet: { max_pods_expression: "max_pods + 3" } },
    { pods: "61", memory: memoryLess(926) },
  ],
  [
    "reserved CPUs, in place of both reservations",
    { ...listed, kubelet: { config: { reservedSystemCPUs: "0-1" } } },
    { cpu: "6" },
  ],
  ["podsPerCore", { ...listed, kubelet: { config: { podsPerCore: 2 } } }, { pods: "16" }],
  [
    "Karpenter's limit, which memory does not follow",
    { ...pool, kubelet: { max_pods: 110 } },
    { pods: "110" },
  ],
  [
    "Karpenter's limit for each type, with no cap",
    {
      ...pool,
      instance_types: ["t3.medium", "m5.4xlarge"],
      kubelet: { kube_reserved: { cpu: "200m" } },
    },
    { type: "m5.4xlarge", pods: "234", cpu: "7800m", memory: memoryLess(2829) },
  ],
  [
    "Karpenter's flag on AL2, which leaves no default",
    { ...pool, os: "al2", kubelet: { kube_reserved: { cpu: "1", memory: "1Gi" } } },
    {
      osImage: "Amazon Linux 2",
      cpu: "7",
      memory: memoryLess(1024),
      "ephemeral-storage": "96625420948",
    },
  ],
  ["a type that is not known", {}, { type: "z9.large" }],
])("passes %s", (_, fields, shown) => {
  expect(check(fields, node(shown)).differing).toEqual([]);
});

test("a pod limit that arrived without its memory is a difference, and not the AMI's defaults", () => {
  expect(check({ ...listed, kubelet: { max_pods: 40 } }, node({ pods: "40" }))).toMatchObject({
    differing: [`memory ${memoryLess(695)}`],
    causes: [],
  });
});

test("a lower limit is judged only when the group's types are listed", () => {
  expect(check(listed, node({ pods: "17" })).differing).toEqual(["pods 58"]);
  expect(check({}, node({ pods: "17" }))).toMatchObject({
    differing: [],
    notes: expect.stringContaining("not checked"),
  });
});

test("labels and taints must be present with their values, but the gate need not be", () => {
  const fields = {
    gate: true,
    labels: [{ name: "a", value: "1" }, { name: "constructor" }],
    taints: [
      { name: "t", effect: "NoSchedule" },
      { name: "t", effect: "NoExecute" },
    ],
  };
  const shown = node({ labels: { a: "2" }, taints: [{ key: "t", effect: "NoSchedule" }] });
  expect(check(fields, shown)).toMatchObject({
    differing: ["label a 1", "label constructor ", "taint t:NoExecute "],
    causes: [],
  });
  expect(check(fields, node({ taints: [{ key: "gate", effect: "NoSchedule" }] })).notes).toContain(
    "Still gated: 1",
  );
});

test.each([
  ["wrong-os", node({ osImage: "Amazon Linux 2" })],
  [
    "tags-failed",
    node({ taints: [{ key: "eks-node-labeler/tags-failed", effect: "NoSchedule" }] }),
  ],
  ["wrong-kind", node({ pods: "17", labels: { "karpenter.sh/nodepool": "a" } })],
  ["no-status", { ...node(), status: undefined }],
])("names the cause %s from the node alone", (code, given) => {
  expect(check(listed, given).causes).toEqual([code]);
});

test.each([
  { osImage: "Ubuntu 22.04.5 LTS" },
  { osImage: "Bottlerocket (EKS Auto) 2025.4.19 (aws-k8s-1.32)" },
  { labels: { "eks.amazonaws.com/compute-type": "fargate" } },
])("does not judge %j", (shown) => {
  expect(check({ kubelet: { max_pods: 20 } }, node(shown))).toMatchObject({
    differing: [],
    causes: [],
    status: "not-judged",
  });
});

test("warns where reservations take most of the memory, although that is as configured", () => {
  const starved = node({
    type: "t3.small",
    osImage: "Bottlerocket OS",
    capacity: { memory: "1853Mi" },
    memory: "288Mi",
    pods: "110",
  });
  expect(check({ os: "bottlerocket", instance_types: ["t3.small"] }, starved)).toMatchObject({
    status: "ok",
    notes: expect.stringMatching(/only 288Mi.*Lower max_pods/),
  });
});

test("with no config, nodes are compared with the rest of their group", () => {
  const tuned = { pods: "40", memory: memoryLess(695) };
  const biggerDisk = {
    capacity: { "ephemeral-storage": "209690584Ki" },
    "ephemeral-storage": "192177100072",
  };
  const nodes = [
    node(tuned),
    node(tuned),
    node({ ...tuned, ...biggerDisk }),
    node(),
    node({ type: "m5.4xlarge", pods: "58", memory: memoryLess(2829) }),
    node({ osImage: "Ubuntu 24.04", pods: "9" }),
    node({ labels: { "eks.amazonaws.com/nodegroup": "other" } }),
  ];
  const summary = surveyNodes(nodes, types).map(({ name, profiles }) => [
    name,
    profiles.map((profile) => [profile.nodes.length, profile.runsDefaults, profile.difference]),
  ]);
  expect(summary).toEqual([
    ["other", [[1, true, undefined]]],
    [
      "workers",
      [
        [3, false, undefined],
        [1, true, "differs in pods, memory"],
        [1, true, "differs: the rest have settings"],
        [1, false, undefined],
      ],
    ],
  ]);
});
