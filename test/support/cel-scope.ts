import type { Scope } from "../../src/model/policy.ts";

/** A spot GPU node outside any managed node group. */
export const SCOPE: Scope = {
  sources: {
    instance: {
      InstanceType: "g5.xlarge",
      CpuOptions: { CoreCount: 2 },
      LaunchTime: "2026-01-15T08:30:00Z",
      Placement: { AvailabilityZone: "us-east-1a" },
      SecurityGroups: [{ GroupId: "sg-1" }, { GroupId: "sg-2" }],
    },
    instanceType: {
      MemoryInfo: { SizeInMiB: 16384 },
      ProcessorInfo: { SustainedClockSpeedInGhz: 3.5 },
      GpuInfo: { Gpus: [{ Name: "A10G", Count: 1 }] },
    },
    subnet: { tags: { Tier: "private" } },
  },
  tags: { Team: "Data", Zero: "0", Empty: "", ["__proto__"]: "odd", "eks.example/a-b": "quoted" },
  node: {
    name: "node-1",
    labels: { pool: "a" },
    annotations: {},
    info: { osImage: "Bottlerocket OS" },
  },
  capacityType: "SPOT",
  cluster: undefined,
  machine: { type: "g5.xlarge", isWindows: false },
};
