/** The two rules that need no entry. They have the lowest precedence. */
import { own } from "../base/maps.ts";
import type { InstanceFacts } from "../facts/facts.ts";
import { CAPACITY_TYPE_LABEL } from "../model/keys.ts";
import type { NodeView } from "../model/node.ts";
import { unset, valueOf, type Warning } from "../model/outcome.ts";
import type { Policy, Rule } from "../model/policy.ts";

const KNOWN_LIFECYCLES = [undefined, "spot", "capacity-block"];
const NO_FIELDS = new Set<string>();

export function capacityTypeRule(node: NodeView, instance: InstanceFacts | undefined): Rule {
  // For a lifecycle that this release does not know, the label that EKS set is kept.
  const existing = KNOWN_LIFECYCLES.includes(instance?.lifecycle)
    ? undefined
    : own(node.labels, CAPACITY_TYPE_LABEL);
  return {
    key: CAPACITY_TYPE_LABEL,
    name: "built in",
    isBuiltIn: true,
    reads: { instance: NO_FIELDS },
    evaluate: ({ capacityType }) => valueOf(existing ?? capacityType),
  };
}

export function eniConfigRules(
  { eniConfig }: Policy,
  instance: InstanceFacts | undefined,
  warnings: Warning[],
): Rule[] {
  if (!eniConfig) return [];
  const { annotation, suffixLabel } = eniConfig;
  const rule: Rule = {
    key: annotation,
    name: "eni_config",
    isBuiltIn: true,
    reads: { instance: NO_FIELDS, labels: new Set([suffixLabel]) },
    evaluate({ node }) {
      const suffix = own(node.labels, suffixLabel);
      if (suffix === undefined) return unset(`the node has no label ${suffixLabel}`);
      if (suffix === "") {
        const message = `the label ${suffixLabel} is empty, so the ENIConfig's name ends in a dash`;
        warnings.push({ kind: "eni-config", message });
      }
      return valueOf(`${instance?.zone}-${suffix}`);
    },
  };
  return [rule];
}
