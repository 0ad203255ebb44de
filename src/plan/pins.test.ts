import * as fc from "fast-check";
import { describe, expect, it } from "vitest";
import { factsOf, nodeOf, NOW, policyOf } from "../../test/support/planning.ts";
import { compileConfig } from "../config/compile.ts";
import { applyChanges } from "../model/changes.ts";
import { historyChange } from "../model/history.ts";
import { PAUSED_LABEL } from "../model/keys.ts";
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
  return fc.assert(property, { seed: 4, numRuns: 150 });
}

describe("over random joins, cordons, failures and crashes, a pin", () => {
  it("never has more than count holders", async () => {
    const unaided = Object.keys(EVENTS).filter((kind) => !/label/.test(kind));
    await forEveryPlan(({ count, states }) => {
      for (const state of states) expect(holdersOf(state).length).toBeLessThanOrEqual(count);
    }, unaided);
  });

  it("adds nothing to a surplus made by hand, and ends it", async () => {
    await forEveryPlan(({ count, states, after }) => {
      const sizes = states.map((state) => holdersOf(state).length);
      sizes
        .slice(1)
        .forEach((size, index) => expect(size).toBeLessThanOrEqual(Math.max(count, sizes[index])));
      expect(holdersOf(after).length).toBeLessThanOrEqual(count);
    });
  });

  it("has as many fit holders as the fleet allows, and reports the rest", async () => {
    await forEveryPlan(({ count, claim, planned, before, after, isFit }) => {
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

  it("stays on a fit holder of its own, and on any holder that has no successor", async () => {
    await forEveryPlan(({ count, before, after, isFit }) => {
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

  it("chooses alike whatever the order of the nodes", async () => {
    await forEveryPlan(({ planned, before, replan }) => {
      expect(names(replan(before.toReversed()).holders)).toEqual(names(planned.holders));
    });
  });

  it("settles, with a record on its holders and on no other node", async () => {
    await forEveryPlan(({ after, replan }) => {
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

  it("leaves no zone two behind another while it has a node to spare", async () => {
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
    await fc.assert(property, { seed: 4 });
  });
});

const tainted = (node, key = "dedicated") => ({ ...node, taints: [{ key, effect: "NoSchedule" }] });
const cordoned = EVENTS.cordon;
/** The fleet once the plan's moves are made. */
const settle = (pin, nodes, rest) =>
  plan(pin, nodes, rest).moves.reduce((fleet, move) => make(pin, fleet, move), nodes);
const heldBy = (pin, nodes, rest) => names(holdersOf(settle(pin, nodes, rest)));
const holding = (node, pin = basePin) => settle(pin, [node])[0];

describe("with per, any count, taints, drift and refusals, a pin", () => {
  const RACK = "example.com/rack";
  const step = fc.record({
    kind: fc.constantFrom(
      ..."join join join cordon fail recover leave strip taint drift refuse move".split(" "),
    ),
    pick: fc.nat(999),
    movesBeforeCrash: fc.option(fc.nat(3), { nil: Infinity, freq: 2 }),
  });
  const counts = fc.oneof(fc.nat(3), fc.record({ percent: fc.constantFrom(0, 10, 50, 100) }));

  it("never exceeds its count for a value, and reaches it where enough nodes are usable", async () => {
    let [reached, lacking] = [0, 0];
    const property = fc.property(
      counts,
      fc.array(step, { maxLength: 40, size: "max" }),
      (count, steps) => {
        const pin = { ...basePin, count, per: RACK, graceMs: 0 };
        const [drifted, refusing] = [new Set(), new Set()];
        const inputs = { drifted, isUnwritable: ({ name }) => refusing.has(name) };
        const events = {
          ...EVENTS,
          taint: (node) => tainted(node),
          drift: (node) => drifted.add(node.name) && node,
          refuse: (node) => refusing.add(node.name) && node,
          move: (node) => labelled(node, { [RACK]: "r0" }),
        };
        let nodes = [];
        for (const [index, { kind, pick, movesBeforeCrash }] of steps.entries()) {
          const target = nodes[pick % nodes.length];
          const rack = pick % 4 < 3 ? { [RACK]: `r${pick % 4}` } : {};
          nodes =
            kind === "join"
              ? [...nodes, labelled(machine(`n${index}`, "a", 99 - index), rack)]
              : nodes.flatMap((node) => (node === target ? events[kind](node, NOW) : node));
          const states = [nodes];
          for (const move of plan(pin, nodes, inputs).moves)
            states.push(make(pin, states.at(-1), move));
          const after = states.at(-1);
          expect(plan(pin, after, inputs).moves).toEqual([]);

          for (const value of ["r0", "r1", "r2"]) {
            const inRack = (fleet) => fleet.filter(({ labels }) => labels[RACK] === value);
            const open = inRack(after).filter(({ unschedulable }) => !unschedulable);
            const limit =
              count.percent === undefined ? count : Math.ceil((open.length * count.percent) / 100);
            const sizes = states.map((state) => holdersOf(inRack(state)).length);
            // A surplus that the event itself made may only shrink.
            for (const [at, size] of sizes.slice(1).entries())
              expect(size).toBeLessThanOrEqual(Math.max(limit, sizes[at]));
            expect(sizes.at(-1)).toBeLessThanOrEqual(limit);

            const ready = open.filter(({ notReadySince }) => notReadySince === undefined);
            expect(holdersOf(ready)).toHaveLength(Math.min(limit, ready.length));
            if (limit > 0 && ready.length >= limit) reached++;
            else if (limit > 0 && open.length > 0) lacking++;
          }
          nodes = states[Math.min(movesBeforeCrash, states.length - 1)];
        }
      },
    );
    await fc.assert(property, { seed: 4, numRuns: 200 });
    expect(Math.min(reached, lacking)).toBeGreaterThan(100);
  });

  const perZone = { ...basePin, per: ZONE };

  it("leaves a zone's place open while the zone is down, and fills it there afterwards", () => {
    const nodes = settle(
      perZone,
      ["a", "a", "b", "c"].map((zone, index) => machine(`${zone}${index}`, zone)),
    );
    const outage = nodes.map((node) =>
      node.name === "b2" ? { ...machine("b3", "b"), notReadySince: 0 } : node,
    );
    expect(plan(perZone, outage)).toMatchObject({
      moves: [],
      shortfall: 1,
      skips: [{ message: `2 of 3 eligible nodes found; too few have ${ZONE}=b` }],
    });
    expect(heldBy(perZone, outage.map(EVENTS.recover))).toEqual(["a0", "b3", "c3"]);
  });

  it("keeps its holders, and says why, when no node has the label of per", () => {
    const planned = plan({ ...basePin, per: "misspelt" }, [holding(machine("a")), machine("b")]);
    expect(planned).toMatchObject({ moves: [], shortfall: 1 });
    expect(planned.skips[0].message).toContain("has a value for misspelt");
  });

  it("lets a paused holder fill only its own value's place, and never writes it", () => {
    const paused = cordoned(labelled(holding(machine("a1")), { [PAUSED_LABEL]: "true" }));
    const { moves } = plan(perZone, [paused, machine("a2"), machine("b1", "b")]);
    expect(moves.map(({ node }) => node.name)).toEqual(["b1"]);
  });

  it("rounds a percentage up, and keeps its holders while the fleet breathes", () => {
    const fleet = (length) =>
      Array.from({ length }, (_, index) => machine(`n${index}`, "a", 999 - index));
    const percent = (value) => ({ ...basePin, count: { percent: value } });
    expect(plan(percent(7), fleet(100)).holders).toHaveLength(7);

    const pin = percent(10);
    const eleven = settle(pin, fleet(11));
    expect(names(holdersOf(eleven))).toEqual(["n10", "n9"]);
    expect(plan(pin, eleven.slice(1), { keepsSurplus: true })).toMatchObject({
      moves: [],
      hasSurplus: true,
    });
    expect(heldBy(pin, eleven.slice(1))).toEqual(["n10"]);
    expect(plan(pin, [...eleven, ...fleet(20).slice(11)]).moves).toEqual([]);
    expect(
      plan(
        pin,
        eleven.map((node) => ({ ...node, notReadySince: 0 })),
      ).moves,
    ).toEqual([]);
  });

  it.each([
    ["count: 10%", { percent: 10 }],
    ['count: " 2.5 % "', { percent: 2.5 }],
    ["count: 3", 3],
  ])("reads %s", async (line, count) => {
    expect((await policyOf(`pins:\n  - name: a\n    ${line}\n`)).pins[0].count).toEqual(count);
  });
});

describe("a pin looks for a node that a pod can use", () => {
  const [newest, older] = [machine("newest"), machine("older", "a", 60)];

  it("and takes a tainted or unwritable one last", () => {
    expect(heldBy(basePin, [tainted(newest), older])).toEqual(["older"]);
    const isUnwritable = ({ name }) => name === "newest";
    expect(heldBy(basePin, [newest, tainted(older)], { isUnwritable })).toEqual(["older"]);
    expect(heldBy(basePin, [newest], { isUnwritable })).toEqual(["newest"]);
  });

  it("and leaves a tainted last resort once such a node joins", () => {
    const before = [cordoned(holding(machine("old"))), tainted(older)];
    expect(plan(basePin, before).isOpen).toBe(true);
    const stuck = settle(basePin, before);
    expect(names(holdersOf(stuck))).toEqual(["older"]);
    expect(plan(basePin, stuck)).toMatchObject({ moves: [], isOpen: true });
    expect(heldBy(basePin, [...stuck, newest])).toEqual(["newest"]);
  });

  it("but stays on a tainted node that was meant to have it", () => {
    const byHand = holding(labelled(tainted(older), { [KEY]: "true" }));
    const inDedicatedGroup = holding(tainted(older));
    const taintedLater = tainted(holding(older));
    const lifted = tainted(
      settle(basePin, [EVENTS.recover(holding(tainted(older), { ...basePin, selector: [] }))])[0],
    );
    for (const holder of [byHand, inDedicatedGroup, taintedLater, lifted])
      expect(plan(basePin, [holder, newest]).moves).toEqual([]);
  });

  it("and leaves a drifted node, but only for a node that is no worse", () => {
    const holder = holding(newest);
    const drifted = new Set(["newest", "also"]);
    expect(heldBy(basePin, [holder, older], { drifted })).toEqual(["older"]);
    expect(plan(basePin, [holder, tainted(older), machine("also")], { drifted })).toMatchObject({
      moves: [],
      shortfall: 0,
    });
    expect(heldBy(basePin, [tainted(holder), tainted(older)], { drifted })).toEqual(["older"]);
    expect(heldBy(basePin, [newest], { drifted })).toEqual(["newest"]);
  });

  it("and waits for its holder as long as a node that came back first has been Ready", () => {
    const holder = { ...holding(machine("holder", "a", 3600)), notReadySince: NOW - 600_000 };
    const back = { ...machine("back", "a", 3600), readySince: NOW - 1000 };
    const recheckAt = back.readySince + GRACE_MS;
    expect(plan(basePin, [holder, back])).toMatchObject({ moves: [], shortfall: 1, recheckAt });
    expect(heldBy(basePin, [holder, back], { now: recheckAt })).toEqual(["back"]);
    const replacement = { ...machine("replacement", "a", 30), readySince: NOW - 1000 };
    expect(heldBy(basePin, [holder, back, replacement])).toEqual(["replacement"]);
  });

  it("in any zone while its claim is pending", () => {
    const claim = claimZones("default/data", { metadata: { name: "data" } }, undefined);
    expect(plan(basePin, [newest], { claim })).toMatchObject({ shortfall: 0, skips: [] });
  });
});

describe("neither a kubelet nor a tag steers a pin", () => {
  const PROTECTED = "node-restriction.kubernetes.io/db";
  const [honest, forger] = [machine("honest"), machine("forger", "a", 60)];

  it("through a record that the node registers with", () => {
    const forged = EVENTS.strip(holding(forger));
    expect(heldBy(basePin, [honest, forged])).toEqual(["honest"]);
    const wasChosen = ({ name }) => name === "forger";
    expect(heldBy(basePin, [honest, forged], { wasChosen })).toEqual(["forger"]);
    expect(heldBy(basePin, [holding(honest), holding(forger)], { wasChosen })).toEqual(["forger"]);
  });

  it("through a history, once the pin has been placed", () => {
    const disruptive = [{ target: "label", key: KEY, before: "true" }];
    const forged = applyChanges(forger, [
      historyChange(forger, undefined, { disruptive, undoing: [] }, NOW),
    ]);
    expect(heldBy(basePin, [honest, forged], { wasPlaced: true })).toEqual(["honest"]);
    expect(heldBy(basePin, [honest, forged])).toEqual(["forger"]);
  });

  it("through taints on the other nodes, where its key is protected", async () => {
    const annotations = { "eks-node-labeler/managed": '{"v":1,"taints":["dedicated:NoSchedule"]}' };
    const nodes = [{ ...tainted(honest), annotations }, forger];
    const holderUnder = async (config) => {
      const under = await policyOf({ from_tags: { lists: true }, ...config });
      return names(planPin(under, under.pins[0], { nodes, now: NOW }).holders);
    };
    const taints = [{ name: "dedicated", effect: "NoSchedule" }];
    expect(await holderUnder({ pins: [{ name: PROTECTED }] })).toEqual(["honest"]);
    expect(await holderUnder({ pins: [{ name: PROTECTED }], taints })).toEqual(["forger"]);
    expect(await holderUnder({ pins: [{ name: KEY }] })).toEqual(["forger"]);
  });

  it("through a value of per that it invents", async () => {
    const under = await policyOf({ pins: [{ name: PROTECTED, per: ZONE }] });
    const facts = await factsOf(under);
    const real = { ...nodeOf(), notReadySince: undefined };
    const claiming = (zone) => ({
      ...nodeOf({
        name: "forger",
        providerID: `aws:///${zone}/i-0f`,
        labels: { [ZONE]: "invented" },
        ageSeconds: 9999,
      }),
      notReadySince: undefined,
    });
    const notFound = { gap: { reason: "not-found", message: "" } };
    for (const [zone, its] of [
      ["us-east-1a", facts],
      ["us-east-1z", facts],
      ["us-east-1z", notFound],
    ]) {
      const inputs = {
        nodes: [real, claiming(zone)],
        now: NOW,
        factsOf: (node) => (node === real ? facts : its),
      };
      expect(planPin(under, under.pins[0], inputs)).toMatchObject({
        holders: [real],
        shortfall: 0,
      });
    }

    const { problems } = await compileConfig(
      `pins: [{ name: ${PROTECTED}, per: example.com/rack }]`,
    );
    expect(problems).toMatchObject([
      { severity: "error", message: expect.stringContaining("inventing a value") },
    ]);
  });
});
