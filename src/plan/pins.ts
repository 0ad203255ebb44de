/** The planner's part for `pins`: which nodes hold a label, decided over the whole fleet. */
import { compareText } from "../base/compare-text.ts";
import { own } from "../base/maps.ts";
import type { Facts } from "../facts/facts.ts";
import { applyChanges, recordChange, type Change } from "../model/changes.ts";
import { isGated, isPaused, isUninitialized } from "../model/node-state.ts";
import { annotationBytes, MAX_ANNOTATION_BYTES, type NodeView } from "../model/node.ts";
import type { Skip } from "../model/outcome.ts";
import type { Pin } from "../model/pin.ts";
import type { Policy } from "../model/policy.ts";
import { readNodeRecord } from "../model/record.ts";
import { taintId } from "../model/taints.ts";
import type { ClaimZones } from "./claim-zones.ts";
import { chooseHolders, type Choice, type ChoiceInput, type Pool } from "./pins-choice.ts";
import {
  blockingTaints,
  hasLabel,
  isInZones,
  isLasting,
  isProvisional,
  isRecorded,
  isZoneDisproved,
  NOT_READY,
  perValueOf,
  readsFacts,
  whyIneligible,
  whyOutOfScope,
} from "./pins-eligibility.ts";

export type { ClaimZones };
export { isRecorded, pinsNeedFacts, whyIneligible } from "./pins-eligibility.ts";

const MAX_VALUES_NAMED = 5;

export interface PinMove {
  node: NodeView;
  holds: boolean;
  /** The node has a taint that the pin's pods may not tolerate, so a better node may take over. */
  isProvisional?: boolean;
  /** What the brake adds to the node's history with this move. */
  history?: Change;
}

export interface PinPlan {
  pin: Pin;
  /** To be made in this order. Removals come first, so that a crash never leaves too many holders. */
  moves: PinMove[];
  holders: NodeView[];
  /** How many holders the pin should have, over all values of `per`. */
  wanted: number;
  /** How many of those it will lack, or have on an ineligible node, once the moves are made. */
  shortfall: number;
  /** Whether `keepsSurplus` kept any holder. */
  hasSurplus: boolean;
  /** Whether, once the moves are made, a node that becomes eligible could change the plan. */
  isOpen: boolean;
  skips: Skip[];
  /** When the plan will differ by the passing of time alone. */
  recheckAt?: number;
}

export interface PinInputs {
  nodes: readonly NodeView[];
  claim: ClaimZones | undefined;
  now: number;
  /** The names of the nodes whose NodeClaim has drifted. */
  drifted?: ReadonlySet<string>;
  /** Gives nothing for a node that AWS has not been asked about yet. */
  factsOf?: (node: NodeView) => Facts | undefined;
  /** Nodes whose own plan is still to be written. */
  isPending?: (node: NodeView) => boolean;
  /** Nodes that are about to get keys which the pin reads. They may keep it, but not gain it. */
  isUnsettled?: (node: NodeView) => boolean;
  /** Nodes that have refused a write lately. They are tried last. */
  isUnwritable?: (node: NodeView) => boolean;
  /** Keeps the holders that a percentage no longer calls for, in case the fleet grows back. */
  keepsSurplus?: boolean;
  /** Nodes that the last plan chose. Unlike a node's record, no kubelet can forge that. */
  wasChosen?: (node: NodeView) => boolean;
  /** The pin has had all its holders under this config, so no move now undoes an edit. */
  wasPlaced?: boolean;
}

export function planPin(policy: Policy, pin: Pin, inputs: PinInputs): PinPlan {
  const { nodes, claim, now } = inputs;
  const pools = sortIntoPools(policy, pin, inputs);
  const choiceInput = choiceInputOf(policy, pin, inputs);
  const choices = [...pools]
    .sort(([a], [b]) => compareText(a, b))
    .map(([value, pool]) => ({ value, ...chooseHolders(choiceInput, pool) }));
  const holders = choices.flatMap((choice) => choice.holders);

  const kept = new Set(holders);
  const released = nodes.filter(
    (node) =>
      (hasLabel(pin, node) || isRecorded(policy, pin, node)) && !kept.has(node) && !isPaused(node),
  );
  const release = (hadLabel: boolean): PinMove[] =>
    released
      .filter((node) => hasLabel(pin, node) === hadLabel)
      .map((node) => ({ node, holds: false }));
  const moves = [
    ...release(true),
    ...placements(policy, pin, nodes, choices),
    // A record that outlived its label would let the node pass for our choice later.
    ...release(false),
  ].filter((move) => pinChanges(policy, pin, move).length > 0);

  const sum = (field: "wanted" | "shortfall"): number =>
    choices.reduce((total, choice) => total + choice[field], 0);
  const [wanted, shortfall] = [sum("wanted"), sum("shortfall")];
  const short = choices.flatMap(({ value, shortfall: lacks }) =>
    lacks > 0 && value ? [value] : [],
  );
  const message =
    claim && "waiting" in claim ? claim.waiting : describeShortfall(pin, wanted, shortfall, short);
  const rechecks = [
    ...choices.flatMap(({ recheckAt }) => recheckAt ?? []),
    ...holders.flatMap(({ notReadySince }) =>
      notReadySince === undefined ? [] : notReadySince + pin.graceMs,
    ),
  ].filter((time) => time > now);
  return {
    pin,
    moves,
    holders,
    wanted,
    shortfall,
    hasSurplus: choices.some((choice) => choice.holders.length > choice.wanted),
    isOpen:
      shortfall > 0 ||
      followsFleet(pin) ||
      choices.some(({ awaitsBetter }) => awaitsBetter) ||
      moves.some((move) => move.isProvisional),
    skips: message === undefined ? [] : [shortfallSkip(pin, message)],
    recheckAt: rechecks.length > 0 ? Math.min(...rechecks) : undefined,
  };
}

/** Whether the number of holders depends on which nodes there are. */
export function followsFleet({ count, per }: Pin): boolean {
  return per !== undefined || typeof count !== "number";
}

export function shortfallSkip({ key }: Pin, message: string): Skip {
  return { target: "label", key, rule: "pin", reason: "pin-shortfall", message };
}

export function pinChanges(policy: Policy, pin: Pin, move: PinMove): Change[] {
  const { node, holds, history } = move;
  const [before, after] = [own(node.labels, pin.key), holds ? pin.value : undefined];
  const changes: Change[] =
    before === after ? [] : [{ target: "label", key: pin.key, before, after, rule: "pin" }];
  // A kubelet could otherwise keep the label, by leaving its annotations no room for the history.
  const fits = (change: Change): boolean =>
    annotationBytes(applyChanges(node, [change]).annotations) <= MAX_ANNOTATION_BYTES;
  if (history && fits(history)) changes.push(history);
  const { record, unreadable } = readNodeRecord(node, policy.owner);
  if (unreadable === "newer") return changes;
  const listed = (keys: readonly string[], hasKey = false): string[] => [
    ...keys.filter((key) => key !== pin.key),
    ...(hasKey ? [pin.key] : []),
  ];
  const [labels, pins] = [listed(record.labels, move.isProvisional), listed(record.pins, holds)];
  return [...changes, ...recordChange(node, policy.owner, { ...record, labels, pins })];
}

/** One pool for each value of `per` that some node in the pin's scope has. */
function sortIntoPools(policy: Policy, pin: Pin, inputs: PinInputs): Map<string, Pool> {
  const { nodes, claim, now, factsOf, isUnsettled } = inputs;
  const mayPlace = !(claim && "waiting" in claim);
  const pools = new Map<string, Pool>();
  const poolOf = (value: string): Pool => {
    let pool = pools.get(value);
    if (!pool) {
      pool = { paused: [], healthy: [], notReady: [], leaving: [], candidates: [], size: 0 };
      pools.set(value, pool);
    }
    return pool;
  };
  const strays: NodeView[] = [];

  for (const node of nodes) {
    const holds =
      hasLabel(pin, node) &&
      (node.labels[pin.key] === pin.value || isPaused(node) || isRecorded(policy, pin, node));
    const problem = whyIneligible(policy, pin, node, claim, holds ? now - pin.graceMs : Infinity);
    const value = perValueOf(pin, node);
    if (value === undefined) {
      if (holds) strays.push(node);
      continue;
    }
    if (!holds && isZoneDisproved(pin, node, factsOf?.(node))) continue;
    // A value whose nodes are all unfit is short of holders, but one whose first node is joining is not.
    const countsForValue =
      !problem ||
      (!whyOutOfScope(policy, pin, node) &&
        isInZones(node, claim) &&
        !isGated(policy, node) &&
        !isUninitialized(node));
    if (!holds && (!countsForValue || isUnsettled?.(node))) continue;

    const pool = poolOf(value);
    if (!problem || problem === NOT_READY || (holds && isPaused(node))) pool.size++;
    if (!holds) {
      if (!problem && mayPlace) pool.candidates.push(node);
    } else if (isPaused(node)) pool.paused.push(node);
    else if (!problem) pool.healthy.push(node);
    else (problem === NOT_READY ? pool.notReady : pool.leaving).push(node);
  }
  // If no node has the label of `per`, it is probably misspelt, and the holders have no successor.
  if (pools.size === 0)
    for (const node of strays) poolOf("")[isPaused(node) ? "paused" : "leaving"].push(node);
  if (pools.size === 0) poolOf("");
  return pools;
}

function choiceInputOf(policy: Policy, pin: Pin, inputs: PinInputs): ChoiceInput {
  const {
    now,
    drifted,
    factsOf,
    isPending,
    isUnwritable,
    keepsSurplus = false,
    wasPlaced = false,
  } = inputs;
  const needsFacts = factsOf !== undefined && readsFacts(policy, pin);
  return {
    policy,
    pin,
    now,
    keepsSurplus,
    wasPlaced,
    wasChosen: (node) => inputs.wasChosen?.(node) ?? false,
    isDrifted: ({ name }) => drifted?.has(name) ?? false,
    isUnwritable: (node) => isUnwritable?.(node) ?? false,
    // Such a node may still get a label or a taint that would have ruled it out.
    isUnknown(node) {
      if (!needsFacts || typeof node.instance === "string") return false;
      const facts = factsOf(node);
      return !facts || facts.gap !== undefined || (isPending?.(node) ?? false);
    },
  };
}

/** A move for each holder, whether or not it changes anything. */
function placements(
  policy: Policy,
  pin: Pin,
  nodes: readonly NodeView[],
  choices: readonly Choice[],
): PinMove[] {
  // Where the selector leaves only tainted nodes, the pin's pods are meant to tolerate the taints.
  let isForTaintedNodes: boolean | undefined;
  const meansTaintedNodes = (): boolean =>
    (isForTaintedNodes ??=
      pin.selector.length > 0 &&
      nodes.every(
        (node) =>
          whyOutOfScope(policy, pin, node) ||
          blockingTaints(policy, pin, node).some((taint) => isLasting(policy, taint)),
      ));
  return choices.flatMap(({ holders, tolerated }) =>
    holders
      .filter((node) => !isPaused(node))
      .map((node): PinMove => {
        const isInDoubt = blockingTaints(policy, pin, node).some(
          (taint) => !tolerated.has(taintId(taint)),
        );
        const isKnown = hasLabel(pin, node) || isRecorded(policy, pin, node);
        const provisional =
          isInDoubt && (isKnown ? isProvisional(policy, pin, node) : !meansTaintedNodes());
        return { node, holds: true, isProvisional: provisional };
      }),
  );
}

function describeShortfall(
  { per }: Pin,
  wanted: number,
  shortfall: number,
  values: readonly string[],
): string | undefined {
  if (shortfall === 0) return undefined;
  const found = `${wanted - shortfall} of ${wanted} eligible nodes found`;
  if (per === undefined) return found;
  if (values.length === 0) return `${found}; no node that the pin selects has a value for ${per}`;
  const more =
    values.length > MAX_VALUES_NAMED ? ` and ${values.length - MAX_VALUES_NAMED} more` : "";
  return `${found}; too few have ${per}=${values.slice(0, MAX_VALUES_NAMED).join(", ")}${more}`;
}
