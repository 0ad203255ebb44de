/** Every rule's claim on one node, in order of precedence, checked against what may be written. */
import { isNodeOf, type Facts } from "../facts/facts.ts";
import { taintValues } from "../model/changes.ts";
import { cleanLabelValue, kubeletMaySetLabel, labelValueProblem } from "../model/keys.ts";
import { own, type NodeView, type StringMap } from "../model/node.ts";
import {
  invalid,
  unknown,
  unset,
  valueOf,
  type Claim,
  type Outcome,
  type Verdict,
  type Warning,
  type Why,
} from "../model/outcome.ts";
import type { NodeTarget, Policy, Rule } from "../model/policy.ts";
import { isRecordKey, type NodeRecord } from "../model/record.ts";
import { capacityTypeRule, eniConfigRules } from "./built-ins.ts";
import { claimsFromTags, readsFromTags, tagsCouldSet } from "./from-tags.ts";
import {
  buildScope,
  evaluate,
  gapOf,
  labelsToCome,
  visibleTags,
  without,
  type Sight,
} from "./scope.ts";

const NEW_NODE_MS = 2 * 60_000;

export interface Situation {
  policy: Policy;
  node: NodeView;
  facts: Facts;
  now: number;
  record: NodeRecord;
}

export function isGated(policy: Policy, node: NodeView): boolean {
  return node.taints.some(({ key }) => key === policy.gate.taint);
}

/** Whether the node is taken to run pods already, which a change could disturb. */
export function isInService({ policy, node, now }: Situation): boolean {
  return (
    node.createdAt !== undefined && now - node.createdAt >= NEW_NODE_MS && !isGated(policy, node)
  );
}

export function identityMismatch(node: NodeView, instanceId: string): Why {
  return {
    reason: "identity-mismatch",
    message: `the name ${node.name} is neither the id nor the private host name of ${instanceId}`,
  };
}

/** Labels are settled first, because every other rule sees their result. */
export class Claims {
  readonly warnings: Warning[] = [];
  readonly #situation: Situation;
  readonly #fromTags: Claim[];
  readonly #current: Record<NodeTarget, StringMap>;
  #sight: Sight;

  constructor(situation: Situation) {
    const { policy, node, facts, record } = situation;
    const tags = visibleTags(policy, facts);
    this.#situation = situation;
    this.#fromTags = tags ? claimsFromTags(policy, tags, this.warnings) : [];
    this.#current = {
      label: node.labels,
      annotation: node.annotations,
      taint: taintValues(node.taints),
    };

    // A rule that saw its own output would never settle.
    const { reads } = policy.needs;
    const seen = {
      name: node.name,
      labels: reads.labels ? this.#unwritten("label", policy.labels, record.labels) : {},
      annotations: reads.annotations
        ? this.#unwritten("annotation", policy.annotations, record.annotations)
        : {},
    };
    const tagsDecide = readsFromTags(policy.fromTags);
    this.#sight = {
      policy,
      facts,
      scope: buildScope(policy, facts, tags?.tags ?? {}, seen),
      tagsKnown: tags !== undefined,
      pendingLabels: tagsDecide && !tags ? "all" : labelsToCome(node),
    };
  }

  /** What rules see. After `labelsSettled`, that includes the labels which label rules produce. */
  get sight(): Sight {
    return this.#sight;
  }

  current(target: NodeTarget): StringMap {
    return this.#current[target];
  }

  on(target: NodeTarget): Claim[] {
    const { policy } = this.#situation;
    const entries = { label: policy.labels, annotation: policy.annotations, taint: policy.taints };
    const claims = [
      ...this.#builtIns(target).map((rule) => this.#builtInClaim(target, rule)),
      ...this.#fromTags
        .filter((claim) => claim.target === target)
        .map((claim) => this.#tagClaim(claim)),
      ...entries[target].map((rule) => this.#claim(target, rule)),
    ];
    return target === "annotation" ? claims : claims.map((claim) => this.#writable(claim));
  }

  labelsSettled(labels: StringMap, verdicts: ReadonlyMap<string, Verdict>): void {
    const { scope, pendingLabels, policy } = this.#sight;
    if (!policy.needs.reads.labels) return;
    const undecided = [...verdicts].flatMap(([key, verdict]) => (verdict.undecided ? [key] : []));
    const stillPending = (keys: ReadonlySet<string>): Set<string> =>
      new Set([...undecided, ...[...keys].filter((key) => !verdicts.get(key)?.winner)]);
    this.#sight = {
      ...this.#sight,
      scope: {
        ...scope,
        node: { ...scope.node, labels: without(labels, (key) => this.#isPin(key)) },
      },
      pendingLabels: pendingLabels === "all" ? "all" : stillPending(pendingLabels),
    };
  }

  #builtIns(target: NodeTarget): Rule[] {
    const { policy, node, facts } = this.#situation;
    if (target === "label") return [capacityTypeRule(node, facts.instance)];
    return target === "annotation" ? eniConfigRules(policy, facts.instance, this.warnings) : [];
  }

  #claim(target: NodeTarget, rule: Rule): Claim {
    return { target, key: rule.key, rule: rule.name, outcome: evaluate(rule, this.#sight) };
  }

  #builtInClaim(target: NodeTarget, rule: Rule): Claim {
    const { policy, facts } = this.#situation;
    const mayBeOverridden = !this.#sight.tagsKnown && tagsCouldSet(policy, target, rule.key);
    const claim = this.#claim(target, rule);
    return mayBeOverridden ? { ...claim, outcome: unknown(gapOf(facts)) } : claim;
  }

  #tagClaim(claim: Claim): Claim {
    const { target, key, outcome } = claim;
    const present = own(this.#current[target as NodeTarget], key);
    const { policy, record } = this.#situation;
    if (outcome.kind === "refused" && outcome.reason === "protected-key" && present !== undefined) {
      // Hint tags for the autoscaler repeat keys that the kubelet sets, which is no fault.
      const isOurs = [...record.labels, ...record.annotations, ...record.taints].includes(key);
      if (!isOurs && present === outcome.wanted)
        return { ...claim, outcome: unset("the node has it already") };
    }
    if (outcome.kind !== "value" || target !== "taint" || !key.endsWith(":NoExecute")) return claim;
    if (
      policy.fromTags.evict ||
      present === cleanLabelValue(outcome.value) ||
      !isInService(this.#situation)
    ) {
      return claim;
    }
    const message = "NoExecute from a tag would evict running pods; from_tags.evict allows that";
    return { ...claim, outcome: invalid("would-evict", message) };
  }

  #writable(claim: Claim): Claim {
    if (claim.outcome.kind !== "value") return claim;
    const value = cleanLabelValue(claim.outcome.value);
    const problem = labelValueProblem(value);
    if (problem) return { ...claim, outcome: invalid("invalid-value", problem) };
    const withheld = claim.target === "label" ? this.#withheld(claim.key, value) : undefined;
    if (!withheld && value === claim.outcome.value) return claim;
    return { ...claim, outcome: withheld ?? valueOf(value) };
  }

  /** A label that a kubelet could not give itself must not be had by claiming another's instance. */
  #withheld(key: string, value: string): Outcome | undefined {
    const { node, facts } = this.#situation;
    if (kubeletMaySetLabel(key) || own(node.labels, key) === value) return undefined;
    if (!facts.instance) return unknown(gapOf(facts));
    if (!isNodeOf(facts.instance, node.name))
      return { kind: "invalid", ...identityMismatch(node, facts.instance.id) };
    if (node.createdAt !== undefined) return undefined;
    return unknown({
      reason: "left-to-controller",
      message: "NodeRestriction would reject the registration",
    });
  }

  #unwritten(
    target: "label" | "annotation",
    entries: readonly Rule[],
    recorded: readonly string[],
  ): StringMap {
    const fromTags = this.#fromTags.filter(
      (claim) => claim.target === target && claim.outcome.kind === "value",
    );
    const written = new Set(
      [...this.#builtIns(target), ...fromTags, ...entries].map(({ key }) => key),
    );
    return without(
      this.#current[target],
      (key) =>
        written.has(key) ||
        recorded.includes(key) ||
        (target === "label" ? this.#isPin(key) : isRecordKey(key)),
    );
  }

  #isPin(key: string): boolean {
    const { policy, record } = this.#situation;
    return policy.pins.some((pin) => pin.key === key) || record.pins.includes(key);
  }
}
