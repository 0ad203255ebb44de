/** Takes changes out of a finished plan, and keeps the ownership records true to what is left. */
import {
  applyToMap,
  isBookkeeping,
  RECORD_RULE,
  recordChange,
  splitTaintId,
  type Change,
} from "../model/changes.ts";
import { kubeletMaySetLabel } from "../model/keys.ts";
import { MAX_ANNOTATION_BYTES, annotationBytes, type NodeView } from "../model/node.ts";
import type { Skip, Target } from "../model/outcome.ts";
import type { Policy } from "../model/policy.ts";
import {
  formatTagRecord,
  parseNodeRecord,
  parseTagRecord,
  readNodeRecord,
} from "../model/record.ts";
import type { TagPlan } from "./ec2-tags.ts";
import { consequences, type Plan } from "./node.ts";

type Withheld = ReadonlySet<Change<Target>>;

const RECORD_LISTS = {
  label: ["labels", "pins"],
  annotation: ["annotations"],
  taint: ["taints"],
} as const;

export function withhold(policy: Policy, node: NodeView, plan: Plan, withheld: Withheld): Plan {
  if (withheld.size === 0) return plan;
  const dropped = plan.changes.filter((change) => withheld.has(change));
  const kept = plan.changes.filter(
    (change) => !withheld.has(change) && change.rule !== RECORD_RULE,
  );
  const moot = consequences(policy, dropped).map(({ message }) => message);
  return {
    ...plan,
    changes: [...kept, ...recordWithout(policy, node, plan, dropped)],
    tags: plan.tags.map((tags) => withholdTags(tags, withheld)),
    warnings: plan.warnings.filter(({ message }) => !moot.includes(message)),
  };
}

/** The part of `plan` that a kubelet cannot race, without the gate. Nothing if that is all of it or none. */
export function beyondKubelet(policy: Policy, node: NodeView, plan: Plan): Plan | undefined {
  const waits = (change: Change): boolean => {
    if (change.target === "annotation") return !isBookkeeping(change);
    if (change.target === "label") return kubeletMaySetLabel(change.key);
    return splitTaintId(change.key).key === policy.gate.taint;
  };
  const waiting = new Set(plan.changes.filter(waits));
  const part = withhold(policy, node, plan, waiting);
  return waiting.size > 0 && part.changes.length > 0 ? { ...part, preconditions: [] } : undefined;
}

/**
 * A kubelet can fill its node's annotations so that our records have no room to grow. The API server
 * would then refuse the whole patch, so the keys are written without the records.
 */
export function fitBookkeeping(node: NodeView, plan: Plan): Plan {
  const annotations = plan.changes.filter(({ target }) => target === "annotation");
  if (annotations.length === 0) return plan;
  if (annotationBytes(applyToMap(node.annotations, annotations)) <= MAX_ANNOTATION_BYTES)
    return plan;
  const skip: Skip = {
    reason: "no-room-for-record",
    message: "the node's annotations are at Kubernetes' limit, so new keys do not count as ours",
  };
  const grows = (change: Change): boolean =>
    isBookkeeping(change) && (change.after?.length ?? 0) > (change.before?.length ?? 0);
  return {
    ...plan,
    changes: plan.changes.filter((change) => !grows(change)),
    skips: [...plan.skips, skip],
  };
}

/** The record lists each key of `dropped` exactly as it did before the plan. */
function recordWithout(
  policy: Policy,
  node: NodeView,
  plan: Plan,
  dropped: readonly Change[],
): Change[] {
  const planned = plan.changes.find(({ rule }) => rule === RECORD_RULE);
  const next = planned && parseNodeRecord(planned.after);
  if (typeof next !== "object") return [];
  const { record } = readNodeRecord(node, policy.owner);
  const result = { ...next };
  for (const { target, key } of dropped) {
    for (const list of RECORD_LISTS[target]) {
      const others = result[list].filter((each) => each !== key);
      result[list] = record[list].includes(key) ? [...others, key] : others;
    }
  }
  return recordChange(node, policy.owner, result);
}

function withholdTags(plan: TagPlan, withheld: Withheld): TagPlan {
  const staying = plan.changes.filter(
    (change) => withheld.has(change) && change.after === undefined,
  );
  const changes = plan.changes.flatMap((change) => {
    if (change.rule !== RECORD_RULE) return withheld.has(change) ? [] : [change];
    const listed = parseTagRecord(change.after);
    const after = formatTagRecord([
      ...(Array.isArray(listed) ? listed : []),
      ...staying.map(({ key }) => key),
    ]);
    return after === change.before ? [] : [{ ...change, after }];
  });
  return { ...plan, changes };
}
