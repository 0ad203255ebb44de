/** Runs one rule test: plans a node made from the test's facts, and compares it with what is expected. */
import type { Instance } from "@aws-sdk/client-ec2";
import { compareText } from "../base/compare-text.ts";
import { own, type StringMap } from "../base/maps.ts";
import { resourceFacts, type Facts } from "../facts/facts.ts";
import { factsFrom } from "../facts/gather.ts";
import { tagList } from "../facts/tags.ts";
import { applyToMap } from "../model/changes.ts";
import { INSTANCE_TYPE_LABEL, REGION_LABEL } from "../model/keys.ts";
import { isGated, isManaged } from "../model/node-state.ts";
import { viewNode, type NodeView } from "../model/node.ts";
import { describeSkip, type Outcome, type Skip, type Target } from "../model/outcome.ts";
import { RESOURCE_KINDS, type Policy, type ResourceKind } from "../model/policy.ts";
import type { Reason } from "../model/reasons.ts";
import { formatTaint, taintId, type Taint } from "../model/taints.ts";
import { NOUNS } from "./ec2-tags.ts";
import { planFleet, type NodePlan } from "./fleet.ts";

/** Every test runs at this moment, so that its result never depends on the day. */
export const TEST_TIME = Date.parse("2030-01-01T00:00:00Z");

/** Null stands for a key that must be absent. */
export type ExpectedKeys = Readonly<Record<string, string | null>>;

export interface RuleTest {
  instance: Instance;
  /** The items of the other sources, by the source's name. */
  items: Readonly<Record<string, object | undefined>>;
  /** The tags that each resource has before the test. */
  tags: Readonly<Record<ResourceKind, StringMap>>;
  node: {
    name?: string;
    labels?: StringMap;
    annotations?: StringMap;
    taints?: Taint[];
    info?: Record<string, unknown>;
    /** In milliseconds. */
    age?: number;
  };
  /** The zone of the volume of every claim that a pin names. */
  claimZone?: string;
  expect: {
    labels?: ExpectedKeys;
    annotations?: ExpectedKeys;
    taints?: Taint[];
    gate?: "open" | "held";
    ec2_tags?: Partial<Record<ResourceKind, ExpectedKeys>>;
    skips?: Reason[];
  };
}

export interface Mismatch {
  /** What differs, for people: `label example.com/team`, `gate`. */
  subject: string;
  /** Null where the key is absent. */
  expected: string | null;
  actual: string | null;
  /** What each rule said about the key, lowest precedence first. */
  because: string[];
}

const DEFAULT_INSTANCE = {
  InstanceId: "i-0123456789abcdef0",
  InstanceType: "m6i.large",
  PrivateDnsName: "ip-10-0-0-1.ec2.internal",
} as const;
const DEFAULT_ZONE = "us-east-1a";

/** Gives no mismatch where the test passes. */
export function runRuleTest(policy: Policy, test: RuleTest): Mismatch[] {
  const instance = instanceOf(test);
  const node = nodeOf(policy, test, instance);
  const zones = [test.claimZone ?? instance.Placement?.AvailabilityZone ?? ""];
  const claims = new Map(policy.pins.map(({ claim }) => [claim ?? "", { zones }]));
  const facts = factsOf(policy, test, instance);
  const [plan] = planFleet(policy, [{ node, facts }], claims, TEST_TIME).nodes;
  return new Comparison(policy, test, plan as NodePlan).mismatches();
}

function instanceOf({ instance, node, tags }: RuleTest): Instance {
  const given = Object.entries(tags.instance).map(([Key, Value]) => ({ Key, Value }));
  return {
    ...DEFAULT_INSTANCE,
    ...(node.name !== undefined && { PrivateDnsName: node.name }),
    ...instance,
    Placement: { AvailabilityZone: DEFAULT_ZONE, ...instance.Placement },
    Tags: given,
  };
}

/** A Ready node with the labels that the cloud controller gives it. */
function nodeOf(policy: Policy, { node, expect }: RuleTest, instance: Instance): NodeView {
  const zone = instance.Placement?.AvailabilityZone ?? "";
  const { name = instance.PrivateDnsName ?? "", annotations, taints = [], info, age = 0 } = node;
  const labels = {
    "topology.kubernetes.io/zone": zone,
    [REGION_LABEL]: /^.+?-\d+/.exec(zone)?.[0] ?? "",
    [INSTANCE_TYPE_LABEL]: instance.InstanceType ?? "",
    ...node.labels,
  };
  const gate: Taint = { key: policy.gate.taint, effect: "NoSchedule" };
  const needsGate = expect.gate !== undefined && !taints.some(({ key }) => key === gate.key);
  const creationTimestamp = new Date(TEST_TIME - age).toISOString();
  return viewNode({
    metadata: { name, uid: name, creationTimestamp, labels, annotations },
    spec: {
      providerID: `aws:///${zone}/${instance.InstanceId}`,
      taints: needsGate ? [...taints, gate] : taints,
    },
    status: { conditions: [{ type: "Ready", status: "True" }], nodeInfo: info },
  });
}

/** The instance has one volume and one network interface. */
function factsOf(policy: Policy, { items, tags }: RuleTest, instance: Instance): Facts {
  const attached = policy.needs.attached.map((kind) => [
    kind,
    [resourceFacts(policy, kind, tagList(tags[kind]))],
  ]);
  return { ...factsFrom(policy, instance, items), attached: Object.fromEntries(attached) };
}

class Comparison {
  private readonly policy: Policy;
  private readonly test: RuleTest;
  private readonly plan: NodePlan;

  constructor(policy: Policy, test: RuleTest, plan: NodePlan) {
    this.policy = policy;
    this.test = test;
    this.plan = plan;
  }

  mismatches(): Mismatch[] {
    const { labels, annotations } = this.test.expect;
    return [
      ...this.keys("label", "label", labels, this.plan.after.labels),
      ...this.keys("annotation", "annotation", annotations, this.plan.after.annotations),
      ...this.taints(),
      ...this.gate(),
      ...RESOURCE_KINDS.flatMap((kind) => this.tags(kind)),
      ...this.skips(),
    ];
  }

  private keys(
    target: Target,
    noun: string,
    wanted: ExpectedKeys = {},
    found: StringMap,
  ): Mismatch[] {
    return Object.entries(wanted).flatMap(([key, expected]) => {
      const actual = own(found, key) ?? null;
      if (actual === expected) return [];
      return { subject: `${noun} ${key}`, expected, actual, because: this.causes(target, key) };
    });
  }

  /** The list is whole, so a taint that is not expected must be absent. The gate is judged apart. */
  private taints(): Mismatch[] {
    const { taints } = this.test.expect;
    if (!taints) return [];
    const byId = (list: readonly Taint[]): StringMap =>
      Object.fromEntries(
        list
          .filter(({ key }) => key !== this.policy.gate.taint)
          .map((taint) => [taintId(taint), formatTaint(taint)]),
      );
    const found = byId(this.plan.after.taints);
    const unexpected = Object.fromEntries(Object.keys(found).map((id) => [id, null]));
    return this.keys("taint", "taint", { ...unexpected, ...byId(taints) }, found);
  }

  private gate(): Mismatch[] {
    const { gate: expected } = this.test.expect;
    const actual = isGated(this.policy, this.plan.after) ? "held" : "open";
    if (expected === undefined || expected === actual) return [];
    const blockers = this.plan.skips.filter(({ target }) => target === "taint");
    const because = [...this.outsideSelector(), ...blockers.map(explainSkip)];
    return [{ subject: "gate", expected, actual, because }];
  }

  private tags(kind: ResourceKind): Mismatch[] {
    const changes = this.plan.tags.flatMap((plan) => (plan.kind === kind ? plan.changes : []));
    const found = applyToMap(this.test.tags[kind], changes);
    return this.keys("tag", `${NOUNS[kind]} tag`, this.test.expect.ec2_tags?.[kind], found);
  }

  private skips(): Mismatch[] {
    const { skips } = this.test.expect;
    if (!skips) return [];
    const listOf = (reasons: Reason[]): string | null =>
      [...new Set(reasons)].sort(compareText).join(", ") || null;
    const [expected, actual] = [listOf(skips), listOf(this.plan.skips.map(({ reason }) => reason))];
    const because = this.plan.skips.map(explainSkip);
    return expected === actual ? [] : [{ subject: "skips", expected, actual, because }];
  }

  private causes(target: Target, key: string): string[] {
    const { proposals, changes, skips } = this.plan;
    // A taint whose effect could not be read is listed under its bare key.
    const concerns = (item: { target?: string; key?: string }): boolean =>
      item.target === target && (item.key === key || item.key === key.replace(/:\w+$/, ""));
    const said = new Set([
      ...this.outsideSelector(),
      ...proposals.filter(concerns).map(({ rule, outcome }) => `${rule}: ${describe(outcome)}`),
      ...skips.filter(concerns).map((skip) => `${skip.rule ?? "skipped"}: ${describeWhy(skip)}`),
    ]);
    if (said.size > 0) return [...said];
    const change = changes.find(concerns);
    if (change) return [`${change.rule}: ${change.after === undefined ? "removes" : "sets"} it`];
    const isPin = target === "label" && this.policy.pins.some((pin) => pin.key === key);
    return [isPin ? "the node is not eligible for the pin" : "no rule sets it"];
  }

  private outsideSelector(): string[] {
    return isManaged(this.policy, this.plan.node) ? [] : ["the node is outside node_selector"];
  }
}

function describe(outcome: Outcome): string {
  if (outcome.kind === "value") return `gives ${JSON.stringify(outcome.value)}`;
  return outcome.kind === "unset" ? outcome.message : describeWhy(outcome);
}

function describeWhy({ reason, message }: Skip): string {
  return `${message} (${reason})`;
}

function explainSkip(skip: Skip): string {
  return `${describeSkip(skip)} (${skip.reason})`;
}
