/** The brake's count over the fleet: for each key, whether its disruptive changes may go ahead. */
import type { Facts } from "../facts/facts.ts";
import { readHistory } from "../model/history.ts";
import { isInService, isManaged, isPaused } from "../model/node-state.ts";
import type { NodeView } from "../model/node.ts";
import type { Policy } from "../model/policy.ts";
import {
  allowance,
  APPROVAL_FIELDS,
  brakeKeyId,
  isApproved,
  type BrakeKey,
} from "../model/safety.ts";
import { formatTime } from "../model/shapes.ts";
import { countedKeyOf, evicts, type Disruption } from "./disruption.ts";

const COUNTED_FOR_MS = 3_600_000;
/** Long enough for a review and a deployment, and too short to cover next week's mistake. */
const SUGGESTED_APPROVAL_MS = 24 * 3_600_000;

/** One node, as the brake sees it. */
export interface NodeDisruptions {
  node: NodeView;
  waiting: readonly Disruption[];
  /** Its facts are missing or out of date, so it may turn out to be waiting as well. */
  isUnknown: boolean;
}

/** A key whose waiting changes are all held. */
export interface Hold extends BrakeKey {
  /** The names of the nodes that are waiting. */
  nodes: string[];
  /** How many other nodes are waiting to lose a key that no entry names, if that is what holds this one. */
  alongside?: number;
  /** How many other nodes had a disruptive change to this key in the last hour. */
  recent: number;
  /** How many more nodes may be waiting. It is 0 where the hold does not depend on them. */
  unknown: number;
  limit: "max_disrupted" | "max_evicted";
  allowed: number;
  /** The rules that ask for the changes. */
  rules: string[];
}

interface Tally {
  waiting: number;
  recent: number;
  unknown: number;
}

interface KeyCount extends BrakeKey {
  nodes: string[];
  rules: Set<string>;
  disrupted: Tally;
  evicted: Tally;
}

/** Whether the change may go ahead however many nodes it concerns, so that no count is needed. */
export function isUnlimited({ safety }: Policy, disruption: Disruption, now: number): boolean {
  const budgets = [safety.maxDisrupted, ...(disruption.evicts ? [safety.maxEvicted] : [])];
  return (
    budgets.every((budget) => allowance(budget, 0) === Infinity) ||
    isApproved(safety, disruption, now)
  );
}

/**
 * Whether more facts could show that this node has a disruptive change waiting. A node that is not
 * Ready and whose instance cannot be found is taken to be gone, so that it does not hold the fleet.
 */
export function lacksFacts(node: NodeView, facts: Facts): boolean {
  if (typeof node.instance === "string") return false;
  const reason = facts.gap?.reason;
  if (reason === "not-found") return node.notReadySince === undefined;
  return reason === "lookup-failed" || (!facts.instance && reason !== "instance-gone");
}

/** Whether the node could have a disruptive change at all. */
export function isExposed(
  policy: Policy,
  node: NodeView,
  now: number,
  wasInService = false,
): boolean {
  return (
    isManaged(policy, node) && !isPaused(node) && isInService({ policy, node, now, wasInService })
  );
}

/** The keys that are over their budget, by `brakeKeyId`. Every other key's changes may go ahead. */
export function findHolds(
  policy: Policy,
  fleet: readonly NodeDisruptions[],
  now: number,
): Map<string, Hold> {
  const counts = countWaiting(policy, fleet, now);
  const holds = new Map<string, Hold>();
  if (counts.size === 0) return holds;
  countOthers(policy, fleet, counts, now);
  // Fargate and hybrid nodes take no rules, so they must not enlarge a percentage.
  const size = fleet.filter(
    ({ node }) => typeof node.instance !== "string" && isManaged(policy, node),
  ).length;

  for (const [id, { target, key, nodes, rules, disrupted, evicted }] of counts) {
    const exceeded = (
      [
        ["max_evicted", policy.safety.maxEvicted, evicted],
        ["max_disrupted", policy.safety.maxDisrupted, disrupted],
      ] as const
    ).flatMap(([limit, budget, { waiting, recent, unknown }]): Hold[] => {
      const allowed = allowance(budget, size);
      if (waiting === 0 || waiting + recent + unknown <= allowed) return [];
      const decisive = waiting + recent > allowed ? 0 : unknown;
      return [{ target, key, nodes, recent, unknown: decisive, limit, allowed, rules: [...rules] }];
    });
    const hold = exceeded.find(({ unknown }) => unknown === 0) ?? exceeded[0];
    if (hold) holds.set(id, hold);
  }
  const rest = new Map([...counts].filter(([id]) => !holds.has(id)));
  return new Map([
    ...holds,
    ...holdUnnamed(fleet, rest, allowance(policy.safety.maxDisrupted, size)),
  ]);
}

/**
 * Dropping `from_tags` or a `name_suffix` rule can take a different key from every node, with each
 * key inside its own budget. So the removals of keys that no entry names must also fit it together.
 */
function holdUnnamed(
  fleet: readonly NodeDisruptions[],
  counts: ReadonlyMap<string, KeyCount>,
  allowed: number,
): [string, Hold][] {
  const ids = new Set<string>();
  let [losing, unknown] = [0, 0];
  for (const { waiting, isUnknown } of fleet) {
    const unnamed = waiting
      .filter((each) => each.isUnnamed)
      .map(brakeKeyId)
      .filter((id) => counts.has(id));
    for (const id of unnamed) ids.add(id);
    if (unnamed.length > 0) losing += 1;
    else if (isUnknown) unknown += 1;
  }
  if (losing + unknown <= allowed) return [];
  const shared = {
    recent: 0,
    unknown: losing > allowed ? 0 : unknown,
    limit: "max_disrupted",
    allowed,
  } as const;
  return [...counts]
    .filter(([id]) => ids.has(id))
    .map(([id, { target, key, nodes, rules }]) => [
      id,
      { target, key, nodes, alongside: losing - nodes.length, ...shared, rules: [...rules] },
    ]);
}

function countWaiting(
  policy: Policy,
  fleet: readonly NodeDisruptions[],
  now: number,
): Map<string, KeyCount> {
  const counts = new Map<string, KeyCount>();
  const none = (): Tally => ({ waiting: 0, recent: 0, unknown: 0 });
  for (const { node, waiting } of fleet) {
    for (const disruption of waiting) {
      if (isUnlimited(policy, disruption, now)) continue;
      const { target, key, rule } = disruption;
      const id = brakeKeyId(disruption);
      let count = counts.get(id);
      if (!count) {
        count = { target, key, nodes: [], rules: new Set(), disrupted: none(), evicted: none() };
        counts.set(id, count);
      }
      count.nodes.push(node.name);
      count.rules.add(rule);
      count.disrupted.waiting += 1;
      if (disruption.evicts) count.evicted.waiting += 1;
    }
  }
  return counts;
}

/** Each node counts once against each budget: as waiting, or else as recent, or else as unknown. */
function countOthers(
  policy: Policy,
  fleet: readonly NodeDisruptions[],
  counts: ReadonlyMap<string, KeyCount>,
  now: number,
): void {
  for (const { node, waiting, isUnknown } of fleet) {
    const recent = readHistory(node, policy.owner, now).filter(
      ({ at }) => at > now - COUNTED_FOR_MS,
    );
    if (recent.length === 0 && !isUnknown) continue;
    for (const [id, { disrupted, evicted }] of counts) {
      const waits = waiting.find((disruption) => brakeKeyId(disruption) === id);
      const had = recent.filter((entry) => brakeKeyId(countedKeyOf(policy, entry, now)) === id);
      const add = (tally: Tally, isRecent: boolean): void => {
        if (isRecent) tally.recent += 1;
        else if (isUnknown) tally.unknown += 1;
      };
      if (!waits) add(disrupted, had.length > 0);
      if (!waits?.evicts) add(evicted, had.some(evicts));
    }
  }
}

/** Says why the key is held, in one sentence. */
export function describeHold({
  nodes,
  alongside = 0,
  recent,
  unknown,
  limit,
  allowed,
}: Hold): string {
  const ofNodes = (count: number): string => `${count} ${count === 1 ? "node" : "nodes"}`;
  return [
    `the change would ${limit === "max_evicted" ? "evict pods from" : "disturb"} ${ofNodes(nodes.length)} in service`,
    ...(alongside > 0 ? [`${alongside} more would lose other keys that no entry names`] : []),
    ...(recent > 0 ? [`${recent} more had one in the last hour`] : []),
    ...(unknown > 0 ? [`AWS's facts are unknown for ${ofNodes(unknown)}`] : []),
    `and safety.${limit} allows ${allowed}`,
  ].join(", ");
}

/** The entry of `safety.approve` that releases the key for a day, as a line of YAML. */
export function approvalFor({ target, key }: BrakeKey, now: number): string {
  const until = formatTime(new Date(Math.ceil((now + SUGGESTED_APPROVAL_MS) / 60_000) * 60_000));
  return `{ ${APPROVAL_FIELDS[target]}: ${JSON.stringify(key)}, until: "${until}" }`;
}
