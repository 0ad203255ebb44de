import { dependsOnInstanceTags } from "../facts/sources/index.ts";
import type { Policy } from "../model/policy.ts";

const LONGEST_MS = 5 * 60_000;
const SHORTEST_MS = 30_000;
const SMALL_FLEET = 500;
const NODES_IN_A_CALL = 200;
/** 5,000 nodes every five minutes cost one DescribeInstances call in this time. */
const MS_FOR_A_CALL = 12_000;

/** How often AWS is read again. Only tags change on a running instance, so only they call for haste. */
export function resyncMsOf(policy: Policy, fleetSize: number): number {
  if (policy.resyncMs !== undefined) return policy.resyncMs;
  if (!dependsOnInstanceTags(policy)) return LONGEST_MS;
  if (fleetSize <= SMALL_FLEET) return SHORTEST_MS;
  return Math.ceil(fleetSize / NODES_IN_A_CALL) * MS_FOR_A_CALL;
}
