/** The brake's step for a pin. Handing the label on disturbs nobody, but taking it from many nodes does. */
import { own } from "../base/maps.ts";
import type { Change } from "../model/changes.ts";
import { historyChange, isRepeat, isUndo, readHistory } from "../model/history.ts";
import { isInService } from "../model/node-state.ts";
import type { NodeView } from "../model/node.ts";
import type { Policy } from "../model/policy.ts";
import { findHolds, type Hold } from "./brake.ts";
import { heldSkip } from "./disruption.ts";
import { isRecorded, type PinMove, type PinPlan } from "./pins.ts";

export interface BrakedPinPlan extends PinPlan {
  /** With a hold there are no moves, since an addition without its removal would exceed the count. */
  hold?: Hold;
  /** Whether any move is disruptive, held or not. */
  isDisruptive: boolean;
}

export interface PinBrakeInput {
  nodes: readonly NodeView[];
  now: number;
  wasInService?: (node: NodeView) => boolean;
  /** The pin has been in order under this config, so a label too many is someone's drift. */
  wasInOrder?: boolean;
}

export function applyPinBrake(policy: Policy, plan: PinPlan, input: PinBrakeInput): BrakedPinPlan {
  const { pin, moves } = plan;
  const { nodes, now, wasInService, wasInOrder } = input;
  const changeOf = ({ node, holds }: PinMove): Change => ({
    target: "label",
    key: pin.key,
    before: own(node.labels, pin.key),
    after: holds ? pin.value : undefined,
    rule: "pin",
  });
  const historyOf = ({ node }: PinMove): ReturnType<typeof readHistory> =>
    readHistory(node, policy.owner, now);

  let successors = moves.filter((move) => move.holds && changeOf(move).before === undefined).length;
  const disruptive = new Set<NodeView>();
  for (const move of moves) {
    const { node, holds } = move;
    const change = changeOf(move);
    if (change.before === undefined || change.before === change.after) continue;
    // Our own holder goes freely only if another takes its place. Drift is repaired whatever its size.
    const isOursToDrop = !holds && isRecorded(policy, pin, node);
    if (isOursToDrop ? successors-- > 0 : wasInOrder) continue;
    if (isUndo(historyOf(move), change) || (holds && isRepeat(historyOf(move), change))) continue;
    if (isInService({ policy, node, now, wasInService: wasInService?.(node) }))
      disruptive.add(node);
  }

  const disruption = { target: "label", key: pin.key, evicts: false, rule: "pin" } as const;
  const fleet = (disruptive.size > 0 ? nodes : []).map((node) => ({
    node,
    waiting: disruptive.has(node) ? [disruption] : [],
    isUnknown: false,
  }));
  const [hold] = findHolds(policy, fleet, now).values();
  if (hold)
    return {
      ...plan,
      moves: [],
      skips: [...plan.skips, heldSkip(disruption)],
      hold,
      isDisruptive: true,
    };

  const withHistory = moves.map((move): PinMove => {
    const change = changeOf(move);
    const entries = {
      disruptive: disruptive.has(move.node) ? [change] : [],
      undoing: isUndo(historyOf(move), change) ? [change] : [],
    };
    if (entries.disruptive.length + entries.undoing.length === 0) return move;
    return { ...move, history: historyChange(move.node, policy.owner, entries, now) };
  });
  return { ...plan, moves: withHistory, isDisruptive: disruptive.size > 0 };
}
