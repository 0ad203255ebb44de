import { expect, test } from "vitest";
import { builtInType } from "../../facts/instance-types/table.ts";
import { nodeGroupSchema } from "../schema.ts";
import { reportOn } from "./report.ts";

const types = new Map(
  ["m6i.2xlarge", "m5.4xlarge", "t3.medium"].map((name) => [name, builtInType(name)]),
);
const listed = { instance_types: ["m6i.2xlarge"] };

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
  const [{ checks, causes, notes }] = report.batches;
  const differing = checks
    .filter(({ ok }) => !ok)
    .map(({ name, expected }) => `${name} ${expected}`);
  return {
    differing,
    causes: causes.map(({ code }) => code),
    notes: [...report.notes, ...notes].join(),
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
  ["no-status", { ...node(), status: undefined }],
])("names the cause %s from the node alone", (code, given) => {
  expect(check(listed, given).causes).toEqual([code]);
});
