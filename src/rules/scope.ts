/** What rules may see of a node and its facts, and which of it is not known yet. */
import { own, without, type StringMap } from "../base/maps.ts";
import { hasKept, hasKeptTags } from "../facts/carry-over.ts";
import {
  capacityTypeOf,
  fieldsFrom,
  groupTagsOf,
  isHiddenTag,
  type Facts,
} from "../facts/facts.ts";
import { autoScalingGroup } from "../facts/sources/auto-scaling-group.ts";
import { RELATED_SOURCES } from "../facts/sources/index.ts";
import { unknown, type Outcome, type Why } from "../model/outcome.ts";
import type { Evaluator, Keys, Policy, Reads, Scope } from "../model/policy.ts";
import type { Fields } from "../model/shapes.ts";
import type { TagSet } from "./from-tags.ts";

export interface RuleContext {
  policy: Policy;
  facts: Facts;
  scope: Scope;
  /** Why the tags are unknown, if they are. */
  unknownTags: Why | undefined;
  /** Labels whose value is still to come. `all` means that unknown tags could set any key. */
  pendingLabels: Keys;
}

export function whyTagsUnknown(policy: Policy, facts: Facts): Why | undefined {
  if (!facts.instance || !hasKeptTags(facts, policy)) return gapOf(facts);
  const { name } = autoScalingGroup;
  return policy.needs.reads[name] && whyUnread(facts, name);
}

/** The tags that rules see, or nothing while they are unknown. */
export function visibleTags(policy: Policy, facts: Facts): TagSet | undefined {
  if (!facts.instance || whyTagsUnknown(policy, facts)) return undefined;
  const group = policy.needs.reads[autoScalingGroup.name] && groupTagsOf(facts);
  const { tags: ofInstance } = facts.instance;
  const tags = group
    ? { ...without(ofInstance, (key) => Object.hasOwn(group, key)), ...group }
    : ofInstance;
  return {
    tags: without(tags, (key) => isHiddenTag(policy, key)),
    describe(key: string): string {
      if (!group) return `tag ${key}`;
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
  const { instance } = facts;
  const sources: Record<string, Fields | undefined> = { instance: instance?.fields };
  for (const name in facts.related) sources[name] = fieldsFrom(facts, name);
  return {
    sources,
    tags,
    node,
    capacityType: instance ? capacityTypeOf(instance) : "",
    cluster: policy.clusterName ?? instance?.cluster,
    machine: { type: instance?.type ?? "", isWindows: instance?.isWindows ?? false },
  };
}

/** Evaluates a rule, unless it reads something unknown, which must not be taken for absent. */
export function evaluate(rule: Evaluator, context: RuleContext): Outcome {
  const why = whyUnknown(rule.reads, context);
  return why ? unknown(why) : rule.evaluate(context.scope);
}

export function gapOf(facts: Facts): Why {
  return facts.gap ?? { reason: "not-found", message: "the facts have not been read" };
}

export function whyUnknown(reads: Reads, context: RuleContext): Why | undefined {
  const { policy, facts, unknownTags, pendingLabels } = context;
  const readsInstance = reads.instance || (reads.cluster && !policy.clusterName);
  if ((readsInstance && !facts.instance) || !hasKept(facts, reads)) return gapOf(facts);
  for (const { name } of RELATED_SOURCES) {
    const why = reads[name] && whyUnread(facts, name);
    if (why) return why;
  }
  if (reads.tags && unknownTags) return unknownTags;
  const { labels, annotations } = reads;
  if (pendingLabels === "all") return (labels ?? annotations) && unknownTags;
  if (!labels || pendingLabels.size === 0) return undefined;
  const pending = [...pendingLabels].find((key) => labels === "all" || covers(key, labels));
  return pending === undefined
    ? undefined
    : { reason: "label-pending", message: `waiting for the label ${pending}` };
}

/** A pending key that ends in `*` stands for all that a rule with `name_suffix` can set. */
function covers(pending: string, keys: ReadonlySet<string>): boolean {
  if (!pending.endsWith("*")) return keys.has(pending);
  return [...keys].some((key) => key.startsWith(pending.slice(0, -1)));
}

function whyUnread(facts: Facts, source: string): Why | undefined {
  const reading = facts.related?.[source];
  if (!reading) return gapOf(facts);
  return reading.state === "unknown" ? reading.why : undefined;
}
