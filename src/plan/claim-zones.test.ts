import { describe, expect, it } from "vitest";
import { claimZones } from "./claim-zones.ts";

const ZONE = "topology.kubernetes.io/zone";

describe("a claim's zones", () => {
  const claim = { metadata: { name: "data" }, spec: { volumeName: "pv" } };
  const volume = (labels, ...matchExpressions) => ({
    metadata: { name: "pv", labels },
    spec: { nodeAffinity: { required: { nodeSelectorTerms: [{ matchExpressions }] } } },
  });

  it.each([
    [volume({ [ZONE]: "b" }, { key: ZONE, operator: "In", values: ["a"] }), { zones: ["a"] }],
    [volume({ [ZONE]: "b__a" }), { zones: ["a", "b"] }],
    [
      volume({}, { key: ZONE, operator: "NotIn", values: ["a"] }),
      { waiting: expect.stringContaining("no zone") },
    ],
    [undefined, { waiting: expect.stringContaining("not found") }],
    [
      volume({}, { key: "topology.ebs.csi.eks.amazonaws.com/zone", operator: "In", values: ["c"] }),
      { zones: ["c"] },
    ],
  ])("come from the affinity, else the label, and are never guessed (%#)", (found, expected) => {
    expect(claimZones("default/data", claim, found)).toEqual(expected);
  });
});
