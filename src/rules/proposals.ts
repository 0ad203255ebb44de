/** Every rule's proposal for one node, in order of precedence, checked against what may be written. */
import { own, pick, without, type StringMap } from "../base/maps.ts";
import { isNodeOf, type Facts } from "../facts/facts.ts";
import { applyToMap, splitTaintId, taintValues, type Change } from "../model/changes.ts";
import { isRepeat, isUndo, readHistory } from "../model/history.ts";
import { cleanLabelValue, kubeletMaySetLabel, labelValueProblem } from "../model/keys.ts";
import { isInService, labelsToCome, type NodeMoment } from "../model/node-state.ts";
import { infoOf, type NodeView } from "../model/node.ts";
import {
  invalid,
  unknown,
  unset,
  valueOf,
  withImplied,
  type Proposal,
  type Outcome,
  type Resolution,
  type Warning,
  type Why,
} from "../model/outcome.ts";
import {
  includesKey,
  ruleMayWrite,
  type Keys,
  type NodeTarget,
  type Rule,
} from "../model/policy.ts";
import { isRecordKey, type NodeRecord } from "../model/record.ts";
import { capacityTypeRule, eniConfigRules } from "./built-ins.ts";
import { proposalsFromTags, readsFromTags, tagsCouldSet } from "./from-tags.ts";
import {
  buildScope,
  evaluate,
  gapOf,
  visibleTags,
  whyTagsUnknown,
  type RuleContext,
} from "./scope.ts";
import { suffixProposals } from "./suffix.ts";

export interface PlanInput extends NodeMoment {
  facts: Facts;
  /** The config is empty although the fleet shows that it had rules, so no gate may open. */
  isConfigLost?: boolean;
  record: NodeRecord;
}

export function identityMismatch(node: NodeView, instanceId: string): Why {
  return {
    reason: "identity-mismatch",
    message: `the name ${node.name} is neither the id nor the private host name of ${instanceId}`,
  };
}

/** Labels are resolved first, because the other rules see the result. */
export class Proposals {
  readonly warnings: Warning[] = [];
  readonly #input: PlanInput;
  readonly #fromTags: Proposal[];
  readonly #current: Record<NodeTarget, StringMap>;
  #context: RuleContext;

  constructor(input: PlanInput) {
    const { policy, node, facts, record } = input;
    const tags = visibleTags(policy, facts);
    this.#input = input;
    this.#fromTags = tags ? proposalsFromTags(policy, tags, this.warnings, node) : [];
    this.#current = {
      label: node.labels,
      annotation: node.annotations,
      taint: taintValues(node.taints),
    };

    // A rule that saw its own output would never settle.
    const { reads } = policy.needs;
    const seen = {
      name: node.name,
      labels: this.#unwritten("label", policy.labels, record.labels),
      annotations: this.#unwritten("annotation", policy.annotations, record.annotations),
      info: reads.nodeInfo ? infoOf(node) : {},
    };
    const tagsDecide = readsFromTags(policy.fromTags);
    this.#context = {
      policy,
      facts,
      scope: buildScope(policy, facts, tags?.tags ?? {}, seen),
      unknownTags: whyTagsUnknown(policy, facts),
      pendingLabels: tagsDecide && !tags ? "all" : labelsToCome(node),
    };
  }

  /** What rules see. After `labelsResolved`, that includes the labels which label rules produce. */
  get context(): RuleContext {
    return this.#context;
  }

  current(target: NodeTarget): StringMap {
    return this.#current[target];
  }

  on(target: NodeTarget): Proposal[] {
    const { policy } = this.#input;
    const entries = { label: policy.labels, annotation: policy.annotations, taint: policy.taints };
    const proposals = [
      ...this.#builtIns(target).map((rule) => this.#builtInProposal(target, rule)),
      ...this.#unknownTagProposals(target),
      ...this.#fromTags
        .filter((proposal) => proposal.target === target)
        .map((proposal) => this.#tagProposal(proposal)),
    ];
    for (const rule of entries[target]) {
      if (rule.suffix)
        proposals.push(
          ...suffixProposals(target, rule, rule.suffix, this.#context, this.#owned(target)),
        );
      else proposals.push(this.#propose(target, rule));
    }
    return target === "annotation"
      ? proposals
      : proposals.map((proposal) => this.#writable(proposal));
  }

  labelsResolved(changes: readonly Change[], resolutions: ReadonlyMap<string, Resolution>): void {
    const { scope, pendingLabels, policy } = this.#context;
    const read = policy.needs.reads.labels;
    if (!read) return;
    const labels = applyToMap(
      onlyRead(this.#current.label, read),
      changes.filter(({ key }) => includesKey(read, key)),
    );
    const undecided = [...resolutions.keys()].filter((key) => resolutions.get(key)?.undecided);
    const stillPending = (keys: ReadonlySet<string>): Set<string> =>
      new Set([...undecided, ...[...keys].filter((key) => !resolutions.get(key)?.winner)]);
    this.#context = {
      ...this.#context,
      scope: {
        ...scope,
        node: { ...scope.node, labels: without(labels, (key) => this.#isPin(key)) },
      },
      pendingLabels: pendingLabels === "all" ? "all" : stillPending(pendingLabels),
    };
  }

  #builtIns(target: NodeTarget): Rule[] {
    const { policy, node, facts } = this.#input;
    if (target === "label") return [capacityTypeRule(node, facts.instance)];
    return target === "annotation" ? eniConfigRules(policy, facts.instance, this.warnings) : [];
  }

  #propose(target: NodeTarget, rule: Rule): Proposal {
    const outcome = evaluate(rule, this.#context);
    return { target, key: rule.key, rule: rule.name, source: rule, outcome };
  }

  #builtInProposal(target: NodeTarget, rule: Rule): Proposal {
    const { policy, unknownTags } = this.#context;
    const mayBeOverridden = unknownTags && tagsCouldSet(policy, target, rule.key);
    const proposal = this.#propose(target, rule);
    return mayBeOverridden ? { ...proposal, outcome: unknown(unknownTags) } : proposal;
  }

  /** While the group's tags are unknown, each key that they could set waits for them. */
  #unknownTagProposals(target: NodeTarget): Proposal[] {
    const { policy, facts, unknownTags } = this.#context;
    const { lists, prefixes } = policy.fromTags;
    const isSpelt =
      (lists && target !== "annotation") || prefixes.some((prefix) => prefix.target === target);
    if (!facts.instance || !unknownTags || !isSpelt) return [];
    const proposal = { target, key: "*", rule: "from_tags", outcome: unknown(unknownTags) };
    return withImplied(proposal, this.#owned(target), (key) =>
      tagsCouldSet(policy, target, target === "taint" ? splitTaintId(key).key : key),
    );
  }

  #owned(target: NodeTarget): readonly string[] {
    const current = this.#current[target];
    return this.#input.record[`${target}s`].filter((key) => Object.hasOwn(current, key));
  }

  #tagProposal(proposal: Proposal): Proposal {
    const { target, key, outcome } = proposal;
    const present = own(this.#current[target as NodeTarget], key);
    const { policy, record } = this.#input;
    if (outcome.kind === "refused" && outcome.reason === "protected-key" && present !== undefined) {
      // Hint tags for the autoscaler repeat keys that the kubelet sets, which is no fault.
      const isOurs = [...record.labels, ...record.annotations, ...record.taints].includes(key);
      if (!isOurs && present === outcome.wanted)
        return { ...proposal, outcome: unset("the node has it already") };
    }
    if (outcome.kind !== "value" || target !== "taint" || !key.endsWith(":NoExecute"))
      return proposal;
    if (
      policy.fromTags.evict ||
      present === cleanLabelValue(outcome.value) ||
      !isInService(this.#input)
    ) {
      return proposal;
    }
    // Putting back a taint that the controller itself removed is never refused.
    const history = readHistory(this.#input.node, policy.owner, this.#input.now);
    const change = { target, key, before: present, after: cleanLabelValue(outcome.value) };
    if (isUndo(history, change) || isRepeat(history, change)) return proposal;
    const message = "NoExecute from a tag would evict running pods; from_tags.evict allows that";
    return { ...proposal, outcome: invalid("would-evict", message) };
  }

  #writable(proposal: Proposal): Proposal {
    if (proposal.outcome.kind !== "value") return proposal;
    const value = cleanLabelValue(proposal.outcome.value);
    const problem = labelValueProblem(value);
    if (problem) return { ...proposal, outcome: invalid("invalid-value", problem) };
    const withheld = proposal.target === "label" ? this.#withheld(proposal.key, value) : undefined;
    if (!withheld && value === proposal.outcome.value) return proposal;
    return { ...proposal, outcome: withheld ?? valueOf(value) };
  }

  /** A kubelet must not gain a label that it may not set by claiming another node's instance. */
  #withheld(key: string, value: string): Outcome | undefined {
    const { node, facts } = this.#input;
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
    const read = this.#input.policy.needs.reads[`${target}s`];
    if (!read) return {};
    const fromTags = this.#fromTags.filter(
      (proposal) => proposal.target === target && proposal.outcome.kind === "value",
    );
    const written = new Set([...this.#builtIns(target), ...fromTags].map(({ key }) => key));
    return without(
      onlyRead(this.#current[target], read),
      (key) =>
        written.has(key) ||
        entries.some((rule) => ruleMayWrite(rule, key)) ||
        recorded.includes(key) ||
        (target === "label" ? this.#isPin(key) : isRecordKey(key)),
    );
  }

  #isPin(key: string): boolean {
    const { policy, record } = this.#input;
    return policy.pins.some((pin) => pin.key === key) || record.pins.includes(key);
  }
}

/** Rules mostly name a few keys, and then the rest of a large map need not be copied. */
function onlyRead(map: StringMap, read: Keys): StringMap {
  return read === "all" ? map : pick(map, read);
}
