/** The proposals that an instance's tags make. Tags are less trusted than the config. */
import { own, type StringMap } from "../base/maps.ts";
import { hintTagKey, readHintTag, type HintTag, type HintTarget } from "../model/hint-tags.ts";
import {
  annotationKeyProblem,
  CAPACITY_TYPE_LABEL,
  cleanLabelValue,
  isProtectedFromTags,
  keyProblem,
  PAUSED_LABEL,
} from "../model/keys.ts";
import {
  DELETION_CANDIDATE_TAINT,
  isRemovalMark,
  isStartupTaint,
  STARTUP_NOTE_PREFIX,
  startupNoteKey,
} from "../model/known-taints.ts";
import type { NodeView } from "../model/node.ts";
import {
  invalid,
  refused,
  valueOf,
  type Proposal,
  type Outcome,
  type Warning,
} from "../model/outcome.ts";
import {
  ruleMayWrite,
  type FromTags,
  type NodeTarget,
  type Policy,
  type TagPrefix,
} from "../model/policy.ts";
import { isRecordKey, readNodeRecord, recordAnnotation } from "../model/record.ts";
import {
  listTagTarget,
  parseLabelList,
  parseTaintList,
  parseTaintValue,
  type TagItem,
} from "../model/tag-lists.ts";
import { taintId, type Effect } from "../model/taints.ts";

export const LEFT_TO_OWNER =
  "another writer removed it, so it counts as a startup taint here; add it by hand to undo that";

export interface TagSet {
  /** Lowest precedence first: the instance's tags, then its group's. */
  tags: StringMap;
  /** Names a tag for people, with where it came from. */
  describe: (key: string) => string;
}

export function readsFromTags({ lists, prefixes }: FromTags): boolean {
  return lists || prefixes.length > 0;
}

/** In order of precedence, lowest first: list tags, then each prefix. */
export function proposalsFromTags(
  policy: Policy,
  { tags, describe }: TagSet,
  warnings: Warning[],
  node: NodeView,
): Proposal[] {
  const proposals: Proposal[] = [];
  const notes = startupNotes(policy, node);
  const propose = (target: NodeTarget, tag: string, item: HintTag, isHint = false): void => {
    // Groups list the gate among their taints for the kubelet's and the autoscaler's sake.
    if (target === "taint" && item.key === policy.gate.taint) return;
    if (item.misspelling) warnings.push({ kind: "tag-spelling", message: item.misspelling });
    const key = item.effect ? taintId({ key: item.key, effect: item.effect }) : item.key;
    const proposal = { target, key, rule: describe(tag), outcome: judge(policy, target, item) };
    const flaw = isHint ? (item.problem ?? item.misspelling) : undefined;

    if (flaw && proposal.outcome.kind !== "refused" && disagrees(node, target, item)) {
      // Under the bare key, this keeps a taint of ours whatever its effect.
      proposals.push({ ...proposal, key: item.key, outcome: invalid("ignored-hint", flaw) });
    } else if (target === "taint" && isLeftToOwner(node, key, notes)) {
      proposals.push(
        { ...proposal, outcome: refused(item.value, "startup-taint", LEFT_TO_OWNER) },
        { ...proposal, target: "annotation", key: startupNoteKey(key), outcome: valueOf(key) },
      );
    } else proposals.push(proposal);
  };
  const tagKeys = Object.keys(tags);

  for (const tag of policy.fromTags.lists ? tagKeys : []) {
    const target = listTagTarget(tag);
    if (!target) continue;
    const list = tags[tag] as string;
    for (const item of target === "label" ? parseLabelList(list) : parseTaintList(list)) {
      propose(target, tag, item);
    }
  }
  for (const prefix of policy.fromTags.prefixes) {
    const { target } = prefix;
    const hintTarget = hintTargetOf(prefix);
    for (const tag of tagKeys) {
      const value = tags[tag] as string;
      const hint = hintTarget && readHintTag(hintTarget, tag, value);
      if (hint) {
        // `hints` asks for this tag, which only foretells the built-in label.
        if (hint.key === CAPACITY_TYPE_LABEL && !tagsMaySet(policy.fromTags, hint.key)) continue;
        propose(target, tag, hint, true);
      } else if (tag.startsWith(prefix.tag)) {
        const key = prefix.key + tag.slice(prefix.tag.length).trim();
        propose(target, tag, target === "taint" ? parseTaintValue(key, value) : { key, value });
      }
    }
  }
  return proposals;
}

/** The kind of hint tag that the prefix reads, if it is one of cluster-autoscaler's two. */
export function hintTargetOf({ tag, target, key }: TagPrefix): HintTarget | undefined {
  return target !== "annotation" && key === "" && tag === hintTagKey(target, "")
    ? target
    : undefined;
}

/** Whether some tag could set this key, and so override a built-in rule. */
export function tagsCouldSet({ fromTags }: Policy, target: NodeTarget, key: string): boolean {
  const spellable =
    (fromTags.lists && target !== "annotation") ||
    fromTags.prefixes.some((prefix) => prefix.target === target && key.startsWith(prefix.key));
  return spellable && tagsMaySet(fromTags, key);
}

/** Whether a taint `KEY:EFFECT` that we give a node comes from a tag, and not from the config. */
export function isTagTaint({ taints }: Policy, id: string): boolean {
  return !taints.some((rule) => ruleMayWrite(rule, id));
}

export function tagsMaySet({ allow }: Pick<FromTags, "allow">, key: string): boolean {
  return !isProtectedFromTags(key) || allow.some((pattern) => matchesGlob(pattern, key));
}

function judge(policy: Policy, target: NodeTarget, { key, value, problem }: TagItem): Outcome {
  if (target === "taint" && isStartupTaint(key))
    return refused(value, "startup-taint", "another controller removes it once the node is ready");
  if (problem) return invalid("malformed-tag", problem);
  const badKey = target === "annotation" ? annotationKeyProblem(key) : keyProblem(key);
  if (badKey) return invalid("invalid-key", badKey);
  const reservation = whyReserved(policy, target, key);
  if (reservation) return refused(value, "reserved-key", reservation);
  if (!tagsMaySet(policy.fromTags, key)) {
    return refused(
      value,
      "protected-key",
      "tags may set this key only if from_tags.allow lists it",
    );
  }
  return valueOf(value);
}

/** `from_tags.allow` does not open these keys. */
export function whyReserved(policy: Policy, target: NodeTarget, key: string): string | undefined {
  if (target === "annotation") {
    if (key.startsWith(STARTUP_NOTE_PREFIX)) return "the key is a note of the controller's own";
    return isRecordKey(key) ? "the key belongs to the ownership record" : undefined;
  }
  if (target === "taint") {
    const steersPins = isRemovalMark(key) || key === DELETION_CANDIDATE_TAINT;
    return steersPins ? "the taint marks a node for removal, which a tag may not do" : undefined;
  }
  if (key === PAUSED_LABEL) return "the label would switch off repair, which a tag may not do";
  if (policy.pins.some((pin) => pin.key === key)) return "the key belongs to a pin";
  return policy.nodeSelector.some((term) => term.key === key)
    ? "the key belongs to node_selector"
    : undefined;
}

/** Whether the node has the item's key, but not as the item would have it. */
function disagrees(node: NodeView, target: NodeTarget, item: TagItem): boolean {
  const present: { value?: string; effect?: Effect }[] =
    target === "taint"
      ? node.taints.filter(({ key }) => key === item.key)
      : [own(node.labels, item.key)].flatMap((value) => (value === undefined ? [] : [{ value }]));
  const wanted = item.problem ? undefined : cleanLabelValue(item.value);
  return (
    present.length > 0 &&
    !present.some(({ value = "", effect }) => value === wanted && effect === item.effect)
  );
}

/** Only a note that the record lists counts, since a kubelet can write any other annotation. */
function startupNotes({ owner }: Policy, node: NodeView): readonly string[] {
  const mayHaveAny = own(node.annotations, recordAnnotation(owner))?.includes(STARTUP_NOTE_PREFIX);
  return mayHaveAny ? readNodeRecord(node, owner).record.annotations : [];
}

/** A taint that is back on the node, for instance by hand, is treated as any other again. */
function isLeftToOwner(node: NodeView, id: string, notes: readonly string[]): boolean {
  return (
    notes.length > 0 &&
    notes.includes(startupNoteKey(id)) &&
    !node.taints.some((taint) => taintId(taint) === id)
  );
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
