/** Entries with `name_suffix`, whose key is the fixed name followed by an expression's result. */
import { splitTaintId } from "../model/changes.ts";
import { annotationKeyProblem, CAPACITY_TYPE_LABEL, keyProblem } from "../model/keys.ts";
import { invalid, refused, withImplied, type Outcome, type Proposal } from "../model/outcome.ts";
import {
  ruleMayWrite,
  type Evaluator,
  type NodeTarget,
  type Policy,
  type Rule,
} from "../model/policy.ts";
import { taintId } from "../model/taints.ts";
import { whyReserved } from "./from-tags.ts";
import { evaluate, type RuleContext } from "./scope.ts";

/**
 * Where the suffix gives no key, the proposal's key ends in `*`, and the keys that the rule may have
 * set before are kept or removed as that proposal's outcome says.
 */
export function suffixProposals(
  target: NodeTarget,
  rule: Rule,
  suffix: Evaluator,
  context: RuleContext,
  owned: readonly string[],
): Proposal[] {
  const { key: fixed, effect } = splitTaintId(rule.key);
  const propose = (key: string, outcome: Outcome): Proposal => ({
    target,
    key: effect ? taintId({ key, effect }) : key,
    rule: rule.name,
    source: rule,
    outcome,
  });
  const keyless = (outcome: Outcome): Proposal[] =>
    withImplied(propose(`${fixed}*`, outcome), owned, (key) => ruleMayWrite(rule, key));

  const outcome = evaluate(rule, context);
  if (outcome.kind === "unset" || outcome.kind === "unknown") return keyless(outcome);
  const ending = suffix.evaluate(context.scope);
  if (ending.kind !== "value") return keyless(ending);

  const key = fixed + ending.value;
  const problem = suffixProblem(target, key, ending.value);
  if (problem) return keyless(invalid("invalid-key", problem));
  const reservation = whyOutOfReach(context.policy, target, key);
  return [propose(key, reservation ? refused("", "reserved-key", reservation) : outcome)];
}

function suffixProblem(target: NodeTarget, key: string, suffix: string): string | undefined {
  // With a slash, the suffix could move the key into a domain that the config does not name.
  const problem = suffix.includes("/")
    ? "a suffix may not hold a slash"
    : (target === "annotation" ? annotationKeyProblem : keyProblem)(key);
  return problem && `the suffix ${JSON.stringify(suffix.slice(0, 80))} makes a bad key: ${problem}`;
}

/** A suffix often comes from a tag, so it may not reach the keys that tags may not, nor these two. */
function whyOutOfReach(policy: Policy, target: NodeTarget, key: string): string | undefined {
  if (target === "taint" && key === policy.gate.taint) return "the key is the gate";
  if (target === "label" && key === CAPACITY_TYPE_LABEL) return "the key is built in";
  return whyReserved(policy, target, key);
}
