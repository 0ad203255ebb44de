/** What rules may see of a node and its facts, and which of it is not known yet. */
import { own, without, type StringMap } from "../base/maps.ts";
import { capacityTypeOf, writtenTagKeys, type Facts, type InstanceFacts } from "../facts/facts.ts";
import { unknown, type Outcome, type Why } from "../model/outcome.ts";
import type { Evaluator, Keys, Policy, Reads, Scope } from "../model/policy.ts";
import type { TagSet } from "./from-tags.ts";
import { NO_SPOT_REQUEST } from "./paths.ts";

const SPOT_DENIED: Why = {
  reason: "spot-denied",
  message: "the role lacks ec2:DescribeSpotInstanceRequests",
};

export interface RuleContext {
  policy: Policy;
  facts: Facts;
  scope: Scope;
  tagsKnown: boolean;
  /** Labels whose value is still to come. `all`: unknown tags could be writing any key. */
  pendingLabels: Keys;
}

/** The tags that rules see, or nothing while they are unknown. */
export function visibleTags(policy: Policy, { instance, groupTags }: Facts): TagSet | undefined {
  const readsGroup = policy.needs.groupTags && instance?.group !== undefined;
  if (!instance || (readsGroup && !groupTags)) return undefined;
  const group = groupTags ?? {};
  const isWritten = writtenTagKeys(policy, instance.tags);
  const launchCopies = without(instance.tags, (key) => Object.hasOwn(group, key));
  return {
    tags: without({ ...launchCopies, ...group }, isWritten),
    describe(key: string): string {
      if (!readsGroup) return `tag ${key}`;
      return own(group, key) === undefined
        ? `tag ${key} (the instance's own copy; its group has no such tag)`
        : `group tag ${key}`;
    },
  };
}

export function buildScope(
  policy: Policy,
  facts: Facts,
  tags: StringMap,
  node: Scope["node"],
): Scope {
  const { instance, spot, instanceType = {} } = facts;
  return {
    instance: instance?.fields ?? {},
    spot: typeof spot === "object" ? spot : NO_SPOT_REQUEST,
    instanceType,
    tags,
    node,
    capacityType: instance ? capacityTypeOf(instance) : "",
    cluster: policy.clusterName ?? instance?.cluster,
    machine: machineOf(instance),
  };
}

/** Evaluates a rule, unless it reads something unknown: unknown is not absent. */
export function evaluate(rule: Evaluator, context: RuleContext): Outcome {
  const why = whyUnknown(rule.reads, context);
  return why ? unknown(why) : rule.evaluate(context.scope);
}

export function gapOf(facts: Facts): Why {
  return facts.gap ?? { reason: "not-found", message: "the facts have not been read" };
}

function whyUnknown(
  reads: Reads,
  { policy, facts, tagsKnown, pendingLabels }: RuleContext,
): Why | undefined {
  if (
    ((reads.instance || (reads.cluster && !policy.clusterName)) && !facts.instance) ||
    (reads.spot && !facts.spot) ||
    (reads.instanceType && !facts.instanceType) ||
    (reads.tags && !tagsKnown)
  ) {
    return gapOf(facts);
  }
  if (reads.spot && facts.spot === "denied") return SPOT_DENIED;
  const { labels, annotations } = reads;
  if (pendingLabels === "all") return (labels ?? annotations) && gapOf(facts);
  if (!labels) return undefined;
  const pending = [...pendingLabels].find((key) => labels === "all" || labels.has(key));
  return pending === undefined
    ? undefined
    : { reason: "label-pending", message: `waiting for the label ${pending}` };
}

function machineOf(instance: InstanceFacts | undefined): Scope["machine"] {
  return { type: instance?.type ?? "", isWindows: instance?.isWindows ?? false };
}
