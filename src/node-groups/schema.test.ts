import { expect, test } from "vitest";
import { nodeGroupSchema } from "./schema.ts";

test("a name alone is a managed AL2023 group, selected by that name", () => {
  expect(nodeGroupSchema.parse({ name: "workers" })).toMatchObject({
    os: "al2023",
    kind: "managed",
    selector: [{ key: "eks.amazonaws.com/nodegroup", operator: "in", values: ["workers"] }],
    gate: false,
  });
});

test("reads values as people type them", () => {
  const typed = {
    name: "a",
    os: "AL2",
    kind: "Self-Managed",
    instance_types: [" M5.Large"],
    kubelet: {
      max_pods: "40",
      kube_reserved: { cpu: " 0.5 " },
      config: {
        serializeImagePulls: "No",
        logging: { verbosity: "4" },
        shutdownGracePeriod: "1m 30s",
      },
    },
  };
  expect(nodeGroupSchema.parse(typed)).toMatchObject({
    os: "al2",
    kind: "self_managed",
    instance_types: ["m5.large"],
    settings: {
      maxPods: 40,
      kubeReserved: { cpu: "0.5" },
      serializeImagePulls: false,
      "logging.verbosity": 4,
      shutdownGracePeriod: "90s",
    },
  });
});

test.each([
  [{ kubelet: { max_pods: "0" } }, "kubelet.max_pods", /whole number/],
  [{ kubelet: { kube_reserved: { gpu: "1" } } }, "kubelet.kube_reserved", /gpu/],
  [
    { kubelet: { eviction_hard: { "nodefs.available": "110%" } } },
    "kubelet.eviction_hard.nodefs.available",
    /0% to 100%/,
  ],
  [
    { kubelet: { eviction_hard: { "memory.available": "0" } } },
    "kubelet.eviction_hard.memory.available",
    /write 0%/,
  ],
  [
    { kubelet: { eviction_soft: { "pid.available": "5%" } } },
    "kubelet.eviction_soft.pid.available",
    /grace_period/,
  ],
  [
    { os: "bottlerocket", kubelet: { kube_reserved: { pid: "100" } } },
    "kubelet.kube_reserved.pid",
    /Bottlerocket/,
  ],
  [{ labels: [{ name: "kubernetes.io/role" }] }, "labels.0.name", /may not set/],
  [
    { taints: [{ name: "a", value: "b c", effect: "NoSchedule" }] },
    "taints.0.value",
    /only letters/,
  ],
  [{ kubelet: { config: { imageGcHigh: "70" } } }, "kubelet.config", /imageGcHigh/],
  [
    { kubelet: { config: { podPidsLimit: "many" } } },
    "kubelet.config.podPidsLimit",
    /whole number/,
  ],
  [
    { kubelet: { config: { cpuManagerPolicy: "Static" } } },
    "kubelet.config.cpuManagerPolicy",
    /one of none, static/,
  ],
  [
    { kubelet: { config: { imageGCLowThresholdPercent: "90" } } },
    "kubelet.config.imageGCLowThresholdPercent",
    /below/,
  ],
  [{ kubelet: { max_pods: "9", config: { maxPods: "9" } } }, "kubelet.max_pods", /same setting/],
  [
    { kubelet: { max_pods: "9", max_pods_expression: "9" } },
    "kubelet.max_pods_expression",
    /override/,
  ],
  [{ os: "al2", kubelet: { max_pods_expression: "9" } }, "kubelet.max_pods_expression", /2023/],
  [
    { kubelet: { system_reserved: { cpu: "1" }, config: { reservedSystemCPUs: "0" } } },
    "kubelet.system_reserved.cpu",
    /replaces both/,
  ],
  [
    { os: "bottlerocket", kubelet: { config: { podsPerCore: "2" } } },
    "kubelet.config.podsPerCore",
    /Bottlerocket has no/,
  ],
  [
    { os: "bottlerocket", kubelet: { eviction_hard: { "pid.available": "100%" } } },
    "kubelet.eviction_hard.pid.available",
    /write 0%/,
  ],
  [{ kind: "karpenter", tags_at_boot: true }, "tags_at_boot", /NodePool/],
  [{ instance_types: ["m5"] }, "instance_types.0", /instance type/],
])("refuses %j at %s", (fields, path, message) => {
  const { issues } = nodeGroupSchema.safeParse({ name: "workers", ...fields }).error;
  expect(issues.map((issue) => [issue.path.join("."), issue.message])).toEqual([
    [path, expect.stringMatching(message)],
  ]);
});
