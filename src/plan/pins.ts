/** The planner's part for `pins`: which nodes hold a label, decided over the whole fleet. */
import { compareText } from "../base/compare-text.ts";
import { own } from "../base/maps.ts";
import { recordChange, type Change } from "../model/changes.ts";
import { isUndo, readHistory } from "../model/history.ts";
import { CAPACITY_TYPE_LABEL, ZONE_LABELS } from "../model/keys.ts";
import { isGated, isManaged, isPaused, isUninitialized } from "../model/node-state.ts";
import type { NodeView } from "../model/node.ts";
import type { Skip } from "../model/outcome.ts";
import type { Pin } from "../model/pin.ts";
import type { Policy } from "../model/policy.ts";
import { readNodeRecord, recordAnnotation } from "../model/record.ts";
import { matchesSelector } from "../model/selector.ts";
import { tagsCouldSet } from "../rules/from-tags.ts";

const REMOVAL_TAINT =
  /^(ToBeDeletedByClusterAutoscaler|karpenter\.sh\/disrupt(ed|ion)|aws-node-termination-handler\/.*|node\.kubernetes\.io\/(unschedulable|out-of-service)|node\.cloudprovider\.kubernetes\.io\/shutdown)$/;
const REMOVAL_CANDIDATE_TAINT = "DeletionCandidateOfClusterAutoscaler";

/** Where a pin's volume is, or why that is not known. */
export type ClaimZones = { zones: readonly string[] } | { waiting: string };

export interface PinMove {
  node: NodeView;
  holds: boolean;
  /** What the brake adds to the node's history with this move. */
  history?: Change;
}

export interface PinPlan {
  pin: Pin;
  /** To be made in this order: removals come first, so that a crash never leaves too many. */
  moves: PinMove[];
  holders: NodeView[];
  shortfall: number;
  skips: Skip[];
  /** When a holder's grace runs out. */
  recheckAt?: number;
}

export interface PinInputs {
  nodes: Iterable<NodeView>;
  claim: ClaimZones | undefined;
  now: number;
  /** Nodes that are about to get labels which the pin reads. They may keep it, but not gain it. */
  isUnsettled?: (node: NodeView) => boolean;
  /** Nodes that may lack such labels because AWS did not answer. They are chosen last. */
  isUnknown?: (node: NodeView) => boolean;
}

export function planPin(
  policy: Policy,
  pin: Pin,
  { nodes, claim, now, isUnsettled, isUnknown }: PinInputs,
): PinPlan {
  const waiting = claim && "waiting" in claim ? claim.waiting : undefined;
  const labelled: NodeView[] = [];
  const recorded = new Set<NodeView>();
  const healthy: NodeView[] = [];
  const ailing: NodeView[] = [];
  const candidates: NodeView[] = [];
  const paused: NodeView[] = [];
  for (const node of nodes) {
    // A paused node is never written. If it has the label, it fills one of the pin's places.
    if (isPaused(node)) {
      if (hasLabel(pin, node)) paused.push(node);
      continue;
    }
    if (hasLabel(pin, node)) labelled.push(node);
    if (isRecorded(policy, pin, node)) recorded.add(node);
    const holds = hasLabel(pin, node) && (node.labels[pin.key] === pin.value || recorded.has(node));
    const problem = whyIneligible(policy, pin, node, claim, holds ? now - pin.graceMs : Infinity);
    if (holds) (problem ? ailing : healthy).push(node);
    else if (!problem && !waiting && !isUnsettled?.(node)) candidates.push(node);
  }

  const holders = paused.slice(0, pin.count);
  // Our own choice comes first: a newcomer displaces no holder, and a stripped label is put back.
  const choose = (pool: readonly NodeView[]): void => {
    const tierOf = (node: NodeView): number =>
      recorded.has(node) || lostToMistake(policy, pin, node, now) ? 0 : isUnknown?.(node) ? 2 : 1;
    for (const tier of [0, 1, 2]) {
      if (holders.length === pin.count) return;
      const inTier = pool.filter((node) => tierOf(node) === tier);
      fill(pin, holders, inTier);
    }
  };
  choose(healthy);
  choose(candidates);
  const shortfall = pin.count - holders.length;
  // With no successor, a holder keeps the label.
  choose(ailing);

  const kept = new Set(holders);
  const release = (from: readonly NodeView[]): PinMove[] =>
    from.filter((node) => !kept.has(node)).map((node) => ({ node, holds: false }));
  const moves = [
    ...release(labelled),
    ...holders.filter((node) => !isPaused(node)).map((node) => ({ node, holds: true })),
    // A record that outlived its label would let the node pass for our choice later.
    ...release([...recorded].filter((node) => !hasLabel(pin, node))),
  ].filter((move) => pinChanges(policy, pin, move).length > 0);
  const graceEnds = healthy.flatMap(({ notReadySince }) =>
    notReadySince === undefined ? [] : [notReadySince + pin.graceMs],
  );
  const message = waiting ?? `${pin.count - shortfall} of ${pin.count} eligible nodes found`;
  const isShort = shortfall > 0 || waiting !== undefined;
  return {
    pin,
    moves,
    holders,
    shortfall,
    skips: isShort
      ? [{ target: "label", key: pin.key, rule: "pin", reason: "pin-shortfall", message }]
      : [],
    recheckAt: graceEnds.length > 0 ? Math.min(...graceEnds) : undefined,
  };
}

export function pinChanges(policy: Policy, pin: Pin, { node, holds, history }: PinMove): Change[] {
  const [before, after] = [own(node.labels, pin.key), holds ? pin.value : undefined];
  const label: Change[] =
    before === after ? [] : [{ target: "label", key: pin.key, before, after, rule: "pin" }];
  if (history) label.push(history);
  const { record, unreadable } = readNodeRecord(node, policy.owner);
  if (unreadable === "newer") return label;
  const others = (keys: readonly string[]): string[] => keys.filter((key) => key !== pin.key);
  const pins = [...others(record.pins), ...(holds ? [pin.key] : [])];
  return [
    ...label,
    ...recordChange(node, policy.owner, { ...record, labels: others(record.labels), pins }),
  ];
}

/** Whether the pin's selector or spread reads a label that a rule or a tag can write. */
export function readsWrittenLabel(policy: Policy, { selector, spread }: Pin): boolean {
  return [...selector.map(({ key }) => key), ...(spread === undefined ? [] : [spread])].some(
    (key) =>
      key === CAPACITY_TYPE_LABEL ||
      policy.labels.some((rule) => rule.key === key) ||
      tagsCouldSet(policy, "label", key),
  );
}

/** Whether the node's own plan can change how it stands with a pin. */
export function pinsNeedFacts(policy: Policy, node: NodeView): boolean {
  return policy.pins.some((pin) => isGated(policy, node) || readsWrittenLabel(policy, pin));
}

/** Why `node` cannot hold the pin. Being NotReady is forgiven if it began after `forgivenAfter`. */
export function whyIneligible(
  policy: Policy,
  pin: Pin,
  node: NodeView,
  claim: ClaimZones | undefined,
  forgivenAfter: number,
): string | undefined {
  if (!matchesSelector(pin.selector, node.labels)) return "it does not match the pin's selector";
  if (isPaused(node)) return "it is paused";
  if (!isManaged(policy, node)) return "it is outside node_selector";
  if (node.instance === "fargate") return "it is a Fargate node";
  if (node.unschedulable) return "it is cordoned";
  if (node.deleting || node.taints.some(({ key }) => REMOVAL_TAINT.test(key)))
    return "it is being removed";
  if (isGated(policy, node)) return "it is gated";
  if (isUninitialized(node)) return "the cloud controller has not initialized it";
  if (node.notReadySince !== undefined && node.notReadySince <= forgivenAfter)
    return "it is not Ready";
  if (claim && "zones" in claim && !claim.zones.includes(zoneOf(node) ?? "")) {
    return `it is not in the zone of ${pin.claim} (${claim.zones.join(", ")})`;
  }
  return undefined;
}

/** Moves the best of `pool` into `holders` until there are enough, emptiest spread value first. */
function fill(pin: Pin, holders: NodeView[], pool: readonly NodeView[]): void {
  const domainOf = (node: NodeView): string | undefined => {
    if (pin.spread === undefined) return "";
    return ZONE_LABELS.includes(pin.spread) ? zoneOf(node) : own(node.labels, pin.spread);
  };
  const taken = new Map<string | undefined, number>();
  const take = (node: NodeView): number => {
    const domain = domainOf(node);
    const place = taken.get(domain) ?? 0;
    taken.set(domain, place + 1);
    // A node without the spread label is the last resort.
    return domain === undefined ? Number.MAX_SAFE_INTEGER : place;
  };
  holders.forEach(take);
  const ranked = pool
    .toSorted(byPreference)
    .map((node) => ({ node, place: take(node) }))
    .sort((a, b) => a.place - b.place);
  for (const { node } of ranked.slice(0, pin.count - holders.length)) holders.push(node);
}

/** The newest node is the last that a rolling upgrade will replace. */
function byPreference(a: NodeView, b: NodeView): number {
  return (
    doubt(a) - doubt(b) || (b.createdAt ?? 0) - (a.createdAt ?? 0) || compareText(a.name, b.name)
  );
}

function doubt(node: NodeView): number {
  if (node.notReadySince !== undefined) return 2;
  return node.taints.some(({ key }) => key === REMOVAL_CANDIDATE_TAINT) ? 1 : 0;
}

/** Whether a config edit took the pin from this node, so that giving it back undoes that edit. */
function lostToMistake(policy: Policy, pin: Pin, node: NodeView, now: number): boolean {
  return isUndo(readHistory(node, policy.owner, now), {
    target: "label",
    key: pin.key,
    after: pin.value,
  });
}

export function hasLabel(pin: Pin, node: NodeView): boolean {
  return Object.hasOwn(node.labels, pin.key);
}

export function isRecorded(policy: Policy, pin: Pin, node: NodeView): boolean {
  // Searching the text first spares parsing the record of every node in the fleet.
  const text = own(node.annotations, recordAnnotation(policy.owner));
  if (!text?.includes(pin.key)) return false;
  return readNodeRecord(node, policy.owner).record.pins.includes(pin.key);
}

function zoneOf(node: NodeView): string | undefined {
  for (const key of ZONE_LABELS) if (node.labels[key]) return node.labels[key];
  return undefined;
}
