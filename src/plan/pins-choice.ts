/** Chooses the holders among the nodes that share one value of `per`, or among all without it. */
import { compareText } from "../base/compare-text.ts";
import { isUndo, readHistory } from "../model/history.ts";
import { DELETION_CANDIDATE_TAINT } from "../model/known-taints.ts";
import type { NodeView } from "../model/node.ts";
import type { Pin } from "../model/pin.ts";
import type { Policy } from "../model/policy.ts";
import { taintId } from "../model/taints.ts";
import {
  blockingTaints,
  hasLabel,
  isLasting,
  isProvisional,
  isRecorded,
  labelOf,
} from "./pins-eligibility.ts";

/** The nodes of one value, by how they stand with the pin. */
export interface Pool {
  /** Holders that are never written, and so fill a place whatever their state. */
  paused: NodeView[];
  /** Holders that are eligible. */
  healthy: NodeView[];
  /** Holders that would be eligible if they were Ready. */
  notReady: NodeView[];
  /** Holders that are ineligible for another reason. */
  leaving: NodeView[];
  /** Eligible nodes that could be given the label. */
  candidates: NodeView[];
  /** What a percentage is taken of: the nodes that are eligible, or only NotReady. */
  size: number;
}

export interface ChoiceInput {
  policy: Policy;
  pin: Pin;
  now: number;
  keepsSurplus: boolean;
  wasPlaced: boolean;
  wasChosen: (node: NodeView) => boolean;
  isDrifted: (node: NodeView) => boolean;
  isUnknown: (node: NodeView) => boolean;
  isUnwritable: (node: NodeView) => boolean;
}

export interface Choice {
  wanted: number;
  holders: NodeView[];
  /** How many of the `wanted` places have no eligible holder. */
  shortfall: number;
  /** Taints that a settled holder has, and that the pin's pods must therefore tolerate. */
  tolerated: ReadonlySet<string>;
  /** Whether some holder would hand the label on to a better node. */
  awaitsBetter: boolean;
  /** When a node that has just returned may take over from a holder that has not. */
  recheckAt?: number;
}

export function chooseHolders(input: ChoiceInput, pool: Pool): Choice {
  const { policy, pin, now, isDrifted, isUnknown, isUnwritable } = input;
  const { count } = pin;
  // The product is rounded first, since 7% of 100 is a little over 7 in floating point.
  const wanted =
    typeof count === "number"
      ? count
      : Math.ceil(Math.round(pool.size * count.percent * 1e6) / 1e8);
  const taintsOf = (node: NodeView): string[] => blockingTaints(policy, pin, node).map(taintId);
  const tolerated = new Set(
    [...pool.healthy, ...pool.notReady, ...pool.leaving]
      .filter((node) => !isProvisional(policy, pin, node))
      .flatMap((node) =>
        blockingTaints(policy, pin, node).filter((taint) => isLasting(policy, taint)),
      )
      .map(taintId),
  );
  const isUsable = (node: NodeView): boolean => taintsOf(node).every((id) => tolerated.has(id));
  const awaitsBetter = (node: NodeView): boolean =>
    isDrifted(node) || (!isUsable(node) && isProvisional(policy, pin, node));
  // A kubelet can register with any record and history. So a stripped label goes back only to a node
  // that we remember choosing, and the history counts only just after the config has changed.
  const isOurChoice = (node: NodeView): boolean =>
    (isRecorded(policy, pin, node) && (hasLabel(pin, node) || input.wasChosen(node))) ||
    (!input.wasPlaced && lostToMistake(policy, pin, node, now));
  const isBetter = (node: NodeView): boolean =>
    !awaitsBetter(node) &&
    !isUnwritable(node) &&
    (isOurChoice(node) || (isUsable(node) && !isUnknown(node)));

  /** Lower is better. Each consideration outweighs all that follow it. */
  const rankOf = (node: NodeView): number => {
    const doubts = hasLabel(pin, node)
      ? [!isOurChoice(node), !input.wasChosen(node), isUnknown(node)]
      : [
          isUnwritable(node),
          !isOurChoice(node),
          !isUsable(node),
          isUnknown(node),
          isDrifted(node),
          taintsOf(node).length > 0,
        ];
    return doubts.reduce((rank, doubt) => rank * 2 + Number(doubt), 0);
  };

  const [interim, settled] = split(pool.healthy, awaitsBetter);
  const surplus =
    input.keepsSurplus && typeof count !== "number"
      ? pool.paused.length + settled.filter((node) => isRecorded(policy, pin, node)).length
      : 0;
  const places = Math.max(wanted, surplus);
  const holders = pool.paused.slice(0, places);
  const choose = (nodes: readonly NodeView[]): void => fill(pin, holders, places, nodes, rankOf);

  choose(settled);
  if (holders.length === places)
    return { wanted, holders, shortfall: 0, tolerated, awaitsBetter: false };

  // After an outage of the whole fleet, nodes come back one by one, the holder perhaps last.
  const outageBegan = Math.min(...pool.notReady.map(({ notReadySince = now }) => notReadySince));
  const mayTakeOverAt = ({ createdAt = now, readySince = -Infinity }: NodeView): number =>
    createdAt <= outageBegan && readySince >= outageBegan && readySince > createdAt
      ? readySince + pin.graceMs
      : -Infinity;
  const [returning, steady] = split(pool.candidates, (node) => now < mayTakeOverAt(node));
  const [better, lastResorts] = split(steady, isBetter);
  for (const nodes of [better, interim, lastResorts]) choose(nodes);
  const beforeWaiting = holders.length;
  choose(pool.notReady);
  const awaited = holders.length - beforeWaiting;
  choose(returning);
  const shortfall = Math.max(0, wanted - (holders.length - awaited));
  // With no successor, a holder keeps the label.
  choose(pool.leaving);

  const waits = awaited > 0 ? returning.map(mayTakeOverAt) : [];
  const recheckAt = waits.length > 0 ? Math.min(...waits) : undefined;
  return {
    wanted,
    holders,
    shortfall,
    tolerated,
    recheckAt,
    awaitsBetter: holders.some(awaitsBetter),
  };
}

/** Adds the best of `nodes` to `holders` until there are enough: by rank, then the emptiest `spread` value. */
function fill(
  pin: Pin,
  holders: NodeView[],
  places: number,
  nodes: readonly NodeView[],
  rankOf: (node: NodeView) => number,
): void {
  if (holders.length >= places) return;
  for (const [, equals] of [...Map.groupBy(nodes, rankOf)].sort(([a], [b]) => a - b)) {
    const taken = new Map<string | undefined, number>();
    const take = (node: NodeView): number => {
      const value = pin.spread === undefined ? "" : labelOf(node, pin.spread);
      const place = taken.get(value) ?? 0;
      taken.set(value, place + 1);
      // A node without the spread label is the last resort.
      return value === undefined ? Number.MAX_SAFE_INTEGER : place;
    };
    holders.forEach(take);
    const ranked = equals
      .sort(byPreference)
      .map((node) => ({ node, place: take(node) }))
      .sort((a, b) => a.place - b.place);
    for (const { node } of ranked.slice(0, places - holders.length)) holders.push(node);
    if (holders.length === places) return;
  }
}

/** The newest node is the last that a rolling upgrade will replace. */
function byPreference(a: NodeView, b: NodeView): number {
  return (
    riskOf(a) - riskOf(b) || (b.createdAt ?? 0) - (a.createdAt ?? 0) || compareText(a.name, b.name)
  );
}

/** How likely the node is to go soon. */
function riskOf(node: NodeView): number {
  if (node.notReadySince !== undefined) return 2;
  return node.taints.some(({ key }) => key === DELETION_CANDIDATE_TAINT) ? 1 : 0;
}

/** Whether a config edit took the pin from this node, so that giving it back undoes that edit. */
function lostToMistake(policy: Policy, pin: Pin, node: NodeView, now: number): boolean {
  const history = readHistory(node, policy.owner, now);
  return history.length > 0 && isUndo(history, { target: "label", key: pin.key, after: pin.value });
}

function split<Item>(items: readonly Item[], test: (item: Item) => boolean): [Item[], Item[]] {
  const parts: [Item[], Item[]] = [[], []];
  for (const item of items) parts[test(item) ? 0 : 1].push(item);
  return parts;
}
