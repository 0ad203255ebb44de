/** A plan for programs: everything, by node. */
import type { Policy } from "../../model/policy.ts";
import { editsAsJson, hasEdits } from "./diff.ts";
import { holdsAsJson } from "./holds.ts";
import type { PlanReport } from "./plan.ts";

/** Part of a group says nothing about what all of its nodes share, so advice needs the whole fleet. */
export async function planAsJson(
  policy: Policy,
  { nodes, pins, holds, workloads, now }: PlanReport,
  isWholeFleet: boolean,
): Promise<object> {
  const { autoscalerHints } = await import("../../plan/hints.ts");
  return {
    summary: {
      nodes: nodes.length,
      changed: nodes.filter(hasEdits).length,
      held: nodes.filter(({ held }) => held.length > 0).length,
      skips: nodes.reduce((sum, { skips }) => sum + skips.length, 0),
    },
    nodes: nodes
      .filter(
        (each) => hasEdits(each) || each.held.length + each.skips.length + each.warnings.length > 0,
      )
      .map((each) => ({
        ...editsAsJson(each),
        held: each.held,
        skips: each.skips,
        warnings: each.warnings,
      })),
    pins: pins.map(({ pin, holders, shortfall, skips }) => ({
      name: pin.key,
      holders: holders.map(({ name }) => name),
      shortfall,
      skips,
    })),
    holds: holdsAsJson(holds, now),
    workloads,
    autoscalers: isWholeFleet ? autoscalerHints(policy, nodes) : undefined,
  };
}
