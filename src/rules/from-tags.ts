/** The proposals that an instance's tags make. Tags are less trusted than the config. */
import type { StringMap } from "../base/maps.ts";
import {
  annotationKeyProblem,
  CAPACITY_TYPE_LABEL,
  isProtectedFromTags,
  keyProblem,
} from "../model/keys.ts";
import {
  invalid,
  refused,
  valueOf,
  type Proposal,
  type Outcome,
  type Warning,
} from "../model/outcome.ts";
import type { FromTags, NodeTarget, Policy } from "../model/policy.ts";
import { isRecordKey } from "../model/record.ts";
import {
  AUTOSCALER_TEMPLATE,
  listTagTarget,
  parseLabelList,
  parseTaintList,
  parseTaintValue,
  type TagItem,
} from "../model/tag-lists.ts";
import { taintId } from "../model/taints.ts";

export interface TagSet {
  /** Lowest precedence first: the instance's tags, then its group's. */
  tags: StringMap;
  /** Names a tag for people, with where it came from. */
  describe: (key: string) => string;
}

export function readsFromTags({ lists, prefixes }: FromTags): boolean {
  return lists || prefixes.length > 0;
}

export function proposalsFromTags(
  policy: Policy,
  { tags, describe }: TagSet,
  warnings: Warning[],
): Proposal[] {
  const proposals: Proposal[] = [];
  const propose = (target: NodeTarget, tag: string, item: TagItem): void => {
    // Groups list the gate among their taints for the kubelet's and the autoscaler's sake.
    if (target === "taint" && item.key === policy.gate.taint) return;
    const key = item.effect ? taintId({ key: item.key, effect: item.effect }) : item.key;
    proposals.push({ target, key, rule: describe(tag), outcome: judge(policy, target, item) });
  };
  const entries = Object.entries(tags);

  for (const [tag, list] of policy.fromTags.lists ? entries : []) {
    const target = listTagTarget(tag);
    if (!target) continue;
    for (const item of target === "label" ? parseLabelList(list) : parseTaintList(list)) {
      propose(target, tag, item);
    }
  }
  for (const prefix of policy.fromTags.prefixes) {
    for (const [tag, value] of entries) {
      if (!tag.startsWith(prefix.tag)) continue;
      const key = prefix.key + tag.slice(prefix.tag.length).trim();
      // `plan` asks for this hint, which only foretells the built-in label.
      const isHint = tag === `${AUTOSCALER_TEMPLATE}label/${CAPACITY_TYPE_LABEL}`;
      if (isHint && !tagsMaySet(policy.fromTags, key)) continue;
      const item: TagItem =
        prefix.target === "taint" ? parseTaintValue(key, value) : { key, value };
      propose(prefix.target, tag, item);
      if (
        item.effect &&
        tag.startsWith(AUTOSCALER_TEMPLATE) &&
        !value.endsWith(`:${item.effect}`)
      ) {
        const message = `cluster-autoscaler ignores tag ${tag}; write its value as "${item.value}:${item.effect}"`;
        warnings.push({ kind: "tag-spelling", message });
      }
    }
  }
  return proposals;
}

/** Whether some tag could set this key, and so override a built-in rule. */
export function tagsCouldSet({ fromTags }: Policy, target: NodeTarget, key: string): boolean {
  const spellable =
    (fromTags.lists && target !== "annotation") ||
    fromTags.prefixes.some((prefix) => prefix.target === target && key.startsWith(prefix.key));
  return spellable && tagsMaySet(fromTags, key);
}

export function tagsMaySet({ allow }: Pick<FromTags, "allow">, key: string): boolean {
  return !isProtectedFromTags(key) || allow.some((pattern) => matchesGlob(pattern, key));
}

function judge(policy: Policy, target: NodeTarget, { key, value, problem }: TagItem): Outcome {
  if (problem) return invalid("malformed-tag", problem);
  const badKey = target === "annotation" ? annotationKeyProblem(key) : keyProblem(key);
  if (badKey) return invalid("invalid-key", badKey);
  const keeper = reservedBy(policy, target, key);
  if (keeper) return refused(value, "reserved-key", `the key belongs to ${keeper}`);
  if (!tagsMaySet(policy.fromTags, key)) {
    return refused(
      value,
      "protected-key",
      "tags may set this key only if from_tags.allow lists it",
    );
  }
  return valueOf(value);
}

function reservedBy(policy: Policy, target: NodeTarget, key: string): string | undefined {
  if (target === "annotation" && isRecordKey(key)) return "the ownership record";
  if (target !== "label") return undefined;
  if (policy.pins.some((pin) => pin.key === key)) return "a pin";
  return policy.nodeSelector.some((term) => term.key === key) ? "node_selector" : undefined;
}

/** `*` stands for any run of characters. */
function matchesGlob(pattern: string, text: string): boolean {
  const [first = "", ...middle] = pattern.split("*");
  const last = middle.pop();
  if (last === undefined) return text === first;
  if (!text.startsWith(first)) return false;
  let position = first.length;
  for (const part of middle) {
    position = text.indexOf(part, position);
    if (position < 0) return false;
    position += part.length;
  }
  return text.length - last.length >= position && text.endsWith(last);
}
