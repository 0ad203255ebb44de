import { describe, expect, it } from "vitest";
import { factsOf, GATE, nodeOf, NOW, policyOf, SPOT } from "../../test/support/planning.ts";
import { applyChanges, describeChanges } from "../model/changes.ts";
import { PAUSED_LABEL } from "../model/keys.ts";
import { applyBrake } from "./disruption.ts";
import { applyTagPlan } from "./ec2-tags.ts";
import { planFleet } from "./fleet.ts";
import { isConfigLost } from "./gate.ts";
import { planNode } from "./node.ts";
import { applyPinBrake } from "./pin-brake.ts";
import { planPin } from "./pins.ts";

const [RECORD, HISTORY] = ["eks-node-labeler/managed", "eks-node-labeler/history"];
const CAPACITY = { "eks.amazonaws.com/capacityType": "ON_DEMAND" };
const DAY = 24 * 3_600_000;
const record = (lists) => ({ [RECORD]: JSON.stringify({ v: 1, ...lists }) });
const node = (parts = {}) => nodeOf({ ...parts, labels: { ...CAPACITY, ...parts.labels } });
const label = (value) => ({ labels: [{ name: "a", value }] });
const taint = (effect, value = "") => ({ taints: [{ name: "t", value, effect }] });
const NOTHING = { labels: [] };

async function step(config, before, { isReleased = false, world, now = NOW, ...memory } = {}) {
  const policy = await policyOf(config);
  const facts = await factsOf(policy, world);
  const wanted = planNode(policy, before, facts, now, memory);
  const plan = applyBrake({ policy, node: before, now, ...memory }, wanted, () => isReleased);
  const tags = plan.tags.reduce(applyTagPlan, facts).instance?.tags;
  return {
    ...plan,
    held: describeChanges(plan.held),
    after: applyChanges(before, plan.changes),
    tags,
  };
}
const through = async (config, before, options) =>
  (await step(config, before, { ...options, isReleased: true })).after;

describe("what is disruptive", () => {
  const ours = { labels: { a: "1" }, annotations: record({ labels: ["a"] }) };
  const tainted = {
    taints: [{ key: "t", effect: "NoSchedule" }],
    annotations: record({ taints: ["t:NoSchedule"] }),
  };

  it.each([
    ["removing a label", NOTHING, ours, ["-label a"]],
    [
      "changing a label, whoever set it",
      label("2"),
      { labels: { a: "1" } },
      ["~label a=2 (was 1)"],
    ],
    ["adding NoSchedule", taint("NoSchedule"), {}, ["+taint t:NoSchedule"]],
    ["removing a taint", NOTHING, tainted, ["-taint t:NoSchedule"]],
    [
      "changing an effect",
      taint("NoExecute"),
      tainted,
      ["-taint t:NoSchedule", "+taint t:NoExecute"],
    ],
  ])("holds %s, and leaves the node and its record as they are", async (_, config, parts, held) => {
    expect(await step(config, node(parts))).toMatchObject({ held, changes: [], warnings: [] });
  });

  it.each([
    ["adding a label", label("1"), {}],
    ["adding PreferNoSchedule", taint("PreferNoSchedule"), {}],
    ["anything on a young node", taint("NoExecute"), { ageSeconds: 119 }],
    ["anything on a gated node, and the gate", taint("NoExecute"), { taints: [GATE] }],
    ["putting back a taint of ours", taint("NoSchedule"), { ...tainted, taints: [] }],
  ])("lets %s through with no history", async (_, config, parts) => {
    const { held, changes, after } = await step(config, node(parts));
    expect([held, changes.length > 0, after.annotations[HISTORY]]).toEqual([[], true, undefined]);
  });

  it("lets the built-in capacityType through, but not an entry for the same key", async () => {
    expect(await step(NOTHING, node(), { world: { instance: SPOT } })).toMatchObject({ held: [] });
    const entry = { labels: [{ name: "eks.amazonaws.com/capacityType", value: "x" }] };
    expect((await step(entry, node())).held).toHaveLength(1);
  });

  it("repairs drift back to the baseline, and only to that", async () => {
    const [baseline, drifted] = [{ node: node(ours) }, node({ ...ours, labels: { a: "theirs" } })];
    expect((await step(label("1"), drifted, { baseline })).after.labels.a).toBe("1");
    expect((await step(label("2"), drifted, { baseline })).held).toHaveLength(1);
  });

  it("makes the node's other changes, and keeps a held key in the record", async () => {
    const { after } = await step(
      { labels: [{ name: "b", value: "1" }], ...taint("NoExecute") },
      node(ours),
    );
    expect(after).toMatchObject({
      labels: { a: "1", b: "1" },
      taints: [],
      annotations: record({ labels: ["a", "b"] }),
    });
  });

  it("holds the deletion of an EC2 tag, and keeps it listed beside a new one", async () => {
    const world = { tags: { Old: "1", "eks-node-labeler:managed": "v1:Old" } };
    const config = { ec2_tags: [{ name: "New", value: "1" }] };
    expect(await step(config, node(), { world })).toMatchObject({
      held: ["-tag Old"],
      tags: { Old: "1", New: "1", "eks-node-labeler:managed": "v1:New,Old" },
    });
    const listed = await through(config, node(), { world });
    expect((await step(config, listed, { world })).tags).not.toHaveProperty("Old");
  });
});

describe("an undo", () => {
  const start = () => through(label("1"), node());

  it("goes back to any earlier value for a day, and no longer", async () => {
    const changed = await through(label("3"), await through(label("2"), await start()));
    for (const value of ["1", "2"])
      expect((await step(label(value), changed)).after.labels.a).toBe(value);
    expect((await step(label("1"), changed, { now: NOW + DAY })).held).toHaveLength(1);
  });

  it("is not the removal of a label that was merely added, nor a redo", async () => {
    expect((await step(NOTHING, await start())).held).toEqual(["-label a"]);
    const undone = (await step(label("1"), await through(label("2"), await start()))).after;
    expect((await step(label("2"), undone)).held).toHaveLength(1);
    const back = (await step(label("9"), await through(NOTHING, await start()))).after;
    expect((await step(NOTHING, back)).held).toEqual(["-label a"]);
  });

  it("puts back a NoExecute taint from a tag, which is otherwise refused", async () => {
    const config = { from_tags: { lists: true } };
    const world = { tags: { "aws.eks.node/taints": "t=pci:NoExecute" } };
    const born = await through(config, node({ taints: [GATE] }), { world });
    const stripped = await through(config, born);
    expect(stripped.taints).toEqual([]);
    expect((await step(config, stripped, { world })).after.taints).toEqual(born.taints);
    const other = { tags: { "aws.eks.node/taints": "t=other:NoExecute" } };
    expect((await step(config, stripped, { world: other })).skips).toMatchObject([
      { reason: "would-evict" },
    ]);
  });

  it("stores no value, and leaves the record in format 1", async () => {
    const { annotations } = await through(
      label("second-secret"),
      await through(label("first-secret"), node()),
    );
    expect(annotations[HISTORY]).not.toContain("secret");
    expect(annotations[RECORD]).toBe('{"v":1,"labels":["a"]}');
  });

  it.each([
    "{",
    "null",
    '{"v":2,"changes":[]}',
    '{"v":1,"changes":[null]}',
    '{"v":1,"changes":[{"target":"taint","key":"t:NoExecute","after":"47DEQpj8HBS","at":"2099-01-01T00:00:00Z"}]}',
    '{"v":1,"changes":[{"target":"label","key":"a","before":"evil","after":"1","at":"2027-01-01T12:00:00Z"}]}',
  ])("gets no change out of the forged history %s", async (text) => {
    const forged = node({ labels: { a: "1" }, annotations: { [HISTORY]: text } });
    expect(await step({ ...label("1"), ...taint("NoExecute") }, forged)).toMatchObject({
      changes: [],
    });
  });

  it("keeps the history small through a thousand changes, and the first value in it", async () => {
    let current = await start();
    for (let value = 2; value < 60; value++) current = await through(label(`${value}`), current);
    expect(JSON.parse(current.annotations[HISTORY]).changes).toHaveLength(16);
    expect((await step(label("1"), current)).held).toEqual([]);
    const many = (value) => ({
      labels: Array.from({ length: 1000 }, (_, index) => ({ name: `k${index}`, value })),
    });
    const { annotations } = await through(many("2"), await through(many("1"), current));
    expect(annotations[HISTORY].length).toBeLessThanOrEqual(24 * 1024);
  });
});

describe("a node in service", () => {
  const config = { from_tags: { lists: true } };
  const world = { tags: { "aws.eks.node/taints": "t=pci:NoExecute" } };

  it("stays so when it is given the gate, even across a restart, and loses only the gate", async () => {
    const marked = (await step(config, node(), { world })).after;
    for (const [before, memory] of [
      [marked, {}],
      [node(), { wasInService: true }],
    ]) {
      const { after, skips } = await step(
        config,
        { ...before, taints: [GATE] },
        { world, ...memory },
      );
      expect([after.taints, skips]).toMatchObject([[], [{ reason: "would-evict" }]]);
    }
  });

  it("is left alone while it is paused", async () => {
    const paused = (value) => node({ labels: { [PAUSED_LABEL]: value }, taints: [GATE] });
    for (const value of ["", "true"])
      expect(await step(label("1"), paused(value))).toMatchObject({
        changes: [],
        skips: [{ reason: "paused" }],
      });
    expect((await step(label("1"), paused("False"))).after.taints).toEqual([]);
  });
});

it("puts back a taint of ours that went missing while the facts were unknown", async () => {
  const config = { taints: [{ name: "t", value: "instance.ImageId", effect: "NoExecute" }] };
  const missing = node({ annotations: record({ taints: ["t:NoExecute"] }) });
  const { after } = await step(config, missing, { world: { failing: ["instance"] } });
  expect((await step(config, after)).after.taints).toMatchObject([{ key: "t" }]);
});

it("takes an empty config for lost although the records are under an owner", async () => {
  const owned = node({
    annotations: { [`${RECORD}.platform`]: '{"v":1,"taints":["t:NoSchedule"]}' },
  });
  expect(isConfigLost(await policyOf("{}"), [owned])).toBe(true);
});

describe("a kubelet", () => {
  it("cannot open the gate without its taints by registering with a history", async () => {
    const forged = node({ ageSeconds: 5, taints: [GATE], annotations: { [HISTORY]: "x" } });
    const { after } = await step(taint("NoExecute"), forged);
    expect([after.taints, after.annotations[HISTORY]]).toEqual([
      [{ key: "t", effect: "NoExecute" }],
      undefined,
    ]);
  });

  it("cannot stop a label by leaving the record no room", async () => {
    const { after, skips } = await step(
      label("1"),
      node({ annotations: { x: "x".repeat(256 * 1024 - 10) } }),
    );
    expect([after.labels.a, after.annotations[RECORD], skips]).toMatchObject([
      "1",
      undefined,
      [{ reason: "no-room-for-record" }],
    ]);
  });

  it.each([
    ["has no providerID", { providerID: "" }, {}],
    ["is no EC2 instance", { providerID: "eks-hybrid:///us-east-1/c/n" }, {}],
    ["is outside node_selector", {}, { node_selector: "pool=a" }],
  ])("cannot keep a record that lists a future taint while its node %s", async (_, parts, more) => {
    const forged = node({ ...parts, annotations: record({ taints: ["quarantine:NoExecute"] }) });
    expect((await step({ ...NOTHING, ...more }, forged)).after.annotations).toEqual({});
  });
});

describe("a pin", () => {
  const PIN = { pins: [{ name: "pin" }] };
  const fleetOf = (partsOf) =>
    Array.from({ length: 10 }, (_, index) => ({
      ...node({ name: `n${index}`, ...partsOf(index) }),
      notReadySince: undefined,
    }));
  async function pass(config, nodes) {
    const policy = await policyOf(config);
    const facts = await factsOf(policy);
    const plan = planFleet(
      policy,
      nodes.map((each) => ({ node: each, facts })),
      new Map(),
      NOW,
    );
    const after = plan.nodes.map((each) => each.after);
    return {
      holds: plan.holds,
      after,
      holders: after.filter(({ labels }) => "pin" in labels).map(({ name }) => name),
    };
  }

  it("is held on a key that many nodes have by hand, until it is approved", async () => {
    const byHand = fleetOf(() => ({ labels: { pin: "true" } }));
    expect(await pass(PIN, byHand)).toMatchObject({
      holders: { length: 10 },
      holds: [{ key: "pin", nodes: { length: 9 } }],
    });
    expect(
      (await pass({ ...PIN, safety: { approve: [{ label: "pin" }] } }, byHand)).holders,
    ).toHaveLength(1);
  });

  it("is held where its pool shrinks under its holders, while labels set by hand are drift", async () => {
    const config = { pins: [{ name: "pin", count: "50%", selector: "!skip" }] };
    const policy = await policyOf(config);
    const { after } = await pass(
      config,
      fleetOf(() => ({})),
    );
    const holdWith = (labels) => {
      const nodes = after.map((each) => ({ ...each, labels: { ...each.labels, ...labels } }));
      const input = { nodes, now: NOW, wasInOrder: true };
      return applyPinBrake(policy, planPin(policy, policy.pins[0], input), input).hold;
    };
    expect([holdWith({ skip: "" }), holdWith({ pin: "true" })]).toMatchObject([
      { nodes: { length: 5 } },
      undefined,
    ]);
  });

  it("moves under a budget of 0", async () => {
    const { after, holders } = await pass(
      PIN,
      fleetOf(() => ({})),
    );
    const cordoned = after.map((each) => ({ ...each, unschedulable: holders.includes(each.name) }));
    expect(await pass({ ...PIN, safety: { max_disrupted: 0 } }, cordoned)).toMatchObject({
      holders: ["n1"],
      holds: [],
    });
  });

  it("returns to its holder after it was dropped, although a newer node has joined", async () => {
    const dropped = await pass(
      NOTHING,
      (
        await pass(
          PIN,
          fleetOf(() => ({})),
        )
      ).after,
    );
    const newer = { ...node({ name: "newer", ageSeconds: 600 }), notReadySince: undefined };
    expect([dropped.holders, (await pass(PIN, [...dropped.after, newer])).holders]).toEqual([
      [],
      ["n0"],
    ]);
  });
});
