import { isManaged } from "../../model/node-state.ts";
import { autoscalerHints } from "../../plan/hints.ts";
import { findConfig } from "../inputs/config.ts";
import { readScalingGroups } from "../inputs/scaling-groups.ts";
import { failIfIncomplete, openSources, survey, type SourceOptions } from "../inputs/survey.ts";
import { renderHints, renderTerraform } from "../output/hints.ts";
import { printable, printJson, printLines, printNotice } from "../output/terminal.ts";

interface HintsOptions extends SourceOptions {
  output: "table" | "json" | "terraform";
}

export async function hints(options: HintsOptions): Promise<void> {
  const found = await findConfig(options, true);
  // EC2 tags have no bearing on hints, so volumes and interfaces need not be read.
  const needs = { ...found.policy.needs, attached: [] };
  const policy = { ...found.policy, ec2Tags: [], needs };
  const sources = await openSources(options);
  const fleet = await survey(policy, sources, (node) => isManaged(policy, node));
  const groups = await readScalingGroups(policy, fleet.nodes, sources.lookups);
  const errors = [...fleet.errors, ...groups.errors];

  const advice = autoscalerHints(policy, fleet.nodes, groups.described);
  advice.warnings.push(...groups.warnings);
  if (options.output === "json") printJson(advice);
  else if (options.output === "table") printLines(renderHints(advice, errors.length === 0));
  // Applying part of the resources would delete the tags of the rest.
  else if (errors.length === 0) {
    printLines(renderTerraform(advice));
    for (const warning of advice.warnings) printNotice(`warning: ${printable(warning)}`);
  }

  failIfIncomplete(errors);
  if (advice.groupTags.length > 0) process.exitCode = 1;
}
