import * as fc from "fast-check";
import { describe, expect, it } from "vitest";
import { factsOf, GATE, nodeOf, NOW, policyOf } from "../../test/support/planning.ts";
import { StartupTaintTracker } from "../controller/startup-taint-tracker.ts";
import { applyChanges } from "../model/changes.ts";
import { PAUSED_LABEL } from "../model/keys.ts";
import { startupNoteKey } from "../model/known-taints.ts";
import { EFFECTS, formatTaint } from "../model/taints.ts";
import { planNode } from "../plan/node.ts";

const TEMPLATE = "k8s.io/cluster-autoscaler/node-template";
const fromTags = { cluster_autoscaler: true, lists: true, evict: true };
const policy = await policyOf({ from_tags: fromTags });

async function planned(tags, node = nodeOf(), under = policy) {
  const plan = planNode(under, node, await factsOf(under, { tags }), NOW);
  const after = applyChanges(node, plan.changes);
  const reasons = plan.skips.map(({ reason }) => reason);
  return { ...plan, after, reasons, taints: after.taints.map(formatTaint) };
}

describe("a hint tag", () => {
  it.each(["metrics:NoSchedule", "metrics:NO_EXECUTE", "purpose=metrics"])(
    "makes no label of the value %s, and leaves the node's own",
    async (value) => {
      const tags = { [`${TEMPLATE}/label/purpose`]: value };
      const labelled = await planned(tags, nodeOf({ labels: { purpose: "metrics" } }));
      expect(labelled.after.labels.purpose).toBe("metrics");
      expect(labelled.reasons).toEqual(["ignored-hint"]);

      const bare = await planned(tags);
      expect(bare.after.labels).not.toHaveProperty("purpose");
      expect(bare.reasons).toEqual(["malformed-tag"]);
    },
  );

  it("is found anywhere in a tag's key", async () => {
    const { after } = await planned({ [` ${TEMPLATE}/label/role`]: "web" });
    expect(after.labels.role).toBe("web");
  });

  it("changes a key when it is spelt as cluster-autoscaler wants", async () => {
    const taints = [{ key: "gpu", value: "a", effect: "NoSchedule" } as const];
    const plan = await planned(
      { [`${TEMPLATE}/label/role`]: "web", [`${TEMPLATE}/taint/gpu`]: ":NoSchedule" },
      nodeOf({ labels: { role: "old" }, taints }),
    );
    expect([plan.after.labels.role, plan.taints]).toEqual(["web", ["gpu:NoSchedule"]]);
    expect([...plan.skips, ...plan.warnings]).toEqual([]);
  });

  it.each([
    ["NoSchedule", "gpu:NoSchedule", "ignores tag", '":NoSchedule"'],
    ["true:NO_SCHEDULE", "gpu=true:NoSchedule", "ignores tag", '"true:NoSchedule"'],
    [" true :NoSchedule", "gpu=true:NoSchedule", "misreads tag", '"true:NoSchedule"'],
  ])(
    "adds a missing taint from %j, with a warning, and settles",
    async (value, taint, ...words) => {
      const tags = { [`${TEMPLATE}/taint/gpu`]: value };
      const first = await planned(tags);
      expect(first.taints).toEqual([taint]);
      for (const word of words) expect(first.warnings[0]?.message).toContain(word);
      expect(await planned(tags, first.after)).toMatchObject({ changes: [], skips: [] });
    },
  );

  it("that cluster-autoscaler would not read as meant changes no key, ours or not", async () => {
    const text = fc
      .array(fc.constantFrom("a", "b", " ", ":", "=", "&", "NO_EXECUTE", ...EFFECTS), {
        maxLength: 4,
      })
      .map((pieces) => pieces.join(""));
    const exact = { [`${TEMPLATE}/label/k`]: "v", [`${TEMPLATE}/taint/k`]: "v:NoSchedule" };
    const nodes = [
      (await planned(exact)).after,
      nodeOf({ labels: { k: "v" }, taints: [{ key: "k", value: "v", effect: "NoSchedule" }] }),
    ];
    await fc.assert(
      fc.property(text, fc.constantFrom(...nodes), async (value, node) => {
        const tags = { [`${TEMPLATE}/label/k`]: value, [`${TEMPLATE}/taint/k`]: value };
        const { after, taints } = await planned(tags, node);
        const isLabel = /^([a-z](\w*[a-z])?)?$/i.test(value);
        expect(after.labels.k).toBe(isLabel ? value : "v");
        if (!/^\w*:(NoSchedule|NoExecute|PreferNoSchedule)$/.test(value))
          expect(taints).toEqual(["k=v:NoSchedule"]);
      }),
      { seed: 1, numRuns: 400 },
    );
  });

  it("does not hold the gate for a taint that the node has already", async () => {
    const node = nodeOf({ taints: [GATE, { key: "gpu", value: "true", effect: "NoSchedule" }] });
    const { taints } = await planned({ [`${TEMPLATE}/taint/gpu`]: "true" }, node);
    expect(taints).toEqual(["gpu=true:NoSchedule"]);
  });
});

it.each([
  "aws-node-termination-handler/spot-itn",
  "ToBeDeletedByClusterAutoscaler",
  "DeletionCandidateOfClusterAutoscaler",
  "karpenter.sh/disrupted",
])("no tag sets the mark of removal %s, whatever is allowed", async (key) => {
  const open = await policyOf({ from_tags: { ...fromTags, allow: ["*"] } });
  const plan = await planned({ "aws.eks.node/taints": `${key}:PreferNoSchedule` }, nodeOf(), open);
  expect(plan).toMatchObject({ taints: [], reasons: ["reserved-key"] });
});

it("no tag pauses a node, whatever is allowed", async () => {
  const open = await policyOf({ from_tags: { ...fromTags, allow: ["*"] } });
  const plan = await planned({ "aws.eks.node/labels": `${PAUSED_LABEL}=true` }, nodeOf(), open);
  expect(plan.reasons).toEqual(["reserved-key"]);
  expect(plan.after.labels).not.toHaveProperty([PAUSED_LABEL]);
});

describe("another controller's startup taint", () => {
  it.each([
    "node.cilium.io/agent-not-ready",
    "ebs.csi.aws.com/agent-not-ready",
    "startup-taint.cluster-autoscaler.kubernetes.io/other",
    "readiness.k8s.io/network",
  ])("is skipped where it is %s, and the gate still opens", async (key) => {
    const tags = { [`${TEMPLATE}/taint/${key}`]: "true:NoExecute" };
    const plan = await planned(tags, nodeOf({ taints: [GATE] }));
    expect(plan).toMatchObject({ taints: [], reasons: ["startup-taint"] });

    const starting = nodeOf({ taints: [{ key, value: "true", effect: "NoExecute" }] });
    expect((await planned(tags, starting)).taints).toEqual([`${key}=true:NoExecute`]);
  });

  const taint = { key: "example.com/driver", effect: "NoSchedule" } as const;
  const id = formatTaint(taint);
  const tags = { "aws.eks.node/taints": id };

  /** One controller's passes over one node. Each gives the node as the pass leaves it. */
  function controller(under = policy) {
    const [tracker, key] = [new StartupTaintTracker(), {}];
    return async (node, now = NOW) => {
      const plan = planNode(under, node, await factsOf(under, { tags }), now);
      const { changes } = tracker.review(key, under, node, plan, now);
      tracker.written(key, node, changes, now);
      return applyChanges(node, changes);
    };
  }
  const untainted = (node) => ({ ...node, taints: [] });

  it("is not put back once its owner lifts it from a new node, even after a restart", async () => {
    const pass = controller();
    const ready = await pass(untainted(await pass(nodeOf({ taints: [taint], ageSeconds: 5 }))));
    expect(ready.taints).toEqual([]);
    expect(await planned(tags, ready)).toMatchObject({ changes: [], reasons: ["startup-taint"] });

    const { after } = await planned({}, ready);
    expect(after.annotations).not.toHaveProperty([startupNoteKey(id)]);
  });

  it("is added three times at most to a running node", async () => {
    const pass = controller();
    const counts = [];
    for (let node = nodeOf(); counts.length < 5;) {
      node = await pass(untainted(node));
      counts.push(node.taints.length);
    }
    expect(counts).toEqual([1, 1, 1, 0, 0]);
  });

  it("is not mistaken for a rare slip, or for a taint of the config", async () => {
    const configured = await policyOf({
      from_tags: fromTags,
      taints: [{ name: taint.key, effect: taint.effect }],
    });
    for (const [pass, gapMs] of [
      [controller(), 2 * 3600e3],
      [controller(configured), 0],
    ] as const) {
      let node = await pass(nodeOf({ taints: [taint], ageSeconds: gapMs / 1000 }));
      for (let round = 1; round <= 5; round++) {
        node = await pass(untainted(node), NOW + round * gapMs);
        expect(node.taints).toEqual([taint]);
      }
    }
  });

  it("cannot be declared by a kubelet's annotation", async () => {
    const node = nodeOf({ annotations: { [startupNoteKey(id)]: id } });
    expect((await planned(tags, node)).taints).toEqual([id]);
  });
});
