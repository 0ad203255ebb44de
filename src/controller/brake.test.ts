import * as fc from "fast-check";
import { describe, expect, it } from "vitest";
import { FakeClock } from "../../test/support/fake-clock.ts";
import { factsOf, NOW, sharedPolicyOf } from "../../test/support/planning.ts";
import { applyChanges } from "../model/changes.ts";
import { viewNode } from "../model/node.ts";
import { Brake } from "./brake.ts";
import { NodeCache } from "./node-cache.ts";

const HOUR = 3_600_000;
const TEAM = "example.com/team";
const TAINT = "example.com/taint";

/** A real brake over a fleet of old nodes. The test plays the queue, and stores what is planned. */
class Cluster {
  clock = new FakeClock(NOW);
  context = { clock: this.clock, leadership: { isLeader: true }, policy: undefined };
  holds = [];
  /** The names of nodes that are being read, and of those not yet read since a handover. */
  loading = new Set();
  unconfirmed = new Set();
  /** Every stored change, with its node and time. */
  log = [];

  static async of(size, config) {
    const cluster = new Cluster();
    cluster.machines = Array.from({ length: size }, (_, index) => ({
      name: `node-${index}`,
      tags: { Team: "red", Taint: "" },
      stored: viewNode({
        metadata: {
          name: `node-${index}`,
          uid: `${index}`,
          creationTimestamp: "2026-01-01T00:00:00Z",
        },
        spec: { providerID: `aws:///us-east-1a/i-${index}` },
      }),
    }));
    cluster.context.policy = await sharedPolicyOf(config);
    cluster.restart();
    await cluster.settle();
    return cluster;
  }

  restart() {
    this.brake?.queue.stop();
    const nodes = (this.nodes = new NodeCache({ changed() {}, removed() {} }, this.clock));
    nodes.listStarted();
    for (const { name, stored } of this.machines) {
      nodes.listed({ metadata: { name } });
      nodes.get(name).node = stored;
    }
    nodes.listFinished();
    this.brake = new Brake(this.context, {
      nodes,
      facts: {
        isLoading: ({ node }) => this.loading.has(node.name),
        isStale: () => false,
        isFromEarlierTerm: ({ node }) => this.unconfirmed.has(node.name),
        request: ({ node }) => this.loading.add(node.name),
      },
      onReleased: (cached) => this.reconcile(cached),
      onHolds: (holds) => (this.holds = holds),
    });
  }

  async reload(config) {
    this.context.policy = await sharedPolicyOf(config);
    this.brake.reset(true);
    for (const cached of this.nodes.all()) [cached.facts, cached.isPlanned] = [undefined, false];
  }

  /** The facts of these machines arrive, and the brake has time to count. */
  async read(machines, waitMs = 3_200) {
    for (const { name, tags } of machines) {
      const cached = this.nodes.get(name);
      for (const names of [this.loading, this.unconfirmed]) names.delete(name);
      cached.facts = await factsOf(this.context.policy, { tags });
      this.reconcile(cached);
    }
    await this.clock.advance(waitMs);
  }

  settle() {
    return this.read(this.machines);
  }

  reconcile(cached) {
    if (!cached.facts) return;
    const plan = this.brake.plan(cached);
    const { brake } = this;
    if (plan.recheckAt)
      this.clock.after(
        plan.recheckAt - this.clock.now(),
        () => brake === this.brake && this.reconcile(cached),
      );
    const machine = this.machines.find(({ name }) => name === cached.node.name);
    machine.stored = cached.baseline.node = cached.node = applyChanges(cached.node, plan.changes);
    if (plan.changes.length > 0) this.brake.written(cached, plan);
    for (const change of plan.changes)
      this.log.push({ ...change, node: machine.name, at: this.clock.now() });
  }

  keys() {
    return this.machines.map(({ stored }) => [
      stored.labels[TEAM],
      ...stored.taints.map(({ value, effect }) => `${value}:${effect}`),
    ]);
  }

  countWith(value) {
    return this.machines.filter(({ stored }) => stored.labels[TEAM] === value).length;
  }
}

const labelled = (expr, safety = {}) => ({ labels: [{ name: TEAM, expr }], safety });
const RIGHT = labelled('tags["Team"]');
const WRONG = labelled('tags["team"]');

describe("the brake", () => {
  it("harms no first batch while the other nodes' facts are still to come", async () => {
    const cluster = await Cluster.of(20, RIGHT);
    await cluster.reload(WRONG);
    await cluster.read(cluster.machines.slice(0, 3), 9_000);
    expect([cluster.countWith("red"), cluster.holds]).toEqual([20, []]);
    await cluster.clock.advance(60_000);
    expect([cluster.countWith("red"), cluster.holds]).toMatchObject([20, [{ unknown: 17 }]]);
    await cluster.settle();
    expect(cluster.countWith("red")).toBe(20);
    expect(cluster.holds).toMatchObject([{ key: TEAM, allowed: 4, nodes: { length: 20 } }]);
  });

  it("holds for nodes that AWS does not describe, and says so", async () => {
    const cluster = await Cluster.of(20, RIGHT);
    await cluster.reload(WRONG);
    for (const { name } of cluster.machines.slice(2)) {
      const cached = cluster.nodes.get(name);
      cached.facts = await factsOf(cluster.context.policy, { failing: ["instance"] });
      cached.node = { ...cached.node, notReadySince: undefined };
      cluster.reconcile(cached);
    }
    await cluster.read(cluster.machines.slice(0, 2));
    expect(cluster.holds).toMatchObject([{ nodes: { length: 2 }, unknown: 18 }]);
  });

  it("lets nothing through from a config that stood for under three seconds", async () => {
    const cluster = await Cluster.of(2, RIGHT);
    await cluster.reload(WRONG);
    await cluster.read(cluster.machines, 2_900);
    expect(cluster.countWith("red")).toBe(2);
    await cluster.clock.advance(300);
    expect(cluster.countWith("red")).toBe(0);
  });

  it("counts the last hour across a restart, and releases by itself after it", async () => {
    const cluster = await Cluster.of(10, RIGHT);
    const retag = (from, to) =>
      cluster.machines.slice(from, to).forEach(({ tags }) => (tags.Team = "blue"));
    retag(0, 2);
    await cluster.settle();
    cluster.restart();
    retag(2, 3);
    await cluster.settle();
    expect([cluster.countWith("blue"), cluster.holds]).toMatchObject([2, [{ recent: 2 }]]);
    await cluster.clock.advance(HOUR + 30_000);
    expect([cluster.countWith("blue"), cluster.holds]).toEqual([3, []]);
  });

  it("counts together the keys that a wrong name_suffix would take from one node each", async () => {
    const roles = (name_suffix) => ({ labels: [{ name: "example.com/role-", name_suffix }] });
    const cluster = await Cluster.of(10, roles("node.name"));
    await cluster.reload(roles('tags["none"]'));
    await cluster.settle();
    expect(cluster.holds).toMatchObject([{ key: "example.com/role-*", nodes: { length: 10 } }]);
    expect(cluster.log.filter(({ after }) => after === undefined)).toEqual([]);
  });

  it("holds the removal of a rule that gave each few nodes a key of their own", async () => {
    const cluster = await Cluster.of(10, { labels: [{ name: "role-", name_suffix: "node.name" }] });
    await cluster.reload({ labels: [] });
    await cluster.settle();
    expect(cluster.holds).toMatchObject(Array(10).fill({ nodes: { length: 1 }, alongside: 9 }));
    await cluster.reload({ safety: { approve: [{ label: "role-*" }] } });
    await cluster.settle();
    expect(
      cluster.log.filter(({ after, key }) => after === undefined && key.startsWith("role-")),
    ).toHaveLength(10);
  });

  it("keeps a hold reported while some nodes are being read again", async () => {
    const cluster = await Cluster.of(10, RIGHT);
    for (const { name } of cluster.machines.slice(1)) cluster.loading.add(name);
    cluster.machines[0].tags = { Team: "blue" };
    await cluster.read(cluster.machines.slice(0, 1), 11_000);
    await cluster.read(cluster.machines.slice(1, 2), 100);
    expect([cluster.countWith("blue"), cluster.holds]).toMatchObject([0, [{ unknown: 8 }]]);
    await cluster.settle();
    expect([cluster.countWith("blue"), cluster.holds]).toEqual([1, []]);
  });

  it.each([
    ["half a file that drops it", { labels: [] }, 1_500],
    [
      "half a file that drops it under an approval",
      { safety: { approve: [{ taint: "*" }] } },
      1_500,
    ],
    ["a held change of its effect", { taints: [{ name: TAINT, effect: "NoExecute" }] }, 60_000],
  ])("keeps a taint that was added lately through %s", async (_, mistake, lastsMs) => {
    const tainted = { taints: [{ name: TAINT, effect: "NoSchedule" }] };
    const cluster = await Cluster.of(10, { ...tainted, safety: { max_disrupted: "100%" } });
    await cluster.reload(mistake);
    await cluster.read(cluster.machines, lastsMs);
    await cluster.reload(tainted);
    await cluster.settle();
    expect([cluster.log.filter(({ target }) => target === "taint").length, cluster.holds]).toEqual([
      10,
      [],
    ]);
  });

  it("does not undo the last leader's change on facts from before the handover", async () => {
    const cluster = await Cluster.of(10, { ...RIGHT, safety: { max_disrupted: "100%" } });
    const old = cluster.nodes.get("node-0").facts;
    for (const machine of cluster.machines) machine.tags = { Team: "blue" };
    await cluster.settle();
    cluster.restart();
    for (const cached of cluster.nodes.all()) {
      cluster.unconfirmed.add(cached.node.name);
      cluster.reconcile(Object.assign(cached, { facts: old }));
    }
    await cluster.clock.advance(60_000);
    expect([cluster.countWith("blue"), cluster.loading.size]).toEqual([10, 10]);
  });

  it("holds the redo of what was undone, once the approval has expired", async () => {
    const cluster = await Cluster.of(10, RIGHT);
    const safety = {
      approve: [{ label: "example.com/*", until: new Date(NOW + 60_000).toISOString() }],
    };
    const counts = [];
    for (const config of [{ ...WRONG, safety }, RIGHT, { ...WRONG, safety }]) {
      await cluster.reload(config);
      await cluster.read(cluster.machines, 60_000);
      counts.push(cluster.countWith("red"));
    }
    expect(counts).toEqual([0, 10, 10]);
  });
});

describe("for any history", () => {
  const SIZE = 12;
  const some = fc.subarray([...Array(SIZE).keys()]);
  const configs = fc
    .record({
      label: fc.constantFrom('tags["Team"]', 'tags["team"]', '"fixed"', 'tags["Team"] + "-x"'),
      when: fc.constantFrom('tags["Taint"] != ""', 'tags["Taint"] == ""', "false"),
      effect: fc.constantFrom("NoSchedule", "NoExecute"),
    })
    .map(({ label, when, effect }) => ({
      ...labelled(label),
      taints: [{ name: TAINT, expr: 'tags["Team"]', when, effect }],
    }));
  const tagEdits = fc.record({
    nodes: fc.oneof(fc.subarray([...Array(SIZE).keys()], { maxLength: 2 }), some),
    tags: fc.record({
      Team: fc.constantFrom("red", "blue", "teal"),
      Taint: fc.constantFrom("", "yes"),
    }),
  });
  const steps = fc.array(
    fc.oneof(
      fc.record({ config: configs }),
      fc.record({ edit: tagEdits }),
      fc.record({ edit: tagEdits, read: fc.constant([...Array(SIZE).keys()]) }),
      fc.record({ read: some }),
      fc.constant({ restart: true }),
    ),
    { minLength: 6, maxLength: 16 },
  );
  const retag = (cluster, { nodes, tags }) =>
    nodes.forEach((index) => (cluster.machines[index].tags = tags));

  it("no edits, restarts and late facts disturb more nodes on one key than the budget", async () => {
    let [disturbances, holds] = [0, 0];
    const property = fc.property(steps, async (all) => {
      const cluster = await Cluster.of(SIZE, RIGHT);
      for (const { config, edit, read, restart } of all) {
        if (config) await cluster.reload(config);
        if (edit) retag(cluster, edit);
        if (restart) cluster.restart();
        if (read) await cluster.read(read.map((index) => cluster.machines[index]));
      }
      await cluster.settle();
      const nodesWhere = (test) => new Set(cluster.log.filter(test).map(({ node }) => node)).size;
      const relabelled = nodesWhere(({ key, before }) => key === TEAM && before !== undefined);
      const tainted = nodesWhere(({ target }) => target === "taint");
      expect(Math.max(relabelled, tainted)).toBeLessThanOrEqual(3);
      expect(
        nodesWhere(({ key, after }) => key.endsWith(":NoExecute") && after),
      ).toBeLessThanOrEqual(2);
      disturbances += relabelled + tainted;
      holds += cluster.holds.length;
    });
    await fc.assert(property, { seed: 20270102, numRuns: 150 });
    // The histories are of use only if some changes went through and some were held.
    expect(Math.min(disturbances, holds)).toBeGreaterThan(20);
  });

  it("reversing an edit that went through restores its keys, with no approval and after a restart", async () => {
    const approve = [{ label: "*" }, { taint: "*" }];
    const property = fc.property(
      configs,
      configs,
      tagEdits,
      fc.boolean(),
      async (good, bad, edit, restart) => {
        // A label that the edit merely adds is not restored by an undo, so the label starts out present.
        fc.pre(!good.labels[0].expr.includes('"team"'));
        const cluster = await Cluster.of(SIZE, { ...good, safety: { approve } });
        const [before, tags] = [cluster.keys(), cluster.machines.map((machine) => machine.tags)];
        await cluster.clock.advance(25 * HOUR);
        retag(cluster, edit);
        await cluster.reload({ ...bad, safety: { approve } });
        await cluster.settle();

        await cluster.clock.advance(23 * HOUR);
        cluster.machines.forEach((machine, index) => (machine.tags = tags[index]));
        await cluster.reload({ ...good, safety: { max_disrupted: 0, max_evicted: 0 } });
        if (restart) cluster.restart();
        await cluster.settle();
        expect([cluster.keys(), cluster.holds]).toEqual([before, []]);
      },
    );
    await fc.assert(property, { seed: 20270102, numRuns: 80 });
  });
});
