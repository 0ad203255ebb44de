import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { nodeOf, NOW, policyOf } from "../../test/support/planning.ts";
import { applyChanges } from "../model/changes.ts";
import { claimZones } from "./claim-zones.ts";
import { pinChanges, planPin } from "./pins.ts";

const KEY = "example.com/pin";
const ZONE = "topology.kubernetes.io/zone";
const ZONES = ["a", "b", "c"];
const GRACE_MS = 60_000;
const policy = await policyOf({ pins: [{ name: KEY, selector: "!excluded" }] });
const [basePin] = policy.pins;

const machine = (name, zone = "a", ageSeconds = 0) => ({
  ...nodeOf({ name, labels: { [ZONE]: zone }, ageSeconds }),
  notReadySince: undefined,
});
const labelled = (node, labels) => ({ ...node, labels: { ...node.labels, ...labels } });
const names = (nodes) => nodes.map(({ name }) => name).sort();
const holdersOf = (nodes) => nodes.filter(({ labels }) => KEY in labels);
const plan = (pin, nodes, rest) =>
  planPin(policy, pin, { nodes, claim: undefined, now: NOW, ...rest });
const make = (pin, nodes, move) =>
  nodes.map((node) =>
    node.name === move.node.name ? applyChanges(node, pinChanges(policy, pin, move)) : node,
  );

const EVENTS = {
  cordon: (node) => ({ ...node, unschedulable: true }),
  fail: (node, now) => ({ ...node, notReadySince: node.notReadySince ?? now }),
  doom: (node) => ({ ...node, taints: [{ key: "karpenter.sh/disrupted", effect: "NoSchedule" }] }),
  exclude: (node) => labelled(node, { excluded: "" }),
  recover: (node) => ({ ...node, unschedulable: false, notReadySince: undefined, taints: [] }),
  strip: ({ labels: { [KEY]: _, ...labels }, ...node }) => ({ ...node, labels }),
  labelByHand: (node) => labelled(node, { [KEY]: "true" }),
  mislabel: (node) => (KEY in node.labels ? node : labelled(node, { [KEY]: "other" })),
  leave: () => [],
};

const history = (kinds) =>
  fc.record({
    count: fc.nat(4),
    spread: fc.constantFrom(undefined, ZONE),
    claim: fc.constantFrom(undefined, undefined, { zones: ["a"] }, { waiting: "unbound" }),
    steps: fc.array(
      fc.record({
        kind: fc.oneof(fc.constant("join"), fc.constantFrom(...kinds)),
        pick: fc.nat(99),
        seconds: fc.nat(45),
        // A restart forgets the rest of the plan, and all else is on the nodes.
        movesBeforeCrash: fc.option(fc.nat(3), { nil: Infinity, freq: 2 }),
      }),
      { maxLength: 50, size: "max" },
    ),
  });

/** Plays a random history, and calls `check` with each plan and the fleet after each of its moves. */
function forEveryPlan(check, kinds = Object.keys(EVENTS)) {
  const property = fc.property(history(kinds), ({ count, spread, claim, steps }) => {
    const pin = { ...basePin, count, spread };
    let [nodes, now] = [[], NOW];
    for (const [index, { kind, pick, seconds, movesBeforeCrash }] of steps.entries()) {
      now += seconds * 1000;
      const target = nodes[pick % nodes.length];
      nodes =
        kind === "join"
          ? [...nodes, { ...machine(`n${index}`, ZONES[pick % 3]), createdAt: now }]
          : nodes.flatMap((node) => (node === target ? EVENTS[kind](node, now) : node));
      const replan = (fleet) => plan(pin, fleet, { claim, now });
      const planned = replan(nodes);
      const states = [nodes];
      for (const move of planned.moves) states.push(make(pin, states.at(-1), move));
      const isFit = (node, graceMs) =>
        !node.unschedulable &&
        node.taints.length === 0 &&
        !("excluded" in node.labels) &&
        (node.notReadySince === undefined || now - node.notReadySince < graceMs) &&
        (claim?.zones?.includes(node.labels[ZONE]) ?? true);
      check({ count, claim, planned, states, before: nodes, after: states.at(-1), replan, isFit });
      nodes = states[Math.min(movesBeforeCrash, states.length - 1)];
    }
  });
  fc.assert(property, { seed: 4, numRuns: 150 });
}

describe("over random joins, cordons, failures and crashes, a pin", () => {
  it("never has more than count holders", () => {
    const unaided = Object.keys(EVENTS).filter((kind) => !/label/.test(kind));
    forEveryPlan(({ count, states }) => {
      for (const state of states) expect(holdersOf(state).length).toBeLessThanOrEqual(count);
    }, unaided);
  });

  it("adds nothing to a surplus made by hand, and ends it", () => {
    forEveryPlan(({ count, states, after }) => {
      const sizes = states.map((state) => holdersOf(state).length);
      sizes
        .slice(1)
        .forEach((size, index) => expect(size).toBeLessThanOrEqual(Math.max(count, sizes[index])));
      expect(holdersOf(after).length).toBeLessThanOrEqual(count);
    });
  });

  it("has as many fit holders as the fleet allows, and reports the rest", () => {
    forEveryPlan(({ count, claim, planned, before, after, isFit }) => {
      const fit = holdersOf(after).filter((node) => isFit(node, GRACE_MS));
      expect(planned.shortfall).toBe(count - fit.length);
      const gained = holdersOf(after).filter(
        ({ name }) => !names(holdersOf(before)).includes(name),
      );
      expect(gained.filter((node) => claim?.waiting || !isFit(node, 0))).toEqual([]);
      if (planned.shortfall === 0 || claim?.waiting) return;
      expect(after.filter((node) => isFit(node, 0) && !(KEY in node.labels))).toEqual([]);
    });
  });

  it("stays on a fit holder of its own, and on any holder that has no successor", () => {
    forEveryPlan(({ count, before, after, isFit }) => {
      const held = before.filter(({ labels }) => labels[KEY] === "true");
      const ours = held.filter(
        (node) => Object.keys(node.annotations).length > 0 && isFit(node, GRACE_MS),
      );
      const kept = names(holdersOf(after));
      expect(ours.filter(({ name }) => kept.includes(name))).toHaveLength(
        Math.min(count, ours.length),
      );
      expect(kept.length).toBeGreaterThanOrEqual(Math.min(count, held.length));
    });
  });

  it("chooses alike whatever the order of the nodes", () => {
    forEveryPlan(({ planned, before, replan }) => {
      expect(names(replan(before.toReversed()).holders)).toEqual(names(planned.holders));
    });
  });

  it("settles, with a record on its holders and on no other node", () => {
    forEveryPlan(({ after, replan }) => {
      expect(replan(after).moves).toEqual([]);
      const recorded = after.filter(({ annotations }) => Object.keys(annotations).length > 0);
      expect(names(recorded)).toEqual(names(holdersOf(after)));
    });
  });
});

describe("among equals, a pin", () => {
  it("prefers a node that the autoscaler has no eye on, then the newest, then the first by name", () => {
    const taints = [{ key: "DeletionCandidateOfClusterAutoscaler", effect: "PreferNoSchedule" }];
    const nodes = [
      { ...machine("a"), taints },
      machine("b", "a", 20),
      machine("d", "a", 10),
      machine("c", "a", 10),
    ];
    expect(plan({ ...basePin, count: 4 }, nodes).holders.map(({ name }) => name)).toEqual([
      "c",
      "d",
      "b",
      "a",
    ]);
  });

  it("leaves no zone two behind another while it has a node to spare", () => {
    const property = fc.property(fc.array(fc.constantFrom(...ZONES)), fc.nat(9), (zones, count) => {
      const nodes = zones.map((zone, index) => machine(`n${index}`, zone, index));
      const { holders } = plan({ ...basePin, count, spread: ZONE }, nodes);
      const inZone = (pool, zone) => pool.filter(({ labels }) => labels[ZONE] === zone).length;
      const most = Math.max(...ZONES.map((zone) => inZone(holders, zone)));
      for (const zone of ZONES)
        expect(inZone(holders, zone)).toBeGreaterThanOrEqual(
          Math.min(most - 1, inZone(nodes, zone)),
        );
    });
    fc.assert(property, { seed: 4 });
  });
});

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
  ])("come from the affinity, else the label, and are never guessed (%#)", (found, expected) => {
    expect(claimZones("default/data", claim, found)).toEqual(expected);
  });
});
