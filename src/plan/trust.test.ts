/** The promises of docs/security.md that the planner alone keeps, and the limits that the page admits. */
import { describe, expect, it } from "vitest";
import { factsOf, GATE, nodeOf, NOW, policyOf } from "../../test/support/planning.ts";
import { applyChanges, describeChanges } from "../model/changes.ts";
import { PAUSED_LABEL } from "../model/keys.ts";
import { startupNoteKey } from "../model/known-taints.ts";
import { annotationBytes, MAX_ANNOTATION_BYTES } from "../model/node.ts";
import { formatTaint } from "../model/taints.ts";
import { applyBrake } from "./disruption.ts";
import { planNode } from "./node.ts";
import { applyPinBrake } from "./pin-brake.ts";
import { pinChanges, planPin } from "./pins.ts";

const [RECORD, HISTORY] = ["eks-node-labeler/managed", "eks-node-labeler/history"];
const RESTRICTED = "node-restriction.kubernetes.io/pci";
const CAPACITY = { "eks.amazonaws.com/capacityType": "ON_DEMAND" };
const node = (parts = {}) => nodeOf({ ...parts, labels: { ...CAPACITY, ...parts.labels } });

/** One pass over a node, with a brake that holds nothing. */
async function pass(config, before, tags = {}) {
  const policy = await policyOf(config);
  const wanted = planNode(policy, before, await factsOf(policy, { tags }), NOW);
  const plan = applyBrake({ policy, node: before, now: NOW }, wanted, () => true);
  const after = applyChanges(before, plan.changes);
  return {
    after,
    made: describeChanges(plan.changes),
    taints: after.taints.map(formatTaint),
    reasons: plan.skips.map(({ reason }) => reason),
    tagKeys: plan.tags.flatMap(({ changes }) => changes.map(({ key }) => key)),
    disrupts: plan.disruptions.map(({ key }) => key),
  };
}

describe("a tag writer", () => {
  const prefixes = [
    { tag: "label/", label: "" },
    { tag: "annotation/", annotation: "" },
    { tag: "taint/", taint: "" },
  ];
  const open = { from_tags: { prefixes } };

  it.each(["kubernetes.io", "x.k8s.io", "eks.amazonaws.com", "karpenter.sh"])(
    "cannot set any kind of key under %s",
    async (domain) => {
      const tags = Object.fromEntries(
        prefixes.map(({ tag }) => [`${tag}${domain}/a`, "x:NoSchedule"]),
      );
      expect(await pass(open, node(), tags)).toMatchObject({
        made: [],
        reasons: ["protected-key", "protected-key", "protected-key"],
      });
    },
  );

  it.each([
    "label/pin",
    "label/pool",
    `annotation/${RECORD}`,
    `annotation/${RECORD}.other`,
    `annotation/${HISTORY}`,
    `annotation/${startupNoteKey("dedicated:NoSchedule")}`,
  ])("cannot set the %s, whatever is allowed", async (tag) => {
    const config = {
      from_tags: { prefixes, allow: ["*"] },
      pins: [{ name: "pin" }],
      node_selector: "pool!=none",
    };
    expect(await pass(config, node(), { [tag]: "x" })).toMatchObject({
      made: [],
      reasons: ["reserved-key"],
    });
  });

  it("cannot put the gate on a node", async () => {
    const config = { from_tags: { prefixes, allow: ["*"] } };
    expect((await pass(config, node(), { [`taint/${GATE.key}`]: ":NoSchedule" })).made).toEqual([]);
  });

  it.each([
    ["gives a value", { value: "ours" }, "ours"],
    ["fails", { expr: 'string(1 / int(tags["zero"]))' }, "theirs"],
    ["does not apply", { when: '"absent" in tags' }, "theirs"],
  ])("sets an entry's key only where the entry gives no value: it %s", async (_, entry, value) => {
    const config = { ...open, labels: [{ name: "a", ...entry }] };
    const { after } = await pass(config, node(), { "label/a": "theirs", zero: "0" });
    expect(after.labels.a).toBe(value);
  });

  it("can change the value of someone else's key, but cannot have it removed", async () => {
    const theirs = node({ labels: { a: "1" }, taints: [{ key: "t", effect: "NoSchedule" }] });
    const changed = await pass(open, theirs, { "label/a": "2", "taint/t": "2:NoSchedule" });
    expect(changed.disrupts).toEqual(["a", "t"]);
    const { after, taints } = await pass(open, changed.after);
    expect([after.labels.a, taints]).toEqual(["2", ["t=2:NoSchedule"]]);
  });

  it("cannot add NoExecute to a node in service, except through an entry, where the brake counts it", async () => {
    const tags = { "taint/t": ":NoExecute" };
    expect(await pass(open, node(), tags)).toMatchObject({ taints: [], reasons: ["would-evict"] });
    const entry = { taints: [{ name: "t", effect: "NoExecute", when: '"taint/t" in tags' }] };
    expect(await pass(entry, node(), tags)).toMatchObject({
      taints: ["t:NoExecute"],
      disrupts: ["t"],
    });
  });

  it("stops only that resource's EC2 tags by forging a later release's ownership tag", async () => {
    const config = { labels: [{ name: "a" }], ec2_tags: [{ name: "Name", value: "x" }] };
    expect(await pass(config, node(), { "eks-node-labeler:managed": "v2:" })).toMatchObject({
      made: ["+label a="],
      tagKeys: [],
      reasons: ["unreadable-record"],
    });
  });
});

describe("a kubelet", () => {
  const privileged = { labels: [{ name: RESTRICTED }], ec2_tags: [{ name: "Name", value: "x" }] };

  it.each([
    ["ip-10-0-0-2.ec2.internal", false],
    ["ip-10-0-0-11.ec2.internal", false],
    ["ip-10-0-0-1.another.domain", true],
    ["i-0123456789abcdef0", true],
  ])("named %s gets an instance's restricted label and tags: %s", async (name, gets) => {
    const { after, tagKeys } = await pass(privileged, node({ name }));
    expect([RESTRICTED in after.labels, tagKeys.includes("Name")]).toEqual([gets, gets]);
  });

  it("cannot stop a taint or a restricted label by filling the annotations", async () => {
    const config = {
      labels: [{ name: RESTRICTED }],
      annotations: [{ name: "note", value: "x" }],
      taints: [{ name: "t", effect: "NoSchedule" }],
    };
    const full = node({ annotations: { x: "x".repeat(MAX_ANNOTATION_BYTES - 1) } });
    const { after, made, reasons } = await pass(config, full);
    expect(made).toEqual([`+label ${RESTRICTED}=`, "+taint t:NoSchedule"]);
    expect(reasons).toEqual(["invalid-value", "no-room-for-record"]);
    expect(Object.keys(after.annotations)).toEqual(["x"]);
  });

  it("cannot keep a pin that is being taken away by filling the annotations", async () => {
    const policy = await policyOf({ pins: [{ name: RESTRICTED }] });
    const [pin] = policy.pins;
    const record = { [RECORD]: JSON.stringify({ v: 1, pins: [RESTRICTED] }) };
    const annotations = {
      ...record,
      x: "x".repeat(MAX_ANNOTATION_BYTES - annotationBytes(record) - 1),
    };
    const nodes = ["a", "b"].map((name) => ({
      ...node({ name, labels: { [RESTRICTED]: "true" }, annotations }),
      notReadySince: undefined,
    }));
    const input = { nodes, now: NOW };
    const { moves } = applyPinBrake(policy, planPin(policy, pin, input), input);
    expect(moves).toMatchObject([{ holds: false, history: { key: HISTORY } }]);

    const after = applyChanges(moves[0].node, pinChanges(policy, pin, moves[0]));
    expect(after.labels).toEqual(CAPACITY);
    expect(annotationBytes(after.annotations)).toBeLessThanOrEqual(MAX_ANNOTATION_BYTES);
  });

  it("cannot stop the other keys with a node.info that makes no valid value", async () => {
    const config = { labels: [{ name: "os", expr: "node.info.osImage" }, { name: "a" }] };
    expect(await pass(config, node({ info: { osImage: "x".repeat(1000) } }))).toMatchObject({
      made: ["+label a="],
      reasons: ["invalid-value"],
    });
  });

  it("can choose a restricted label whose rule reads node.info", async () => {
    const config = { labels: [{ name: RESTRICTED, when: 'node.info.osImage == "hardened"' }] };
    const { made } = await pass(config, node({ info: { osImage: "hardened" } }));
    expect(made).toEqual([`+label ${RESTRICTED}=`]);
  });

  it("cannot have the pause label removed through a forged record", async () => {
    const annotations = { [RECORD]: JSON.stringify({ v: 1, labels: [PAUSED_LABEL] }) };
    const paused = node({ labels: { [PAUSED_LABEL]: "true" }, annotations });
    expect((await pass({ labels: [] }, paused)).made).toEqual([]);
  });

  it("can keep its claim to a taint that it registered with, while it is outside node_selector", async () => {
    const config = { labels: [], node_selector: "pool=a" };
    const outside = node({
      taints: [{ key: "t", effect: "NoSchedule" }],
      annotations: { [RECORD]: '{"v":1,"taints":["t:NoSchedule"]}' },
    });
    const { after, made } = await pass(config, outside);
    const inside = { ...after, labels: { ...after.labels, pool: "a" } };
    expect([made, (await pass(config, inside)).made]).toEqual([[], ["-taint t:NoSchedule"]]);
  });
});
