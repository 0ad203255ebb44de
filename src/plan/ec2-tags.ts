/** The planner's part for `ec2_tags`: what to change on the instance and what is attached to it. */
import { own } from "../base/maps.ts";
import { isInputTag, isNodeOf, type Facts, type Resource } from "../facts/facts.ts";
import { applyToMap, RECORD_RULE, type Change } from "../model/changes.ts";
import type { NodeView } from "../model/node.ts";
import {
  invalid,
  resolveKeys,
  withImplied,
  type Proposal,
  type Skip,
  type Why,
  type Winner,
} from "../model/outcome.ts";
import {
  RESOURCE_KINDS,
  writesTag,
  type AttachedKind,
  type Policy,
  type ResourceKind,
  type TagRule,
} from "../model/policy.ts";
import {
  describeUnreadable,
  formatTagRecord,
  isRecordKey,
  parseTagRecord,
  recordTag,
} from "../model/record.ts";
import {
  isOwnershipTag,
  MAX_TAG_VALUE_LENGTH,
  MAX_TAGS,
  metadataTagKeyProblem,
  tagKeyProblem,
} from "../model/tag-keys.ts";
import { tagProposals, type TagProposal } from "../rules/ec2-tags.ts";
import { identityMismatch } from "../rules/proposals.ts";
import type { RuleContext } from "../rules/scope.ts";
import { converge } from "./converge.ts";

export type TagChange = Change<"tag">;

export interface TagPlan {
  kind: ResourceKind;
  id: string;
  /** These include the change to the ownership tag. */
  changes: TagChange[];
  skips: Skip[];
}

export interface TagStep {
  action: "create" | "delete";
  changes: TagChange[];
}

export function planTags(
  context: RuleContext,
  node: NodeView,
): { plans: TagPlan[]; proposals: Proposal[] } {
  const { policy, facts } = context;
  const { instance } = facts;
  // Facts that were trimmed for another policy cannot say whose a tag is.
  if (!instance || facts.trimmedFor) return { plans: [], proposals: [] };
  const resources = resourcesOf(facts).filter(
    ({ kind, resource }) =>
      policy.ec2Tags.some((rule) => rule.resources.includes(kind)) || hasRecord(policy, resource),
  );
  if (resources.length === 0) return { plans: [], proposals: [] };
  if (!isNodeOf(instance, node.name)) {
    const skips: Skip[] = [{ target: "tag", ...identityMismatch(node, instance.id) }];
    return { plans: [{ kind: "instance", id: instance.id, changes: [], skips }], proposals: [] };
  }

  const proposals = tagProposals(context);
  const plans = resources.map(({ kind, resource }) => {
    const applicable = proposals
      .filter(({ source }) => source.resources.includes(kind))
      .map((proposal) =>
        kind === "instance" && instance.hasMetadataTags ? underMetadataRules(proposal) : proposal,
      );
    return planResource(policy, kind, resource, applicable, policy.prunes && !facts.gap);
  });
  return {
    plans: plans.filter(({ changes, skips }) => changes.length + skips.length > 0),
    proposals,
  };
}

/** Removes all that the records list from the instance and what is attached to it. */
export function planTagRemoval(policy: Policy, node: NodeView, facts: Facts): TagPlan[] {
  if (!facts.instance || !isNodeOf(facts.instance, node.name)) return [];
  return resourcesOf(facts)
    .filter(({ resource }) => hasRecord(policy, resource))
    .map(({ kind, resource }) => planResource(policy, kind, resource, [], true));
}

export function mayStillBeTagged(policy: Policy, facts: Facts, kind: AttachedKind): boolean {
  const found = facts.attached?.[kind];
  // An answer that leaves out a resource says nothing of its tags.
  if (!found || found.length < (facts.instance?.attachedIds?.[kind].length ?? 0)) return true;
  return found.some((resource) => hasRecord(policy, resource));
}

/** The calls that make `changes`. In this order the record lists, at every moment, each tag that we created. */
export function tagSteps(changes: readonly TagChange[]): TagStep[] {
  const removals = changes.filter(({ after }) => after === undefined);
  const steps: TagStep[] = [
    { action: "delete", changes: removals.filter(({ key }) => !isRecordKey(key)) },
    { action: "create", changes: changes.filter(({ after }) => after !== undefined) },
    { action: "delete", changes: removals.filter(({ key }) => isRecordKey(key)) },
  ];
  return steps.filter((step) => step.changes.length > 0);
}

/** The facts once `plan` has been carried out. */
export function applyTagPlan(facts: Facts, { kind, id, changes }: TagPlan): Facts {
  const apply = <R extends Resource>(resource: R): R => {
    if (resource.id !== id) return resource;
    const tags = applyToMap(resource.tags, changes);
    const growth = Object.keys(tags).length - Object.keys(resource.tags).length;
    return { ...resource, tags, tagCount: resource.tagCount + growth };
  };
  if (kind === "instance") return { ...facts, instance: facts.instance && apply(facts.instance) };
  return { ...facts, attached: { ...facts.attached, [kind]: facts.attached?.[kind]?.map(apply) } };
}

function planResource(
  policy: Policy,
  kind: ResourceKind,
  { id, tags, tagCount }: Resource,
  proposals: readonly TagProposal[],
  prunes: boolean,
): TagPlan {
  const plan: TagPlan = { kind, id, changes: [], skips: [] };
  const recordKey = recordTag(policy.owner);
  const stored = own(tags, recordKey);
  const recorded = parseTagRecord(stored);
  if (typeof recorded === "string") {
    plan.skips.push({
      target: "tag",
      reason: "unreadable-record",
      message: describeUnreadable(recordKey, recorded),
    });
    if (recorded === "newer") return plan;
  }
  const before = (typeof recorded === "string" ? [] : recorded).filter(
    (key) => Object.hasOwn(tags, key) && mayOwn(policy, kind, key),
  );
  const keepingCopies = (proposal: TagProposal): Proposal[] =>
    proposal.source.copies === "prefix" && proposal.outcome.kind === "unknown"
      ? withImplied(proposal, before, (key) => writesTag(proposal.source, key))
      : [proposal];
  const noun = NOUNS[kind];
  const veto = (key: string, winner: Winner, owned: ReadonlySet<string>): Why | undefined => {
    if (Object.hasOwn(tags, key)) {
      if (owned.has(key) || (winner.source as TagRule).overwrite) return undefined;
      const message = `someone else set this tag on the ${noun}; overwrite: true would replace it`;
      return { reason: "foreign-tag", message };
    }
    // The record takes one of the places too.
    const count = tagCount + owned.size - new Set(before).size + (stored === undefined ? 1 : 0);
    if (count >= MAX_TAGS)
      return { reason: "tag-limit", message: `the ${noun} is at EC2's limit of ${MAX_TAGS} tags` };
    return (formatTagRecord([...owned, key]) ?? "").length > MAX_TAG_VALUE_LENGTH
      ? { reason: "tag-limit", message: `${recordKey} has no room to list the key` }
      : undefined;
  };
  const { changes, owned, skips } = converge({
    target: "tag",
    current: tags,
    resolutions: resolveKeys(proposals.flatMap(keepingCopies)),
    owned: before,
    mayRemove: () => prunes,
    veto,
  });
  const after = formatTagRecord(owned);
  if (after !== stored && (prunes || changes.length > 0))
    changes.push({ target: "tag", key: recordKey, before: stored, after, rule: RECORD_RULE });
  return { kind, id, changes, skips: [...plan.skips, ...skips] };
}

/**
 * Whoever can tag a resource can forge its record. So the record is not believed about a tag that
 * says where the resource belongs, nor about one that rules read and do not write.
 */
function mayOwn(policy: Policy, kind: ResourceKind, key: string): boolean {
  if (isOwnershipTag(key) || tagKeyProblem(key)) return false;
  if (kind !== "instance" || !isInputTag(policy, key)) return true;
  return policy.ec2Tags.some((rule) => rule.resources.includes(kind) && writesTag(rule, key));
}

export const NOUNS: Readonly<Record<ResourceKind, string>> = {
  instance: "instance",
  volumes: "volume",
  network_interfaces: "network interface",
};

function resourcesOf({ instance, attached }: Facts): { kind: ResourceKind; resource: Resource }[] {
  return RESOURCE_KINDS.flatMap((kind) => {
    const resources = kind === "instance" ? instance && [instance] : attached?.[kind];
    return (resources ?? []).map((resource) => ({ kind, resource }));
  });
}

function hasRecord(policy: Policy, { tags }: Resource): boolean {
  return Object.hasOwn(tags, recordTag(policy.owner));
}

function underMetadataRules(proposal: TagProposal): TagProposal {
  const problem = proposal.outcome.kind === "value" && metadataTagKeyProblem(proposal.key);
  return problem ? { ...proposal, outcome: invalid("invalid-key", problem) } : proposal;
}
