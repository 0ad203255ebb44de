/** The soak proves something only if its checks can fail. */
import { afterAll, beforeEach, describe, expect, it } from "vitest";
import { startSandbox } from "../sandbox/index.ts";
import { memoryTrend, unsettledNodes } from "../soak/ending.ts";
import { History } from "../soak/history.ts";
import {
  DATABASE_PIN,
  GUARDED_LABEL,
  GUARDED_TAINT,
  LEDGER,
  signLedger,
  ZONE_LABEL,
} from "../soak/model.ts";
import { Oracle } from "../soak/oracle.ts";
import { Soak } from "../soak/soak.ts";
import { GATE, UNINITIALIZED } from "./support/webhook.ts";

const TEAM = "soak.example.com/team";
const WANTED = { [`label ${TEAM}`]: "red" };
const THEIRS = { key: "other.example.com/busy", effect: "NoSchedule" };

/** Two gated nodes that should get one label. `write` stores an edited version of one. */
function scene(taints = [GATE, THEIRS]) {
  const clock = { now: 0 };
  const oracle = new Oracle(() => clock.now);
  const nodes = {};
  for (const name of ["a", "b"]) {
    nodes[name] = signLedger({ metadata: { name, labels: { theirs: "1" } }, spec: { taints } });
    oracle.want(name, WANTED);
    oracle.willRegister(nodes[name]);
    oracle.nodeStored(nodes[name]);
  }
  oracle.want("i-1", { Image: "ami-1" });
  oracle.protectTags("i-1", ["Owner"]);
  const write = (edit, name = "a") => {
    const node = (nodes[name] = structuredClone(nodes[name]));
    edit(node.metadata.labels, node);
    oracle.nodeStored(node);
  };
  const failed = () => [...new Set(oracle.violations.map(({ check }) => check))];
  return { oracle, clock, write, failed };
}

const label = (labels) => (labels[TEAM] = "red");
const unlabel = (labels) => delete labels[TEAM];
const pin = (labels) => (labels[DATABASE_PIN] = "true");
const without = (taint) => (_, node) =>
  (node.spec.taints = node.spec.taints.filter(({ key }) => key !== taint.key));

describe("the oracle", () => {
  it("accepts a good history", () => {
    const { oracle, write, failed } = scene();
    for (const edit of [label, without(GATE), pin]) write(edit);
    write((labels) => delete labels[DATABASE_PIN]);
    write(pin, "b");
    write((labels, node) => [delete labels.theirs, unlabel(labels), signLedger(node)]);
    write(label);
    oracle.want("a", {});
    write(unlabel);
    oracle.tagsWritten("i-1", [{ Key: "Image", Value: "ami-1" }]);
    expect(failed()).toEqual([]);
  });

  it.each([
    ["a lost label", "foreign", [(labels) => delete labels.theirs]],
    ["a lost taint", "foreign", [without(THEIRS)]],
    ["lost annotations", "foreign", [(_, node) => delete node.metadata.annotations[LEDGER]]],
    [
      "a taint that was brought back",
      "foreign",
      [
        (_, node) => [without(THEIRS)(_, node), signLedger(node)],
        (_, node) => node.spec.taints.push(THEIRS),
      ],
    ],
    ["a gate that opens before the label is set", "gate", [without(GATE)]],
    ["the removal of a wanted label", "removal", [label, unlabel]],
    ["a wrong value", "value", [(labels) => (labels[TEAM] = "blue")]],
  ])("catches %s", (_, check, edits) => {
    const { write, failed } = scene();
    for (const edit of edits) write(edit);
    expect(failed()).toEqual([check]);
  });

  it.each([
    ["a dropped label", 4, ({ metadata }) => delete metadata.labels[GUARDED_LABEL]],
    ["a changed label", 4, ({ metadata }) => (metadata.labels[GUARDED_LABEL] = "wrong")],
    ["an eviction", 2, ({ spec }) => spec.taints.push({ key: GUARDED_TAINT, effect: "NoExecute" })],
  ])("catches %s on one running node more than the budget of %d", (_, allowed, edit) => {
    const oracle = new Oracle(() => 3_600_000);
    const nodes = Array.from({ length: 20 }, (_, index) => {
      const creationTimestamp = new Date(index < 10 ? 0 : 3_590_000).toISOString();
      const metadata = { name: `n${index}`, creationTimestamp, labels: { [GUARDED_LABEL]: "a" } };
      const node = signLedger({ metadata, spec: { taints: [] } });
      oracle.willRegister(node);
      oracle.nodeStored(node);
      return structuredClone(node);
    });
    const harm = (some) => {
      for (const node of some) {
        edit(node);
        oracle.nodeStored(node);
      }
      return oracle.violations.filter(({ check }) => check === "budget").length;
    };
    expect([harm(nodes.slice(10)), harm(nodes.slice(0, allowed)), harm([nodes[allowed]])]).toEqual([
      0, 0, 1,
    ]);
  });

  it("catches a gate that opens on an uninitialized node, or in the webhook", () => {
    const early = scene([GATE, UNINITIALIZED]);
    for (const edit of [label, without(GATE)]) early.write(edit);
    expect(early.failed()).toEqual(["gate"]);

    const { oracle, failed } = scene();
    const manifest = signLedger({ metadata: { name: "c" }, spec: { taints: [GATE] } });
    oracle.want("c", WANTED);
    oracle.willRegister(manifest);
    oracle.nodeStored({ ...manifest, spec: {} });
    expect(failed()).toEqual(["gate"]);
  });

  it("catches a second holder of a pin", () => {
    const { write, failed } = scene();
    for (const name of ["a", "b"]) write(pin, name);
    expect(failed()).toEqual(["pins"]);
  });

  it("excuses a removal on facts that are a little old, but not for long", () => {
    const { oracle, clock, write, failed } = scene();
    for (const wanted of [{}, WANTED]) oracle.want("a", wanted);
    for (const edit of [label, unlabel]) write(edit);
    expect(failed()).toEqual([]);
    clock.now += 61_000;
    for (const edit of [label, unlabel]) write(edit);
    expect(failed()).toEqual(["removal"]);
  });

  it.each([
    ["foreign", [{ Key: "Owner" }]],
    ["foreign", [{ Key: "Owner", Value: "us" }]],
    ["foreign", []],
    ["removal", [{ Key: "Image" }]],
    ["value", [{ Key: "Image", Value: "ami-2" }]],
  ])("fails the %s check for a tag call with %j", (check, tags) => {
    const { oracle, failed } = scene();
    oracle.tagsWritten("i-1", tags);
    expect(failed()).toEqual([check]);
  });
});

describe("at the end", () => {
  const left = (labels, spec = {}) => {
    const node = {
      metadata: { name: "a", labels: { [ZONE_LABEL]: "us-east-1b", ...labels } },
      spec,
      status: { conditions: [{ type: "Ready", status: "True" }] },
    };
    return unsettledNodes([node], () => WANTED);
  };

  it("a missing label, a stray one, a gate or a pin with no holder is not convergence", () => {
    const settled = { [TEAM]: "red", [DATABASE_PIN]: "true" };
    expect(left(settled)).toEqual([]);
    expect(left({ [DATABASE_PIN]: "true" })).toHaveLength(1);
    expect(left({ ...settled, "soak.example.com/extra": "" })).toHaveLength(1);
    expect(left(settled, { taints: [GATE] })).toHaveLength(1);
    expect(left({ [TEAM]: "red" })).toHaveLength(1);
  });

  it("memory that climbs is not flat, and memory that warms up is", () => {
    const series = (at) => Array.from({ length: 100 }, (_, index) => at(index));
    expect(memoryTrend(series((index) => 50 + index / 4)).isFlat).toBe(false);
    expect(memoryTrend(series((index) => 50 + Math.min(index, 25))).isFlat).toBe(true);
  });
});

describe("on a cluster", async () => {
  const sandbox = await startSandbox({ notReadyTaint: false });
  beforeEach(() => sandbox.reset());
  afterAll(() => sandbox.stop());
  const failed = ({ oracle }) => oracle.violations.map(({ check }) => check);

  it("a replica that dies unasked fails survival, and one that is replaced does not", async () => {
    const soak = new Soak(sandbox, 1, () => {});
    await soak.replicas.start();
    await soak.replicas.replaceJunior("SIGKILL");
    expect(failed(soak)).toEqual([]);
    await soak.replicas.elder.stop("SIGKILL");
    expect(failed(soak)).toEqual(["survival"]);
    await soak.replicas.stop();
  });

  it("a controller that keeps writing fails quiet", async () => {
    const soak = new Soak(sandbox, 1, () => {});
    await sandbox.start();
    const joins = [];
    const timer = setInterval(() => joins.push(sandbox.fleet.join()), 1000);
    await soak.expectSilence().finally(() => clearInterval(timer));
    await Promise.all(joins);
    expect(failed(soak)).toEqual(["quiet"]);
  });

  it("the history holds the versions that came and went while it could not watch", async () => {
    const { kube, fleet, cluster } = sandbox;
    const seen = [];
    const history = new History(kube, {
      nodeStored: ({ metadata }) => seen.push(metadata.labels.step),
      nodeDeleted: () => seen.push("deleted"),
    });
    await history.follow();
    const machine = await fleet.join({ labels: { step: "1" } });
    history.pause();
    for (const step of ["2", "3"]) await fleet.label(machine.name, { step });
    await cluster.restartApiServer();
    await fleet.leave(machine);
    await history.follow();
    await fleet.join({ labels: { step: "4" } });
    await expect.poll(() => seen).toEqual(["1", "2", "3", "deleted", "4"]);
    history.pause();
  });
});
