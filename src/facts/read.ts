/** Reads all the facts of one node, for the controller and for commands. */
import type { NodeView } from "../model/node.ts";
import type { AttachedKind, Policy } from "../model/policy.ts";
import { readNodeRecord } from "../model/record.ts";
import { isClaimVolumeTag } from "../model/tag-keys.ts";
import { resourceFacts, type Facts, type InstanceFacts, type Resource } from "./facts.ts";
import { gatherFacts, type Lookups, type Request } from "./gather.ts";
import { ATTACHED_SOURCES } from "./sources/index.ts";

export interface ReadOptions {
  /** The lookups go ahead of a resync's backlog. */
  urgent?: boolean;
  /** Known from an earlier reading, which saves asking for a spot request. */
  isOnDemand?: boolean;
  /** Gets the facts that rules need, if volumes or interfaces are still to be read. */
  onInstance?(facts: Facts): void;
}

/** Never rejects. `error` is set if any call failed, also one that only EC2 tags need. */
export async function readFacts(
  policy: Policy,
  lookups: Lookups,
  node: NodeView,
  options: ReadOptions = {},
): Promise<Facts> {
  if (typeof node.instance === "string") return {};
  const request = {
    policy,
    lookups,
    subject: { ...node.instance, urgent: options.urgent ?? false },
    attached: attachedKinds(policy, node),
    isOnDemand: options.isOnDemand,
  };
  const facts = await gatherFacts(request);
  if (!facts.instance || request.attached.length === 0) return facts;
  options.onInstance?.(facts);
  const { attached, error } = await gatherAttached(request, facts.instance);
  return error === undefined ? { ...facts, attached } : { error, ...facts, attached };
}

/** The kinds that the policy tags, and those that an earlier policy tagged and that are not clean yet. */
function attachedKinds(policy: Policy, node: NodeView): AttachedKind[] {
  return [
    ...new Set([...policy.needs.attached, ...readNodeRecord(node, policy.owner).record.tagged]),
  ];
}

/** Runs apart from `gatherFacts`, so that EC2 tags never delay a node's labels or its gate. */
async function gatherAttached(
  { policy, lookups, subject, attached: kinds }: Request,
  instance: InstanceFacts,
): Promise<{ attached: Facts["attached"]; error?: unknown }> {
  const attached: Partial<Record<AttachedKind, Resource[]>> = {};
  let failure: unknown;
  const read = (kind: AttachedKind, id: string): Promise<Resource | undefined> => {
    const source = ATTACHED_SOURCES[kind];
    return lookups.get(source, id, subject, (item) => {
      const tags = source.tagListOf(item);
      const isClaims = tags?.some(({ Key = "" }) => isClaimVolumeTag(Key));
      return isClaims ? undefined : resourceFacts(policy, id, tags);
    });
  };
  await Promise.all(
    kinds.map(async (kind) => {
      try {
        const ids = instance.attachedIds?.[kind];
        if (!ids) return;
        const found = await Promise.all(ids.map((id) => read(kind, id)));
        attached[kind] = found.filter((resource) => resource !== undefined);
      } catch (error) {
        failure = error;
      }
    }),
  );
  return { attached, error: failure };
}
