import { applyChanges, isBookkeeping, type Change } from "../../model/changes.ts";
import { isGated, isManaged } from "../../model/node-state.ts";
import type { NodeView } from "../../model/node.ts";
import type { Target } from "../../model/outcome.ts";
import type { Policy } from "../../model/policy.ts";
import { brakeKeyOf } from "../../model/safety.ts";
import { matchesSelector, parseSelector } from "../../model/selector.ts";
import { evicts } from "../../plan/disruption.ts";
import { planFleet, type FleetPlan, type NodePlan } from "../../plan/fleet.ts";
import { LOST_CONFIG } from "../../plan/gate.ts";
import { pinsNeedFacts } from "../../plan/pins.ts";
import type { NodeTransition } from "../../plan/workloads.ts";
import type { FailOn } from "../definitions/fleet.ts";
import type { OutputOptions } from "../definitions/options.ts";
import { findConfig } from "../inputs/config.ts";
import { readDriftedNodes } from "../inputs/drifted-nodes.ts";
import {
  addFacts,
  errorsIn,
  failIfIncomplete,
  openSources,
  readClaims,
  survey,
  type SourceOptions,
  type Sources,
} from "../inputs/survey.ts";
import { findHurtWorkloads } from "../inputs/workloads.ts";
import { hasEdits } from "../output/diff.ts";
import { isRoutine } from "../output/notes.ts";
import { planAsJson } from "../output/plan-json.ts";
import { renderPlan, skipsOf, type PlanReport } from "../output/plan.ts";
import { streamJson, printLines, printNotice } from "../output/terminal.ts";

interface PlanOptions extends SourceOptions, OutputOptions {
  selector?: string;
  failOn?: FailOn[];
}

export async function plan(options: PlanOptions): Promise<void> {
  const selector = parseSelector(options.selector ?? "");
  const isShown = (node: NodeView): boolean => matchesSelector(selector, node.labels);
  const { policy, source } = await findConfig(options, true);
  const sources = await openSources(options, { pods: true });
  const now = Date.now();
  const fleet = await planCluster(policy, sources, isShown, now);

  const nodes = fleet.nodes.filter(({ node }) => isShown(node));
  const names = new Set(nodes.map(({ node }) => node.name));
  const holds = fleet.holds.filter((hold) => hold.nodes.some((name) => names.has(name)));
  const mayHurt =
    nodes.some((each) => mayHurtPods(policy, each)) ||
    fleet.pins.some(({ isDisruptive }) => isDisruptive);
  const workloads = mayHurt
    ? await findHurtWorkloads(
        sources.cluster,
        fleet.nodes.map((each) => transitionOf(each, isShown(each.node))),
      )
    : undefined;
  const report: PlanReport = { nodes, pins: fleet.pins, holds, workloads, now };
  if (options.output === "json")
    await streamJson(await planAsJson(policy, report, nodes.length === fleet.nodes.length));
  else printLines(renderPlan(report));

  if (fleet.isConfigLost && source !== undefined) throw new Error(LOST_CONFIG);
  if (fleet.isConfigLost)
    printNotice("warning: nodes have keys that a config set; name it with --config");
  failIfIncomplete(await errorsIn(fleet.nodes, sources));
  if (options.failOn) failOn(options.failOn, policy, report);
  else if (nodes.some(hasEdits) || holds.length > 0) process.exitCode = 1;
}

/** Reads the facts of the nodes that are not shown only where a pin or the brake depends on them. */
async function planCluster(
  policy: Policy,
  sources: Sources,
  isShown: (node: NodeView) => boolean,
  now: number,
): Promise<FleetPlan> {
  const matters = (node: NodeView): boolean => isShown(node) || pinsNeedFacts(policy, node);
  const [{ nodes }, claims] = await Promise.all([
    survey(policy, sources, (node) => isManaged(policy, node) && matters(node)),
    readClaims(policy, sources.cluster),
  ]);
  const drifted = await readDriftedNodes(policy, sources.cluster, nodes);
  const first = planFleet(policy, nodes, claims, now, drifted);
  const unread = nodes.filter(({ node }) => isManaged(policy, node) && !matters(node));
  // The brake counts an unread node as one that may be waiting, so what it lets through stands.
  if (unread.length === 0 || first.holds.length === 0) return first;
  await addFacts(policy, sources, unread);
  return planFleet(policy, nodes, claims, now, drifted);
}

/** The brake takes a node of under two minutes to be joining, but without the gate it may run pods. */
function mayHurtPods(policy: Policy, { node, changes, disruptions }: NodePlan): boolean {
  return (
    disruptions.some(({ target }) => target === "label" || target === "taint") ||
    (!isGated(policy, node) && changes.some(evicts))
  );
}

/** Held changes count, since the question before an approval is what they would do. */
function transitionOf({ node, changes, held }: NodePlan, isShown: boolean): NodeTransition {
  const deciding = [...changes, ...held].filter(
    (change): change is Change => change.target === "label" || change.target === "taint",
  );
  return { before: node, after: isShown ? applyChanges(node, deciding) : node };
}

function failOn(kinds: readonly FailOn[], policy: Policy, report: PlanReport): void {
  const { nodes, holds, workloads } = report;
  // Lifting the gate and handing a pin on are routine, and no config edit is behind them.
  const isRemoval = (change: Change<Target>): boolean =>
    change.after === undefined &&
    !isBookkeeping(change) &&
    brakeKeyOf(change).key !== policy.gate.taint;
  const isPinMove = ({ target, key }: Change<Target>): boolean =>
    target === "label" &&
    report.pins.some(({ pin, isDisruptive }) => pin.key === key && !isDisruptive);
  const found: Record<FailOn, boolean> = {
    held: holds.length > 0,
    removals: nodes.some(({ changes, held, tags }) =>
      [...changes, ...held, ...tags.flatMap((each) => each.changes)].some(
        (change) => isRemoval(change) && !isPinMove(change),
      ),
    ),
    evictions: workloads?.hurt.some(({ evictions }) => evictions.length > 0) ?? false,
    skips: skipsOf(report).some((skip) => !isRoutine(skip)),
  };
  if (kinds.includes("evictions") && !found.evictions && workloads?.mayMissEvictions)
    throw new Error(`--fail-on evictions cannot be decided. ${workloads.unread.join(" ")}`);
  const failed = kinds.filter((kind) => found[kind]);
  if (failed.length === 0) return;
  printNotice(`The plan fails on: ${failed.join(", ")}.`);
  process.exitCode = 1;
}
