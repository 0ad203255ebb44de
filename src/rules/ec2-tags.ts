/** What each entry of `ec2_tags` proposes for one node. */
import { own, type StringMap } from "../base/maps.ts";
import { nodeGroup } from "../facts/sources/node-group.ts";
import { invalid, unset, valueOf, type Outcome, type Proposal } from "../model/outcome.ts";
import { writesTag, type Evaluator, type TagRule } from "../model/policy.ts";
import { isReservedTag, tagKeyProblem, tagValueProblem } from "../model/tag-keys.ts";
import { evaluate, type RuleContext } from "./scope.ts";

export interface TagProposal extends Proposal {
  source: TagRule;
}

/** The condition of every `from_node_group` rule. */
export const HAS_NODE_GROUP: Evaluator = {
  reads: { [nodeGroup.name]: new Set(["tags"]) },
  evaluate: ({ sources }) =>
    sources[nodeGroup.name] ? valueOf("true") : unset("the node is in no managed node group"),
};

export function tagProposals(context: RuleContext): TagProposal[] {
  return context.policy.ec2Tags.flatMap((rule) => {
    const outcome = evaluate(rule, context);
    const outcomes: [string, Outcome][] =
      rule.copies && outcome.kind === "value"
        ? copies(rule, (context.scope.sources[nodeGroup.name]?.tags ?? {}) as StringMap)
        : [[patternOf(rule), outcome]];
    return outcomes.map(([key, each]): TagProposal => {
      return { target: "tag", key, rule: rule.name, source: rule, outcome: writable(key, each) };
    });
  });
}

/** The rule's key as the config spells it. */
function patternOf({ key, copies: kind }: TagRule): string {
  return kind === "prefix" ? `${key}*` : key;
}

function copies(rule: TagRule, tags: StringMap): [string, Outcome][] {
  const keys = Object.keys(tags).filter((key) => writesTag(rule, key));
  if (keys.length === 0) return [[patternOf(rule), unset("the node group has no such tag")]];
  // eksctl and CloudFormation put reserved tags on every group, so these are not worth a report.
  return keys.map((key) => [
    key,
    isReservedTag(key) ? unset("a reserved tag is never copied") : valueOf(own(tags, key) ?? ""),
  ]);
}

function writable(key: string, outcome: Outcome): Outcome {
  if (outcome.kind !== "value") return outcome;
  // Space around a value may not survive the reply's XML, and the tag would then never settle.
  const value = outcome.value.trim();
  const [badKey, badValue] = [tagKeyProblem(key), tagValueProblem(value)];
  if (badKey) return invalid("invalid-key", badKey);
  return badValue ? invalid("invalid-value", badValue) : valueOf(value);
}
