import { isManaged } from "../../model/node-state.ts";
import type { NodeView } from "../../model/node.ts";
import { matchesSelector, parseSelector } from "../../model/selector.ts";
import { planFleet, type NodePlan } from "../../plan/fleet.ts";
import { autoscalerHints, type AutoscalerHints } from "../../plan/hints.ts";
import { pinsNeedFacts, type PinPlan } from "../../plan/pins.ts";
import type { OutputOptions } from "../definitions/options.ts";
import { findConfig } from "../inputs/config.ts";
import {
  failIfIncomplete,
  openSources,
  readClaims,
  survey,
  type SourceOptions,
} from "../inputs/survey.ts";
import { editsAsJson, hasEdits } from "../output/diff.ts";
import { renderPlan } from "../output/plan.ts";
import { printJson, printLines, printNotice } from "../output/terminal.ts";

export async function plan(
  options: SourceOptions & OutputOptions & { selector?: string },
): Promise<void> {
  const selector = parseSelector(options.selector ?? "");
  const isSelected = (node: NodeView): boolean => matchesSelector(selector, node.labels);
  const { policy } = await findConfig(options, true);
  const sources = await openSources(options);
  // Pins are decided over the whole fleet, whichever nodes are shown.
  const matters = (node: NodeView): boolean => isSelected(node) || pinsNeedFacts(policy, node);
  const [{ nodes: fleet, errors }, claims] = await Promise.all([
    survey(policy, sources, (node) => isManaged(policy, node) && matters(node)),
    readClaims(policy, sources.cluster),
  ]);

  const { nodes: all, pins } = planFleet(policy, fleet, claims, Date.now());
  const nodes = all.filter(({ node }) => isSelected(node));
  // Part of a group says nothing about what all of its nodes share.
  const hints = nodes.length === all.length ? autoscalerHints(policy, nodes) : undefined;
  if (options.output === "json") printJson(asJson(nodes, pins, hints));
  else printLines(renderPlan(nodes, pins, hints));

  if (options.instances) noteMissingSnapshots(nodes);
  failIfIncomplete(errors);
  if (nodes.some(hasEdits)) process.exitCode = 1;
}

function noteMissingSnapshots(nodes: readonly NodePlan[]): void {
  if (nodes.some(({ facts }) => !facts.instance && facts.gap?.reason === "not-found"))
    printNotice(
      "warning: facts are missing; give --instances the output of `aws ec2 describe-instances`",
    );
}

function asJson(
  nodes: readonly NodePlan[],
  pins: readonly PinPlan[],
  autoscalers: AutoscalerHints | undefined,
): object {
  return {
    summary: {
      nodes: nodes.length,
      changed: nodes.filter(hasEdits).length,
      skips: nodes.flatMap(({ skips }) => skips).length,
    },
    nodes: nodes
      .filter((each) => hasEdits(each) || each.skips.length + each.warnings.length > 0)
      .map((each) => ({ ...editsAsJson(each), skips: each.skips, warnings: each.warnings })),
    pins: pins.map(({ pin, holders, shortfall, skips }) => ({
      name: pin.key,
      holders: holders.map(({ name }) => name),
      shortfall,
      skips,
    })),
    autoscalers,
  };
}
