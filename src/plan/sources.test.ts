import { readFileSync } from "node:fs";
import * as fc from "fast-check";
import { describe, expect, it } from "vitest";
import { factsOf, GATE, nodeOf, NOW, policyOf, tagList } from "../../test/support/planning.ts";
import { carryOver } from "../facts/carry-over.ts";
import { applyChanges, describeChanges } from "../model/changes.ts";
import { isRecordKey } from "../model/record.ts";
import { planNode } from "./node.ts";

const RECORD_TAG = "eks-node-labeler:managed";
const MANAGED = { "eks:cluster-name": "prod", "eks:nodegroup-name": "web" };
const ITEMS = {
  subnet: { CidrBlock: "10.0.0.0/20", Tags: tagList({ Tier: "private" }) },
  image: { Name: "al2023-v1" },
  nodeGroup: { releaseVersion: "1.34.1", tags: { Owner: "ada" } },
};
const READERS = {
  instanceType: ["instanceType.VCpuInfo.DefaultVCpus", "8"],
  subnet: ['subnet.tags["Tier"]', "private"],
  image: ["image.Name", "al2023-v1"],
  nodeGroup: ['nodeGroup.tags["Owner"]', "ada"],
};

function step(policy, node, facts) {
  const plan = planNode(policy, node, facts, NOW);
  const changes = plan.changes.filter(({ key }) => !isRecordKey(key) && !key.endsWith("Type"));
  return {
    made: describeChanges(changes),
    reasons: plan.skips.map(({ reason }) => reason),
    after: applyChanges(node, plan.changes),
    tags: plan.tags,
  };
}

async function plan(config, world = {}, node = nodeOf()) {
  const policy = await policyOf(config);
  return step(policy, node, await factsOf(policy, { items: ITEMS, tags: MANAGED, ...world }));
}

const gated = () => nodeOf({ taints: [GATE] });
const OPENED = `-taint ${GATE.key}:NoSchedule`;

describe.each(Object.entries(READERS))("the source %s", (source, [expr, value]) => {
  const label = { labels: [{ name: "a", expr }] };
  const taint = { taints: [{ name: "a", expr, effect: "NoSchedule" }] };

  it("gives its value", async () => {
    expect((await plan(label)).made).toEqual([`+label a=${value}`]);
  });

  it.each([
    ["denied", { denied: [source] }, "source-denied"],
    ["failing", { failing: [source] }, "lookup-failed"],
    ["missing", { items: { [source]: undefined } }, "not-found"],
  ])("strips nothing while it is %s", async (_, world, reason) => {
    const { after } = await plan(label);
    expect(await plan(label, world, after)).toMatchObject({ made: [], reasons: [reason] });
  });

  it("holds the gate when denied only if a taint depends on it", async () => {
    const byLabel = {
      ...label,
      taints: [{ name: "b", expr: "node.labels.a", effect: "NoSchedule" }],
    };
    const made = async (config) => (await plan(config, { denied: [source] }, gated())).made;
    expect([await made(label), await made(taint), await made(byLabel)]).toEqual([[OPENED], [], []]);
  });

  it("does not stop the removal of other keys when denied", async () => {
    const { after } = await plan({ labels: [{ name: "old" }] });
    expect((await plan(label, { denied: [source] }, after)).made).toEqual(["-label old"]);
  });
});

it("opens the gate although the image of a label is deregistered", async () => {
  const config = { labels: [{ name: "a", expr: "image.Name" }] };
  expect((await plan(config, { items: {} }, gated())).made).toEqual([OPENED]);
});

it.each([
  ["no such tag", {}],
  ["a name that no group can have", { ...MANAGED, "eks:nodegroup-name": "../addons" }],
])("takes nodeGroup for absent on an instance with %s", async (_, tags) => {
  const config = {
    labels: [
      { name: "a", expr: "nodeGroup.releaseVersion" },
      { name: "unmanaged", when: "!has(nodeGroup.releaseVersion)" },
    ],
  };
  const { after } = await plan(config);
  expect(await plan(config, { tags, failing: ["nodeGroup"] }, after)).toMatchObject({
    made: ["-label a", "+label unmanaged="],
    reasons: [],
  });
});

it("reads node.info without AWS", async () => {
  const config = { labels: [{ name: "a", when: 'node.info.osImage.startsWith("Bottlerocket")' }] };
  const node = nodeOf({ info: { osImage: "Bottlerocket OS 1.40" } });
  expect((await plan(config, { failing: ["instance"] }, node)).made).toEqual(["+label a="]);
});

it("refuses a field that would never settle", async () => {
  const config = { labels: [{ name: "a", expr: "subnet.AvailableIpAddressCount" }] };
  await expect(policyOf(config)).rejects.toThrow("never settle");
});

describe("denied group tags", () => {
  const groupTags = { "aws.eks.node/taints": "a=b:NoSchedule", "k/team": "x" };
  const denied = { groupTags, denied: ["autoScalingGroup"] };
  const lists = { from_tags: { lists: true, group_tags: true } };
  const labels = { from_tags: { prefixes: [{ tag: "k/", label: "" }], group_tags: true } };

  it.each([lists, labels])("remove nothing under %j", async (config) => {
    const { made, after } = await plan(config, { groupTags });
    expect([made.length, (await plan(config, denied, after)).made]).toEqual([1, []]);
  });

  it("hold the gate only if tags can make taints", async () => {
    expect((await plan(lists, denied, gated())).made).toEqual([]);
    expect((await plan(labels, denied, gated())).made).toEqual([OPENED]);
  });
});

describe("a forged ownership tag", () => {
  const config = {
    labels: [{ name: "team", expr: 'tags["Team"]' }],
    from_tags: { lists: true, group_tags: true },
  };
  const inputs = { "aws.eks.node/taints": "a=b:NoSchedule", Team: "x" };
  const forged = { [RECORD_TAG]: "v1:Team,aws.eks.node/taints" };

  it.each([
    ["the group's", { tags: forged, groupTags: inputs }],
    ["the instance's", { tags: { ...inputs, ...forged } }],
  ])("neither hides nor deletes %s tags", async (_, world) => {
    const { made, tags } = await plan(config, world);
    expect(made).toEqual(["+label team=x", "+taint a=b:NoSchedule"]);
    expect(tags.flatMap(({ changes }) => changes.map(({ key }) => key))).toEqual([RECORD_TAG]);
  });
});

describe("facts that were read for an earlier config", () => {
  const old = { labels: [{ name: "image", value: "instance.ImageId" }] };
  async function carried(before, config, node) {
    const [from, to] = [await policyOf(before), await policyOf(config)];
    const facts = await factsOf(from, { items: ITEMS, tags: { Team: "x", "k/a": "b" } });
    return step(to, node, carryOver(facts, from, to));
  }

  it("repair what they cover, and remove a dropped key", async () => {
    const { after } = await plan({ labels: [{ name: "dropped" }] });
    expect(await carried(old, old, after)).toMatchObject({
      made: ["-label dropped", "+label image=ami-1"],
      reasons: [],
    });
  });

  it.each([
    { labels: [{ name: "a", when: "!has(instance.SubnetId)" }] },
    { labels: [{ name: "a", when: '!("Team" in tags)' }] },
    { labels: [{ name: "a", when: "!has(image.Name)" }] },
    { from_tags: { prefixes: [{ tag: "k/", label: "" }] } },
  ])("do not pass off as absent what %j reads", async (more) => {
    const config = { ...more, labels: [...old.labels, ...(more.labels ?? [])] };
    const { after } = await plan({ labels: [{ name: "dropped" }] });
    expect(await carried(old, config, after)).toMatchObject({
      made: ["+label image=ami-1"],
      reasons: ["lookup-failed"],
    });
  });

  it("never lead to a tag write", async () => {
    const config = { ...old, ec2_tags: [{ name: "Team", value: "ours" }] };
    expect((await carried(old, config, nodeOf())).tags).toEqual([]);
  });
});

describe("name_suffix", () => {
  const ROLE = "node-role.kubernetes.io/";
  const role = { name: ROLE, name_suffix: 'tags["Role"]' };
  const config = { labels: [role, { name: "other" }] };
  const as = (Role) => ({ tags: { Role } });

  it("moves the key with the suffix, and removes it when the suffix is absent", async () => {
    const web = await plan(config, as("web"));
    expect(web.made).toEqual([`+label ${ROLE}web=`, "+label other="]);
    const db = await plan(config, as("db"), web.after);
    expect(db.made).toEqual([`-label ${ROLE}web`, `+label ${ROLE}db=`]);
    expect((await plan(config, {}, db.after)).made).toEqual([`-label ${ROLE}db`]);
  });

  it.each(["", "a b", "a/b", "x".repeat(64), "a:NoExecute"])(
    "costs only itself with the suffix %j, and keeps the last key",
    async (bad) => {
      const { after } = await plan({ labels: [role] }, as("web"));
      expect(await plan(config, as(bad), after)).toMatchObject({
        made: ["+label other="],
        reasons: ["invalid-key"],
      });
    },
  );

  it("keeps its key, and makes readers wait, while its source is denied", async () => {
    const denied = {
      labels: [{ name: "ami/", name_suffix: "image.Name" }],
      annotations: [{ name: "old", when: '!("ami/al2023-v1" in node.labels)' }],
    };
    const { after } = await plan(denied);
    for (const node of [after, nodeOf()]) {
      expect(await plan(denied, { denied: ["image"] }, node)).toMatchObject({
        made: [],
        reasons: ["source-denied", "label-pending"],
      });
    }
  });

  it("lets another rule restore a key under its prefix while its source is denied", async () => {
    const both = { labels: [{ name: "ami/any" }, { name: "ami/", name_suffix: "image.Name" }] };
    const { after } = await plan(both);
    const drifted = applyChanges(after, [{ target: "label", key: "ami/any", rule: "" }]);
    expect((await plan(both, { denied: ["image"] }, drifted)).made).toEqual(["+label ami/any="]);
  });

  it("works on annotations and taints", async () => {
    const entry = { name: "example.com/for-", name_suffix: 'tags["Role"]', value: "v" };
    const both = { annotations: [entry], taints: [{ ...entry, effect: "NoSchedule" }] };
    expect((await plan(both, as("db"))).made).toEqual([
      "+annotation example.com/for-db=v",
      "+taint example.com/for-db=v:NoSchedule",
    ]);
  });

  it.each([
    ["a pin", { labels: [role], pins: [{ name: `${ROLE}x` }] }],
    ["node_selector", { labels: [role], node_selector: `!${ROLE}x` }],
    ["the gate", { taints: [{ ...role, effect: "NoSchedule" }], gate: { taint: `${ROLE}x` } }],
  ])("cannot reach the key of %s", async (_, reserved) => {
    expect(await plan(reserved, as("x"))).toMatchObject({ made: [], reasons: ["reserved-key"] });
  });

  it("gives no protected label to a node that claims another's instance", async () => {
    const { made, reasons } = await plan({ labels: [role] }, as("web"), nodeOf({ name: "rogue" }));
    expect([made, reasons]).toEqual([[], ["identity-mismatch"]]);
  });

  it("keeps every key in the fixed domain, and settles, whatever tags and labels say", async () => {
    const policy = await policyOf({
      labels: [
        { name: "a", name_suffix: 'tags["Role"]' },
        { name: "n/", name_suffix: "string(size(node.labels))" },
      ],
    });
    const text = fc.string({
      unit: fc.constantFrom(..."ab./-:* ".split(""), ".k8s.io/"),
      maxLength: 5,
    });
    const settles = fc.property(fc.array(text, { maxLength: 4 }), async (roles) => {
      let node = nodeOf();
      for (const name of roles) {
        const facts = await factsOf(policy, as(name));
        node = step(policy, node, facts).after;
        expect(step(policy, node, facts).made).toEqual([]);
        const keys = Object.keys(node.labels).filter((key) => !key.endsWith("capacityType"));
        expect(keys.sort().join()).toMatch(/^(a[^/,]*,)?n\/0$/);
      }
    });
    await fc.assert(settles, { seed: 20270102, numRuns: 150 });
  });

  it.each([
    [{ name: ROLE }, "the key's name is empty"],
    [{ name: "a/b/", name_suffix: "cluster" }, "at most one slash"],
    [{ name: ROLE, name_suffix: "tags" }, "`name_suffix` must give one value"],
  ])("refuses %j", async (entry, message) => {
    await expect(policyOf({ labels: [entry] })).rejects.toThrow(message);
  });
});

describe("from_node_group", () => {
  const copying = (patterns, more) => ({ ec2_tags: [{ from_node_group: patterns, ...more }] });
  async function tagPlan(config, ofGroup, tags = {}, world = {}) {
    const items = { nodeGroup: { tags: ofGroup } };
    const result = await plan(config, { items, tags: { ...MANAGED, ...tags }, ...world });
    const { changes, skips } = result.tags.at(0) ?? { changes: [], skips: [] };
    return [describeChanges(changes), skips.map(({ key, reason }) => `${key} ${reason}`)];
  }

  it("copies by key and by prefix, and follows edits", async () => {
    const config = copying(["team", "cost/*"]);
    const ours = { team: "a", "cost/old": "1", [RECORD_TAG]: "v1:cost/old,team" };
    expect(await tagPlan(config, { team: "b", teams: "x", "cost/new": "2" }, ours)).toEqual([
      ["-tag cost/old", "~tag team=b (was a)", "+tag cost/new=2"],
      [],
    ]);
  });

  it("copies no reserved tag", async () => {
    const reserved = ["aws:cloudformation:stack-id", "karpenter.sh/nodepool", "eks:x", RECORD_TAG];
    const ofGroup = Object.fromEntries([...reserved, "team"].map((key) => [key, "v"]));
    expect(await tagPlan(copying(["*"]), ofGroup)).toEqual([["+tag team=v"], []]);
  });

  it("spares a foreign tag unless told to overwrite", async () => {
    const [ofGroup, theirs] = [{ team: "a" }, { team: "b" }];
    expect(await tagPlan(copying(["t*"]), ofGroup, theirs)).toEqual([[], ["team foreign-tag"]]);
    expect(await tagPlan(copying(["t*"], { overwrite: true }), ofGroup, theirs)).toEqual([
      ["~tag team=a (was b)"],
      [],
    ]);
  });

  it("skips and reports what fits neither the record nor the 50 tags", async () => {
    const [a, b] = ["a", "b"].map((letter) => letter.repeat(128));
    expect(await tagPlan(copying(["*"]), { [a]: "", [b]: "", c: "" })).toEqual([
      [`+tag ${a}=`, "+tag c="],
      [`${b} tag-limit`],
    ]);
    const filler = Object.fromEntries(Array.from({ length: 46 }, (_, n) => [`f${n}`, ""]));
    expect(await tagPlan(copying(["c*"]), { c1: "", c2: "" }, filler)).toEqual([
      ["+tag c1="],
      ["c2 tag-limit"],
    ]);
  });

  it.each([
    [{ denied: ["nodeGroup"] }, "source-denied"],
    [{ items: {} }, "not-found"],
  ])("removes nothing with %j", async (world, reason) => {
    const ours = { team: "a", "cost/x": "1", [RECORD_TAG]: "v1:cost/x,team" };
    expect(await tagPlan(copying(["team", "cost/*"]), {}, ours, world)).toEqual([
      [],
      [`team ${reason}`, `cost/* ${reason}`],
    ]);
  });

  it.each([
    [copying(["a*b"]), "only at the end"],
    [copying(["eks:*"]), "never written"],
    [copying(["aws:*"]), "reserved by AWS"],
    [copying(["a"], { when: "true" }), "takes no when"],
    [{ ec2_tags: [{ value: "a" }] }, "needs name or from_node_group"],
  ])("refuses %j", async (config, message) => {
    await expect(policyOf(config)).rejects.toThrow(message);
  });
});

it("tells apart two tag rules on one line", async () => {
  const rules = [
    { name: "Name", value: "ours" },
    { name: "Name", value: "ours", overwrite: true, when: "false" },
  ];
  const { tags } = await plan(JSON.stringify({ ec2_tags: rules }), { tags: { Name: "theirs" } });
  expect(tags).toMatchObject([
    { changes: [], skips: [{ reason: "foreign-tag", rule: "line 1, entry 1" }] },
  ]);
});

it.each([
  ["a managed node", MANAGED, "prod-web"],
  [
    "a Karpenter node",
    { "eks:eks-cluster-name": "prod", "karpenter.sh/nodepool": "batch", Name: "ip-1" },
    "prod-batch",
  ],
])("the example of EC2 tags names %s", async (_, tags, name) => {
  const config = readFileSync(new URL("../../examples/ec2-tags.yaml", import.meta.url), "utf8");
  const [{ changes }] = (await plan(config, { tags })).tags;
  expect(changes).toContainEqual(expect.objectContaining({ key: "Name", after: name }));
});
