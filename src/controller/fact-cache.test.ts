/** The fact cache and the tag reconciler, on the simulator of AWS and a clock that the test moves. */
import { pino } from "pino";
import { afterAll, beforeEach, describe, expect, it, vi } from "vitest";
import { AwsSimulator, launchInstance, nodeFor } from "../../sandbox/index.ts";
import { FakeClock } from "../../test/support/fake-clock.ts";
import { NOW, policyOf } from "../../test/support/planning.ts";
import { Aws } from "../aws/lookups.ts";
import { retryAlways } from "../base/retry.ts";
import { planNode } from "../plan/node.ts";
import { FactCache } from "./fact-cache.ts";
import { NodeCache } from "./node-cache.ts";
import { TagReconciler } from "./tag-reconciler.ts";

const aws = await AwsSimulator.start();
vi.stubEnv("AWS_ENDPOINT_URL", aws.endpoint);
beforeEach(() => aws.reset());
afterAll(() => aws.stop());

async function oneNode(config, ageMs = 3_600_000) {
  const clock = new FakeClock(NOW);
  const policy = await policyOf(config);
  const context = {
    policy,
    clock,
    aws: new Aws(),
    retries: retryAlways,
    leadership: { isLeader: true },
    log: pino({ level: "silent" }),
  };
  const instance = launchInstance(aws, {});
  const manifest = nodeFor(instance, { bytes: 0 });
  manifest.metadata.creationTimestamp = new Date(NOW - ageMs).toISOString();
  const nodes = new NodeCache({ changed() {}, removed() {} }, clock);
  nodes.listed(manifest);
  const cached = nodes.get(manifest.metadata.name);
  const plan = () => planNode(context.policy, cached.node, cached.facts, clock.now());
  const replan = () => void clock.after(0, () => cached.facts && tags.planned(cached, plan()));
  const facts = new FactCache(context, replan);
  const tags = new TagReconciler(context, { facts, plan, onChange: replan });
  /** Moves the clock, and waits for the calls that this starts. */
  async function pass(ms = 0) {
    await clock.advance(ms);
    await expect
      .poll(() => clock.advance().then(() => facts.queue.size + tags.queue.size), {
        interval: 5,
        timeout: 20_000,
      })
      .toBe(0);
  }
  facts.refresh(cached);
  await pass();
  const relabel = (labels) => ((cached.node = { ...cached.node, labels }), replan(), pass());
  return { context, cached, facts, tags, plan, pass, relabel, id: instance.InstanceId };
}
const reads = () => aws.callsTo("DescribeInstances").length;
const TEAM = { labels: [{ name: "team", expr: 'tags["Team"]' }] };

describe("facts", () => {
  it("reads a new node again at 15 s and 60 s of age, and then no more", async () => {
    const { pass } = await oneNode(TEAM, 0);
    const counts = [];
    for (const seconds of [14, 5, 40, 5, 200]) counts.push(await pass(seconds * 1000).then(reads));
    expect(counts).toEqual([1, 2, 2, 3, 3]);
  });

  it("keeps the last reading through an outage and a reload, and tries again", async () => {
    const image = { name: "image", value: "instance.ImageId" };
    const { context, cached, facts, plan, pass } = await oneNode({ labels: [image] });
    const outage = aws.inject({ kind: "error" });
    const previous = context.policy;
    context.policy = await policyOf({
      labels: [image, { name: "subnet", value: "instance.SubnetId" }],
    });
    facts.policyChanged(cached, previous);
    facts.refresh(cached);
    await pass();
    const added = () =>
      plan()
        .changes.map(({ key }) => key)
        .filter((key) => !key.includes("/"));
    expect([added(), facts.isStale(cached), facts.queue.failures.size]).toEqual([
      ["image"],
      true,
      1,
    ]);
    outage.lift();
    await pass(300);
    expect([added(), facts.isStale(cached), facts.queue.failures.size]).toEqual([
      ["image", "subnet"],
      false,
      0,
    ]);
  });
});

describe("tags", () => {
  const FOLLOWING = { ec2_tags: [{ name: "Name", expr: 'node.labels["group"]' }] };
  const writes = () => aws.callsTo("CreateTags").length;

  it("reads again before a write, and so respects a tag that someone set meanwhile", async () => {
    const { relabel, id } = await oneNode(FOLLOWING);
    aws.setTags(id, { Name: "theirs" });
    await relabel({ group: "ours" });
    expect([reads(), writes(), aws.tags(id).Name]).toEqual([2, 0, "theirs"]);
  });

  it("backs off from a value that keeps changing, and ends on the last one", async () => {
    const { cached, tags, relabel, pass, id } = await oneNode(FOLLOWING);
    for (let round = 0; round < 30; round++) await relabel({ group: `g${round}` });
    expect([writes(), reads()]).toEqual([6, 8]);
    expect(tags.contested(cached)).toMatchObject([{ key: "Name", reason: "contested" }]);
    await pass(32_000);
    expect([writes(), aws.tags(id).Name, tags.contested(cached)]).toEqual([7, "g29", []]);
  });

  it.each([
    ["throttle", 2],
    ["unauthorized", 1],
  ])("after the fault %s, makes %d calls before the next resync", async (kind, calls) => {
    const { cached, facts, relabel, pass, id } = await oneNode(FOLLOWING);
    aws.inject({ kind, action: "CreateTags", times: 1 });
    await relabel({ group: "a" });
    await pass(60_000);
    expect(writes()).toBe(calls);
    facts.refresh(cached);
    await pass();
    expect(aws.tags(id).Name).toBe("a");
  });
});
