/** Shrinks a node's plan to what a command shows, so that the plans of 5,000 nodes fit in memory. */
import { DROPPED_RULE, type Change } from "../model/changes.ts";
import type { Proposal, Target } from "../model/outcome.ts";
import type { BrakedPlan } from "./disruption.ts";

export type CompactPlan = Omit<BrakedPlan, "proposals" | "preconditions" | "recheckAt">;

/** A removal also says which rules gave the key no value, and why. */
export type ExplainedChange<Kind = Target> = Change<Kind> & { because?: string };

/** Most nodes get the same changes as many others, and share one copy of each. */
export class PlanCompactor {
  /** By key, and then by the value that is set or removed. */
  readonly #changes = new Map<string, Map<string | undefined, ExplainedChange>>();

  compact({
    changes,
    held,
    tags,
    skips,
    warnings,
    disruptions,
    proposals,
  }: BrakedPlan): CompactPlan {
    const shrink = <Kind extends Target>(change: Change<Kind>): ExplainedChange<Kind> => {
      const because = change.rule === DROPPED_RULE ? whyDropped(change, proposals) : "";
      return this.shared(because ? { ...change, because } : change);
    };
    return {
      changes: changes.map(shrink),
      held: held.map(shrink),
      tags: tags.map((plan) => ({ ...plan, changes: plan.changes.map(shrink) })),
      skips,
      warnings,
      disruptions,
    };
  }

  shared<Kind extends Target>(change: ExplainedChange<Kind>): ExplainedChange<Kind> {
    const byValue = this.#changes.getOrInsertComputed(change.key, () => new Map());
    const value = change.after ?? change.before;
    const known = byValue.get(value);
    const isSame =
      known?.target === change.target &&
      known.before === change.before &&
      known.after === change.after &&
      known.rule === change.rule &&
      known.because === change.because;
    if (isSame) return known as ExplainedChange<Kind>;
    byValue.set(value, change);
    return change;
  }
}

function whyDropped({ target, key }: Change<Target>, proposals: readonly Proposal[]): string {
  return proposals
    .flatMap(({ outcome, rule, ...proposal }) =>
      proposal.target === target && proposal.key === key && outcome.kind !== "value"
        ? [`${rule}: ${outcome.message}`]
        : [],
    )
    .join("; ");
}
