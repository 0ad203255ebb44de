import * as fc from "fast-check";
import { describe, expect, it } from "vitest";
import { factsOf, GATE, nodeOf, NOW, sharedPolicyOf, SPOT } from "../../test/support/planning.ts";
import { applyChanges, RECORD_RULE, taintValues } from "../model/changes.ts";
import { keyProblem, kubeletMaySetLabel, labelValueProblem } from "../model/keys.ts";
import { isRecordKey } from "../model/record.ts";
import { EFFECTS, taintId } from "../model/taints.ts";
import { planNodeCleanup } from "./cleanup.ts";
import { planNode } from "./node.ts";

// Few keys, so that entries, tags and other writers keep meeting on the same ones.
const key = fc.constantFrom("a", "b", "example.com/c", "constructor", "node-role.kubernetes.io/d");
const value = fc.constantFrom("", "x", "y", "My Team", "z".repeat(70));
const cleanValue = fc.constantFrom("", "x", "theirs");
const effect = fc.constantFrom(...EFFECTS);
const few = (item) => fc.array(item, { maxLength: 4 });
const maybe = (item) => fc.option(item, { nil: undefined, freq: 2 });

const source = fc.oneof(
  fc.record({ value }),
  fc.record({
    value: fc.constantFrom(
      "instance.ImageId",
      "instance.KeyName",
      "instance.spot.SpotPrice",
      "instance.Platform",
      "instance.pod-eni-capable",
    ),
  }),
  fc.record({
    expr: fc.oneof(
      key.map((name) => `node.labels["${name}"] + "1"`),
      key.map((name) => `node.annotations["${name}"] + "2"`),
      fc.constantFrom(
        'tags["Team"]',
        "size(node.labels)",
        "size(node.annotations)",
        "1 / 0",
        "instanceType.VCpuInfo.DefaultVCpus",
        "capacityType",
      ),
    ),
  }),
);
const when = maybe(
  fc.oneof(
    key.map((name) => `!("${name}" in node.labels)`),
    fc.constant('capacityType == "SPOT"'),
  ),
);
const entry = fc
  .tuple(key, source, when)
  .map(([name, from, condition]) => ({ name, ...from, when: condition }));

const config = fc.record({
  labels: few(entry),
  annotations: few(entry),
  taints: few(fc.tuple(entry, effect).map(([rest, chosen]) => ({ ...rest, effect: chosen }))),
  eni_config: maybe(fc.record({ annotation: key, suffix_label: key })),
  from_tags: maybe(
    fc.record({
      lists: fc.boolean(),
      group_tags: fc.boolean(),
      evict: fc.boolean(),
      prefixes: fc.subarray([
        { tag: "l/", label: "" },
        { tag: "n/", annotation: "" },
      ]),
      allow: fc.subarray(["node-role.kubernetes.io/*"]),
    }),
  ),
});

const pairs = (item) => few(item).map((items) => items.join(","));
const tags = fc.record(
  {
    Team: value,
    "l/a": value,
    "n/b": value,
    "aws.eks.node/labels": pairs(fc.tuple(key, value).map((pair) => pair.join("="))),
    "aws.eks.node/taints": pairs(
      fc
        .tuple(key, value, fc.oneof(effect, fc.constant("NoSchedul")))
        .map(([k, v, e]) => `${k}=${v}:${e}`),
    ),
  },
  { requiredKeys: [] },
);
const world = fc.record({ instance: maybe(fc.constant(SPOT)), tags, groupTags: maybe(tags) });
const node = fc.record({
  name: fc.constantFrom(undefined, undefined, "impostor"),
  labels: fc.dictionary(key, cleanValue, { noNullPrototype: true }),
  annotations: fc.dictionary(key, cleanValue, { noNullPrototype: true }),
  taints: fc.uniqueArray(fc.record({ key, effect }), { selector: taintId, maxLength: 2 }),
  ageSeconds: fc.constantFrom(5, 3600),
});
const failing = fc.subarray(["instance", "spot", "instanceType", "autoScalingGroup"], {
  minLength: 1,
});
/** A node's life: each step has another config and other tags. */
const history = fc.array(fc.record({ config, world }), { minLength: 1, maxLength: 3 });

const check = (property) => fc.assert(property, { seed: 20270101, numRuns: 400 });

async function step(view, { config, world }) {
  const policy = await sharedPolicyOf(config);
  const facts = await factsOf(policy, world);
  const plan = planNode(policy, view, facts, NOW);
  return { policy, facts, plan, after: applyChanges(view, plan.changes) };
}

async function live(view, steps) {
  for (const each of steps) view = (await step(view, each)).after;
  return view;
}

const keysOf = (view) =>
  [
    ...Object.keys(view.labels).map((name) => `label ${name}`),
    ...Object.keys(view.annotations).map((name) => `annotation ${name}`),
    ...Object.keys(taintValues(view.taints)).map((name) => `taint ${name}`),
  ].sort();
const gated = (view) => ({ ...view, taints: [...view.taints, GATE] });

describe("the planner", () => {
  it("yields nothing when it plans again after applying", () =>
    check(
      fc.property(
        node,
        history,
        fc.boolean(),
        maybe(failing),
        async (parts, [last, ...earlier], hasGate, down) => {
          const before = await live(nodeOf(parts), earlier);
          const { policy, facts, after } = await step(hasGate ? gated(before) : before, {
            ...last,
            world: { ...last.world, failing: down },
          });
          expect(planNode(policy, after, facts, NOW).changes).toEqual([]);
        },
      ),
    ));

  it("gives the same plan whether rules are shown only the keys that they name, or all of them", () =>
    fc.assert(
      fc.property(node, config, world, async (parts, rules, around) => {
        const view = nodeOf(parts);
        const { policy, facts, plan } = await step(view, { config: rules, world: around });
        const reads = { ...policy.needs.reads, labels: "all", annotations: "all" };
        const shownAll = { ...policy, needs: { ...policy.needs, reads } };
        const { changes, skips } = planNode(shownAll, view, facts, NOW);
        expect({ changes, skips }).toEqual({ changes: plan.changes, skips: plan.skips });
      }),
      { seed: 20270102, numRuns: 300 },
    ));

  it("never removes a key that was there before it, and cleanup removes all the others", () =>
    check(
      fc.property(node, history, async (parts, steps) => {
        const original = nodeOf(parts);
        const aged = await live(original, steps);
        expect(keysOf(aged)).toEqual(expect.arrayContaining(keysOf(original)));
        expect(keysOf(applyChanges(aged, planNodeCleanup(aged, undefined)))).toEqual(
          keysOf(original),
        );
      }),
    ));

  it("removes nothing and lifts no gate while a fact is unknown", async () => {
    let unknown = 0;
    await check(
      fc.property(node, history, failing, async (parts, [last, ...earlier], down) => {
        const before = gated(await live(nodeOf(parts), [last, ...earlier]));
        const { facts, after } = await step(before, {
          ...last,
          world: { ...last.world, failing: down },
        });
        if (!facts.gap) return;
        unknown += 1;
        expect(keysOf(after)).toEqual(expect.arrayContaining(keysOf(before)));
      }),
    );
    expect(unknown).toBeGreaterThan(100);
  });

  it("changes nothing on a settled node when AWS then fails", () =>
    check(
      fc.property(node, history, failing, async (parts, steps, down) => {
        const last = steps.at(-1);
        const settled = await live(nodeOf(parts), steps);
        const { plan } = await step(settled, { ...last, world: { ...last.world, failing: down } });
        expect(plan.changes).toEqual([]);
      }),
    ));

  it("writes only what the API server accepts, and nothing privileged on an impostor", () =>
    check(
      fc.property(node, config, world, async (parts, config, world) => {
        const { plan } = await step(nodeOf(parts), { config, world });
        for (const { target, key, after, rule } of plan.changes) {
          expect(isRecordKey(key)).toBe(rule === RECORD_RULE);
          expect(keyProblem(key.split(":")[0])).toBeUndefined();
          if (target !== "annotation") expect(labelValueProblem(after ?? "")).toBeUndefined();
          if (target === "label" && parts.name) expect(kubeletMaySetLabel(key)).toBe(true);
        }
      }),
    ));

  it("ends in the same state whether or not the webhook went first", () =>
    check(
      fc.property(node, config, world, async (parts, config, world) => {
        const registered = gated(nodeOf({ ...parts, ageSeconds: 0 }));
        const admitted = await step({ ...registered, createdAt: undefined }, { config, world });
        for (const change of admitted.plan.changes) {
          if (change.target === "label") expect(kubeletMaySetLabel(change.key)).toBe(true);
        }
        const both = (await step({ ...admitted.after, createdAt: NOW }, { config, world })).after;
        const alone = (await step(registered, { config, world })).after;
        const state = ({ labels, annotations, taints }) => ({
          labels,
          annotations,
          taints: taintValues(taints),
        });
        expect(state(both)).toEqual(state(alone));
      }),
    ));
});
