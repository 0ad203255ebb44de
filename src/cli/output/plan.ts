/** A plan for people. What matters most comes last, where a terminal leaves it in view. */
import type { Change } from "../../model/changes.ts";
import { CAPACITY_TYPE_LABEL } from "../../model/keys.ts";
import type { Skip } from "../../model/outcome.ts";
import type { Hold } from "../../plan/brake.ts";
import type { NodePlan } from "../../plan/fleet.ts";
import type { BrakedPinPlan } from "../../plan/pin-brake.ts";
import type { WorkloadReport } from "../inputs/workloads.ts";
import { hasEdits, heldEdits, renderDiff, summarize } from "./diff.ts";
import { renderHolds } from "./holds.ts";
import { nodesOf, renderNotes, skipNote, type Note } from "./notes.ts";
import { count, paint, section } from "./terminal.ts";
import { renderWorkloads, summarizeWorkloads } from "./workloads.ts";

const HINTS_POINTER =
  "Autoscalers cannot foresee these keys. `eks-node-labeler hints` says what to tell them.";

export interface PlanReport {
  nodes: readonly NodePlan[];
  pins: readonly BrakedPinPlan[];
  holds: readonly Hold[];
  /** Absent where no change could hurt a pod, so that none was read. */
  workloads?: WorkloadReport;
  now: number;
}

export function renderPlan(report: PlanReport): string[] {
  const { nodes, holds, workloads, now } = report;
  const skips = skipsOf(report).map(skipNote);
  const warnings = nodes.flatMap(({ node, warnings: own }) =>
    own.map(({ kind, message }): Note => ({ kind, lines: [message], node: node.name })),
  );
  const skipped = nodesOf(skips).length;
  const evicting = nodesOf(warnings.filter(({ kind }) => kind === "evicts-pods")).length;
  const held = nodes.filter((each) => each.held.length > 0).length;
  const summary = [
    nodes.some(hasEdits)
      ? summarize(nodes)
      : `No changes to ${count(nodes.length, "node")}${held > 0 ? " yet" : ""}.`,
    held > 0 ? paint("red", `The brake holds changes to ${count(held, "node")}.`) : [],
    skipped > 0 ? `Something is skipped on ${count(skipped, "node")}.` : [],
    evicting > 0 && workloads?.unread.length
      ? paint("red", `Pods may be evicted from ${count(evicting, "node")}.`)
      : [],
    workloads ? summarizeWorkloads(workloads) : [],
  ];
  return [
    ...section("Changes", renderDiff(nodes)),
    ...(nodes.some(({ changes }) => changes.some(affectsScaling)) ? [HINTS_POINTER, ""] : []),
    ...section("Skipped", renderNotes(skips)),
    ...section("Warnings", renderNotes(warnings)),
    ...section("Held changes", renderDiff(nodes.map(heldEdits))),
    ...section(
      held > 0 ? "Workloads, counting the held changes too" : "Workloads",
      workloads ? renderWorkloads(workloads) : [],
    ),
    ...section("Held by the brake", renderHolds(holds, now)),
    summary.flat().join(" "),
  ];
}

/** Every skip but those of held changes, which are shown with their hold. */
export function skipsOf({
  nodes,
  pins,
}: Pick<PlanReport, "nodes" | "pins">): (Skip & { node?: string })[] {
  const isShown = ({ reason }: Skip): boolean => reason !== "over-budget";
  return [
    ...nodes.flatMap(({ node, skips }) =>
      skips.filter(isShown).map((skip) => ({ ...skip, node: node.name })),
    ),
    ...pins.flatMap(({ skips, shortfall }) =>
      skips
        .filter(isShown)
        .map((skip) => ({ ...skip, message: `${skip.message}; shortfall ${shortfall}` })),
    ),
  ];
}

function affectsScaling({ target, key, after }: Change): boolean {
  return target !== "annotation" && after !== undefined && key !== CAPACITY_TYPE_LABEL;
}
