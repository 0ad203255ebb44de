import { describe, expect, it } from "vitest";
import { GATE, lookupsOf, policyOf } from "../../test/support/planning.ts";
import { admit } from "./admit.ts";

const registering = {
  metadata: { name: "ip-10-0-0-1.ec2.internal", labels: { "kubernetes.io/os": "linux" } },
  spec: { providerID: "aws:///us-east-1a/i-0123456789abcdef0", taints: [GATE] },
};
const TIER = { name: "tier", expr: 'subnet.tags["Tier"]' };
const config = {
  labels: [TIER, { name: "image", value: "instance.ImageId" }],
  taints: [{ name: "dedicated", effect: "NoSchedule" }],
};
const DEDICATED = { key: "dedicated", effect: "NoSchedule" };

/** The values that the webhook's patch sets, by path. */
async function patchFor(config, world) {
  const operations = await admit(await policyOf(config), lookupsOf(world), registering);
  return Object.fromEntries(operations.map(({ path, value }) => [path, value]));
}

describe("a source that cannot be read", () => {
  it("neither holds the gate nor stops the patch when it is denied and only a label reads it", async () => {
    const patch = await patchFor(config, { denied: ["subnet"] });
    expect(patch["/spec/taints"]).toEqual([DEDICATED]);
    expect(patch["/metadata/labels/image"]).toBe("ami-1");
    expect(patch).not.toHaveProperty(["/metadata/labels/tier"]);
  });

  it.each([
    ["reads it", TIER.expr],
    ["reads that label", 'node.labels["tier"]'],
  ])(
    "holds the gate, but not the other keys, when it is denied and a taint %s",
    async (_, expr) => {
      const taints = [...config.taints, { name: "tier", expr, effect: "NoSchedule" }];
      const patch = await patchFor({ ...config, taints }, { denied: ["subnet"] });
      expect(patch["/spec/taints"]).toEqual([GATE, DEDICATED]);
      expect(patch["/metadata/labels/image"]).toBe("ami-1");
    },
  );

  it("leaves the whole node to the controller when the call fails", async () => {
    await expect(patchFor(config, { failing: ["subnet"] })).rejects.toThrow("subnet is down");
  });
});
