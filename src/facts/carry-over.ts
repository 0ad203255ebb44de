/** Lets facts that were trimmed for one policy serve the next, until they can be read again. */
import { includesKey, type Policy, type Reads } from "../model/policy.ts";
import type { Facts } from "./facts.ts";
import { RELATED_SOURCES } from "./sources/index.ts";
import { autoScalingGroup } from "./sources/auto-scaling-group.ts";

const TRIMMED = ["instance", "tags", ...RELATED_SOURCES.map(({ name }) => name)];

/** What the new policy reads and the old one did not keep is unknown, and only then is there a gap. */
export function carryOver(facts: Facts, oldPolicy: Policy, newPolicy: Policy): Facts {
  if (!facts.instance) return facts;
  // Volumes and interfaces are left out: tags are written only on the word of a new reading.
  const { attached: _, ...kept } = facts;
  const carried = { ...kept, trimmedFor: facts.trimmedFor ?? oldPolicy };
  if (hasKept(carried, newPolicy.needs.reads) && hasKeptTags(carried, newPolicy)) return carried;
  const message = "AWS has not been read since the config changed";
  return { ...carried, gap: facts.gap ?? { reason: "lookup-failed", message } };
}

/** Whether the facts hold all the fields and named tags of `reads`. */
export function hasKept({ trimmedFor }: Facts, reads: Reads): boolean {
  if (!trimmedFor) return true;
  return TRIMMED.every((name) => {
    const [wanted = [], kept] = [reads[name], trimmedFor.needs.reads[name]];
    if (wanted === "all") return kept === "all";
    return [...wanted].every((key) => includesKey(kept, key));
  });
}

/** Whether the facts hold every tag that the policy's `from_tags` could read. */
export function hasKeptTags({ trimmedFor: old }: Facts, { fromTags, needs }: Policy): boolean {
  if (!old) return true;
  if (needs.reads[autoScalingGroup.name] && !old.needs.reads[autoScalingGroup.name]) return false;
  return (
    (old.fromTags.lists || !fromTags.lists) &&
    fromTags.prefixes.every(({ tag }) => old.fromTags.prefixes.some((kept) => kept.tag === tag))
  );
}
