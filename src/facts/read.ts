/** Reads all the facts of one node, for the controller and for commands. */
import type { NodeView } from "../model/node.ts";
import type { Policy } from "../model/policy.ts";
import type { Facts } from "./facts.ts";
import { attachedKinds, gatherAttached, gatherFacts, type Lookups } from "./gather.ts";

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
