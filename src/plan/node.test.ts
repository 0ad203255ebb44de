import { describe, expect, it } from "vitest";
import { factsOf, GATE, nodeOf, NOW, policyOf, SPOT } from "../../test/support/planning.ts";
import { applyChanges, conditionalPatch, describeChanges } from "../model/changes.ts";
import { UNINITIALIZED_TAINT } from "../model/taints.ts";
import { planNode } from "./node.ts";

const RECORD = "eks-node-labeler/managed";
const CAPACITY = "eks.amazonaws.com/capacityType";
const record = (lists) => ({ [RECORD]: JSON.stringify({ v: 1, ...lists }) });

async function plan(config, parts = {}, world = {}) {
  const policy = await policyOf(config);
  const node = nodeOf({
    ...parts,
    labels: {
      [CAPACITY]: world.instance?.InstanceLifecycle === "spot" ? "SPOT" : "ON_DEMAND",
      ...parts.labels,
    },
  });
  const result = planNode(policy, node, await factsOf(policy, world), NOW);
  const after = applyChanges(node, result.changes);
  return {
    ...result,
    node,
    after,
    made: describeChanges(result.changes),
    reasons: result.skips.map(({ reason }) => reason),
    isGated: after.taints.some(({ key }) => key === GATE.key),
  };
}

describe("ownership", () => {
  it("stores the record in the format that later releases must read", async () => {
    const { after } = await plan({
      labels: [{ name: "b" }, { name: "a" }],
      annotations: [{ name: "Note", value: "n" }],
      taints: [{ name: "t", effect: "NoSchedule" }],
      ec2_tags: [{ name: "team", resources: ["volumes"] }],
    });
    expect(after.annotations[RECORD]).toBe(
      '{"v":1,"labels":["a","b"],"annotations":["Note"],"taints":["t:NoSchedule"],"tagged":["volumes"]}',
    );
  });

  it("does not let a forged record remove a system taint, the gate or another install's record", async () => {
    const taints = [
      { key: "node.kubernetes.io/not-ready", effect: "NoExecute" },
      { key: "karpenter.sh/disrupted", effect: "NoSchedule" },
      GATE,
    ];
    const forged = record({
      taints: taints.map(({ key, effect }) => `${key}:${effect}`),
      annotations: [`${RECORD}.other`],
    });
    const { after } = await plan(
      { taints: [{ name: "t", expr: "1 / 0", effect: "NoSchedule" }] },
      { taints, annotations: { ...forged, [`${RECORD}.other`]: "theirs" } },
    );
    expect(after.taints).toEqual(taints);
    expect(after.annotations).toEqual({ [`${RECORD}.other`]: "theirs" });
  });

  it("goes by the providerID on a node that relabels itself as hybrid", async () => {
    const labels = { "eks.amazonaws.com/compute-type": "hybrid", a: "x" };
    expect(
      (await plan({ labels: [] }, { labels, annotations: record({ labels: ["a"] }) })).made,
    ).toEqual(["-label a"]);
  });

  it("leaves a later release's record whole, and removes nothing by it", async () => {
    const annotations = { [RECORD]: '{"v":2,"labels":["old"]}' };
    const { made, reasons, after } = await plan(
      { labels: [{ name: "new" }] },
      { labels: { old: "" }, annotations },
    );
    expect([made, reasons, after.annotations]).toEqual([
      ["+label new="],
      ["unreadable-record"],
      annotations,
    ]);
  });

  it("replaces a damaged record, and removes nothing by it", async () => {
    const { after } = await plan(
      { labels: [{ name: "new" }] },
      { labels: { old: "" }, annotations: { [RECORD]: '{"v":1,"labels":["old"' } },
    );
    expect(after.labels).toMatchObject({ old: "", new: "" });
    expect(after.annotations).toEqual(record({ labels: ["new"] }));
  });

  it.each([
    ["absent", ""],
    ["empty", "{}"],
    ["all null", "labels:\n"],
    ["misspelt", "lables: []\nannotations: []"],
  ])("prunes nothing with a config that is %s", async (_, config) => {
    const parts = {
      labels: { a: "x", p: "true" },
      annotations: record({ labels: ["a"], pins: ["p"] }),
    };
    expect((await plan(config, parts)).made).toEqual([]);
    expect((await plan("labels: []", parts)).made).toEqual(["-label a", "-label p"]);
  });

  it("hands a former pin's key to the entry that now sets it", async () => {
    const { after } = await plan(
      { labels: [{ name: "p", value: "x" }] },
      { labels: { p: "true" }, annotations: record({ pins: ["p"] }) },
    );
    expect([after.labels.p, after.annotations]).toEqual(["x", record({ labels: ["p"] })]);
  });

  it("leaves a node outside node_selector as it is, but for a dropped pin", async () => {
    const parts = {
      labels: { a: "x", p: "true" },
      annotations: record({ labels: ["a"], pins: ["p"] }),
      taints: [GATE],
    };
    expect((await plan({ node_selector: "pool=web" }, parts)).made).toEqual(["-label p"]);
  });
});

describe("precedence", () => {
  const labels = [
    { name: "a", value: "default" },
    { name: "a", value: "instance.KeyName" },
  ];

  it("lets a literal serve as the default of a later path", async () => {
    expect((await plan({ labels })).made).toEqual(["+label a=default"]);
    expect((await plan({ labels }, {}, { instance: { KeyName: "key" } })).made).toEqual([
      "+label a=key",
    ]);
  });

  it("does not fall back on the default while the path is unknown", async () => {
    expect((await plan({ labels }, {}, { failing: ["instance"] })).made).toEqual([]);
  });

  it("does not call an instance type that it has not met incapable", async () => {
    const config = {
      labels: [
        { name: "eni", value: "false" },
        { name: "eni", value: "instance.pod-eni-capable" },
      ],
    };
    const { made, reasons } = await plan(config, {}, { instance: { InstanceType: "z99.large" } });
    expect([made, reasons]).toEqual([[], ["unknown-instance-type"]]);
  });

  it("keeps EKS's name for a lifecycle that it has not met", async () => {
    const world = { instance: { InstanceLifecycle: "interruptible-capacity-reservation" } };
    expect((await plan("", { labels: { [CAPACITY]: "RESERVED" } }, world)).made).toEqual([]);
  });

  it("skips only the annotation that would not fit", async () => {
    const config = {
      annotations: [
        { name: "big", value: "x".repeat(100_000) },
        { name: "small", value: "x" },
      ],
    };
    const { made, reasons } = await plan(config, { annotations: { theirs: "x".repeat(200_000) } });
    expect([made, reasons]).toEqual([["+annotation small=x"], ["invalid-value"]]);
  });
});

describe("the gate", () => {
  const lists = { from_tags: { lists: true } };
  const tagged = (taints) => ({ tags: { "aws.eks.node/taints": taints } });
  const bid = { name: "bid", value: "instance.spot.SpotPrice" };
  const denied = { instance: SPOT, spotDenied: true };

  it.each([
    ["no config", "", {}],
    [
      "a label that is too long",
      { labels: [{ name: "a", expr: 'tags["a"]' }] },
      { tags: { a: "x".repeat(64) } },
    ],
    ["a label that needs a right which the role lacks", { labels: [bid] }, denied],
    [
      "an EC2 tag that is refused",
      { ec2_tags: [{ name: "Name", value: "ours" }] },
      { tags: { Name: "theirs" } },
    ],
    ["a tag that repeats the gate", lists, tagged(`${GATE.key}:NoSchedule`)],
  ])("opens with %s", async (_, config, world) => {
    expect((await plan(config, { taints: [GATE] }, world)).isGated).toBe(false);
  });

  it.each([
    ["an unknown instance", "", { failing: ["instance"] }],
    ["an unknown spot request", { labels: [bid] }, { instance: SPOT, failing: ["spot"] }],
    [
      "a taint that needs a right which the role lacks",
      { taints: [{ ...bid, effect: "NoSchedule" }] },
      denied,
    ],
    ["a malformed taint", lists, tagged("a=b:NoSchedul")],
    ["a protected taint", lists, tagged("karpenter.sh/x:NoSchedule")],
    ["a config with a typo", "taint: []", {}],
  ])("stays with %s", async (_, config, world) => {
    const { isGated, reasons } = await plan(config, { taints: [GATE] }, world);
    expect([isGated, reasons.at(-1)]).toEqual([true, "gate-held"]);
  });

  it("stays, and defers rules on the zone, until the cloud controller has been", async () => {
    const config = {
      labels: [{ name: "zoneless", when: '!("topology.kubernetes.io/zone" in node.labels)' }],
    };
    const { made, isGated } = await plan(config, {
      taints: [GATE, { key: UNINITIALIZED_TAINT, effect: "NoSchedule" }],
    });
    expect([made, isGated]).toEqual([[], true]);
  });

  it("opens after open_after, and says when that will be", async () => {
    const at = (ageSeconds) =>
      plan(
        { gate: { open_after: "10m" } },
        { taints: [GATE], ageSeconds },
        { failing: ["instance"] },
      );
    expect(await at(599)).toMatchObject({ isGated: true, recheckAt: NOW + 1000 });
    expect(await at(600)).toMatchObject({ isGated: false });
  });
});

describe("the patch", () => {
  it("is conditional on the uid, on each key that it replaces and on the whole list of taints", async () => {
    const theirs = { key: "theirs", effect: "NoExecute", timeAdded: "2027-01-01T00:00:00Z" };
    const { node, changes } = await plan(
      { labels: [{ name: "example.com/a", value: "x" }] },
      { taints: [theirs, GATE] },
    );
    expect(conditionalPatch(node, changes)).toEqual([
      { op: "test", path: "/metadata/uid", value: "uid-1" },
      { op: "test", path: "/metadata/labels/example.com~1a", value: null },
      { op: "test", path: "/metadata/annotations", value: null },
      { op: "test", path: "/spec/taints", value: [theirs, GATE] },
      { op: "add", path: "/metadata/labels/example.com~1a", value: "x" },
      { op: "add", path: "/metadata/annotations", value: record({ labels: ["example.com/a"] }) },
      { op: "add", path: "/spec/taints", value: [theirs] },
    ]);
  });
});
