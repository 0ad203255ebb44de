import { driftedNodeOf, mayHaveNodeClaim } from "../../model/node-claim.ts";
import type { Policy } from "../../model/policy.ts";
import type { Surveyed } from "../../plan/fleet.ts";
import { printNotice } from "../output/terminal.ts";
import { Unavailable, type Cluster } from "./cluster.ts";

/** The names of the nodes whose NodeClaim has drifted. Without pins or Karpenter it asks nothing. */
export async function readDriftedNodes(
  policy: Policy,
  cluster: Cluster,
  fleet: readonly Surveyed[],
): Promise<Set<string>> {
  const drifted = new Set<string>();
  if (policy.pins.length === 0 || !fleet.some(({ node }) => mayHaveNodeClaim(node))) return drifted;
  try {
    for await (const page of cluster.nodeClaims())
      for (const name of page.flatMap((claim) => driftedNodeOf(claim) ?? [])) drifted.add(name);
  } catch (error) {
    if (!(error instanceof Unavailable)) throw error;
    printNotice(`warning: pins are planned as if no node had drifted: ${error.message}`);
  }
  return drifted;
}
