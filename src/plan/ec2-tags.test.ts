import * as fc from "fast-check";
import { describe, expect, it } from "vitest";
import { factsOf, nodeOf, NOW, sharedPolicyOf } from "../../test/support/planning.ts";
import { applyToMap } from "../model/changes.ts";
import { parseTagRecord } from "../model/record.ts";
import { tagSteps } from "./ec2-tags.ts";
import { planNode } from "./node.ts";

const RECORD = "eks-node-labeler:managed";
const KEYS = ["Name", "team", "a,b", "50%2C", "with space", "example.com/x", "constructor"];

async function planFor(config, tags, world) {
  const policy = await sharedPolicyOf({ resync_interval: "5m", ...config });
  const [plan] = planNode(policy, nodeOf(), await factsOf(policy, { tags, ...world }), NOW).tags;
  return plan ?? { changes: [], skips: [] };
}

const key = fc.constantFrom(...KEYS);
const rule = fc.record({
  name: key,
  value: fc.constantFrom("x", "y", "", " padded ", "v".repeat(257)),
  overwrite: fc.boolean(),
});
const history = fc.record({
  foreign: fc.dictionary(key, fc.constantFrom("x", "theirs"), {
    maxKeys: 3,
    noNullPrototype: true,
  }),
  filler: fc.constantFrom(0, 44, 47),
  metadataTags: fc.constantFrom("disabled", "enabled"),
  configs: fc.array(
    fc.record({
      rules: fc.array(rule, { maxLength: 5 }),
      callsBeforeCrash: fc.option(fc.nat(2), { nil: Infinity, freq: 2 }),
    }),
    { minLength: 1, maxLength: 5 },
  ),
});

/** Plays random configs on one instance, and calls `check` with the tags after each call of each write. */
function forEveryWrite(check) {
  const property = fc.property(history, async ({ foreign, filler, metadataTags, configs }) => {
    const fillers = Array.from({ length: filler }, (_, index) => [`filler${index}`, ""]);
    const original = { ...foreign, ...Object.fromEntries(fillers) };
    const world = { instance: { MetadataOptions: { InstanceMetadataTags: metadataTags } } };
    const overwritten = new Set();
    let tags = original;
    for (const { rules, callsBeforeCrash } of configs) {
      const replan = (from, ec2_tags = rules) => planFor({ ec2_tags }, from, world);
      const steps = tagSteps((await replan(tags)).changes);
      const states = [tags];
      for (const { changes } of steps) states.push(applyToMap(states.at(-1), changes));
      for (const { name, overwrite } of rules) if (overwrite) overwritten.add(name);
      await check({ original, overwritten, steps, states, replan });
      tags = states[Math.min(callsBeforeCrash, steps.length)];
    }
  });
  return fc.assert(property, { seed: 4, numRuns: 100 });
}

describe("over random configs and crashes, a tag plan", () => {
  it("settles", () =>
    forEveryWrite(async ({ states, replan }) => {
      expect((await replan(states.at(-1))).changes).toEqual([]);
    }));

  it("removes no foreign tag, and changes one only under overwrite", () =>
    forEveryWrite(({ original, overwritten, states }) => {
      const spared = (tags) =>
        Object.keys(original).map((name) =>
          overwritten.has(name) ? Object.hasOwn(tags, name) : tags[name],
        );
      for (const tags of states) expect(spared(tags)).toEqual(spared(original));
    }));

  it("lists every tag that we created, and no other, after each call", () =>
    forEveryWrite(({ original, states }) => {
      for (const tags of states) {
        const created = Object.keys(tags).filter(
          (name) => name !== RECORD && !Object.hasOwn(original, name),
        );
        const listed = parseTagRecord(tags[RECORD]).filter((name) => Object.hasOwn(tags, name));
        expect(listed.sort()).toEqual(created.sort());
      }
    }));

  it("makes no call without tags, and none past the limit of 50", () =>
    forEveryWrite(({ steps, states }) => {
      for (const { action, changes } of steps) {
        expect(changes).not.toEqual([]);
        expect(changes.every(({ after }) => (after === undefined) === (action === "delete"))).toBe(
          true,
        );
      }
      for (const tags of states) expect(Object.keys(tags).length).toBeLessThanOrEqual(50);
    }));

  it("leaves no trace once every rule is dropped, wherever a write was cut short", () =>
    forEveryWrite(async ({ original, states, replan }) => {
      for (const tags of states) {
        const left = applyToMap(tags, (await replan(tags, [])).changes);
        expect(Object.keys(left).sort()).toEqual(Object.keys(original).sort());
      }
    }));
});

describe("a tag plan", () => {
  const ours = { team: "x", [RECORD]: "v1:team" };

  it("removes nothing while a lookup fails", async () => {
    const config = {
      labels: [{ name: "cpus", expr: "string(instanceType.VCpuInfo.DefaultVCpus)" }],
    };
    expect((await planFor(config, ours)).changes).toHaveLength(2);
    expect((await planFor(config, ours, { failing: ["instanceType"] })).changes).toEqual([]);
  });

  it("keeps the last good value when the new one cannot be written", async () => {
    const plan = await planFor({ ec2_tags: [{ name: "team", expr: '"a\\u0001b"' }] }, ours);
    expect(plan).toMatchObject({ changes: [], skips: [{ reason: "invalid-value" }] });
  });

  it("measures a value without the space around it", async () => {
    const value = "v".repeat(256);
    const { changes } = await planFor({ ec2_tags: [{ name: "team", expr: `" ${value} "` }] }, ours);
    expect(changes).toMatchObject([{ key: "team", after: value }]);
  });
});
