/** The patch for a registering node. It holds only what the API server is certain to admit. */
import { gatherFacts, type Lookups } from "../facts/gather.ts";
import { applyChanges, patchOperations, type Change, type Operation } from "../model/changes.ts";
import { isManaged } from "../model/node-state.ts";
import {
  annotationBytes,
  MAX_ANNOTATION_BYTES,
  viewNode,
  type KubeNode,
  type NodeView,
} from "../model/node.ts";
import type { Policy } from "../model/policy.ts";
import { planNode } from "../plan/node.ts";

/** The API server parses these, and rejects a node whose value it cannot read. */
const PARSED_ANNOTATIONS = new Set([
  "scheduler.alpha.kubernetes.io/taints",
  "scheduler.alpha.kubernetes.io/preferAvoidPods",
]);

export async function admit(
  policy: Policy,
  lookups: Lookups,
  object: KubeNode,
  isConfigLost?: boolean,
): Promise<Operation[]> {
  // The planner takes a node with no creation time as one that NodeRestriction has yet to check.
  const node = { ...viewNode(object), createdAt: undefined };
  // A node that uses `generateName` has no name until after admission.
  if (!node.name || typeof node.instance === "string" || !isManaged(policy, node)) return [];
  const facts = await gatherFacts({
    policy,
    lookups,
    subject: { ...node.instance, urgent: true },
    attached: [],
  });
  if (facts.gap) throw new Error(facts.gap.message);
  const { changes } = planNode(policy, node, facts, Date.now(), { isConfigLost });
  checkAdmissible(node, changes);
  return patchOperations(node, changes);
}

/** `failurePolicy: Ignore` does not cover a patch that makes the node invalid. */
function checkAdmissible(node: NodeView, changes: readonly Change[]): void {
  const parsed = changes.find(
    ({ target, key }) => target === "annotation" && PARSED_ANNOTATIONS.has(key),
  );
  if (parsed) throw new Error(`the API server might refuse the annotation ${parsed.key}`);
  if (annotationBytes(applyChanges(node, changes).annotations) > MAX_ANNOTATION_BYTES)
    throw new Error("the node's annotations would pass Kubernetes' limit of 256 KiB");
}
