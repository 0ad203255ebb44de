import { parse as parsePath } from "node:path";
import { error, isError } from "../../node-groups/boot/findings.ts";
import type { Os } from "../../node-groups/defaults.ts";
import { isTargetOf, lintTarget, type LintResult } from "../../node-groups/lint/lint.ts";
import type { Target } from "../../node-groups/lint/target.ts";
import type { Networking } from "../../node-groups/max-pods.ts";
import type { NodeGroup } from "../../node-groups/schema.ts";
import type { GlobalOptions, OutputOptions } from "../definitions/options.ts";
import { openConfig } from "../inputs/config.ts";
import { findGroup } from "../inputs/node-group-lookups.ts";
import { readLintFile, type LintFile } from "../inputs/node-group-targets.ts";
import { lintJson, lintLines } from "../output/lint.ts";
import { printJson, printLines } from "../output/terminal.ts";

export interface LintOptions extends GlobalOptions, OutputOptions, Networking {
  os?: Os;
  group?: string;
}

export async function lint(paths: readonly string[], options: LintOptions): Promise<void> {
  const { policy, nodeGroups } = await openConfig(options);
  const groups = options.group === undefined ? nodeGroups : [findGroup(nodeGroups, options.group)];
  const results: LintResult[] = [];
  const unseen = new Set(groups.filter(({ kind }) => kind !== "karpenter"));
  let hasPlan = false;

  for (const path of paths) {
    const { format, targets } = await readLintFile(path);
    hasPlan ||= format === "plan";
    for (const target of targets) {
      const group = groupFor(target, format, groups);
      if (group) unseen.delete(group);
      if (format === "user-data" && !options.os && !group) {
        throw new Error(`${path} is user data, so name its OS: --os al2023, al2 or bottlerocket`);
      }
      const context = {
        group,
        configPath: options.config,
        gateTaint: policy.gate.taint,
        os: options.os,
        networking: options,
      };
      results.push(lintTarget(target, context));
    }
  }
  // A plan is expected to hold every group. A single template is not.
  if (hasPlan) results.push(...[...unseen].map(notFound));
  if (results.length === 0)
    throw new Error(`found no node group or launch template in ${paths.join(", ")}`);

  if (options.output === "json") printJson(lintJson(results));
  else printLines(lintLines(results));
  if (results.some(({ findings }) => findings.some(isError))) process.exitCode = 1;
}

function groupFor(
  target: Target,
  format: LintFile["format"],
  groups: readonly NodeGroup[],
): NodeGroup | undefined {
  if (format === "plan")
    return groups.find((group) => group.kind !== "karpenter" && isTargetOf(group, target));
  const named = groups.find(
    ({ name }) => name === target.name || name === parsePath(target.name).name,
  );
  if (named || groups.length <= 1) return named ?? groups[0];
  throw new Error(
    `the config has several node_groups; say with --group which one ${target.address} is for`,
  );
}

function notFound({ name, os }: NodeGroup): LintResult {
  const fix =
    "Give the group that name in the plan, pass the plan that has it too, or check one group with --group.";
  return {
    name,
    address: "node_groups",
    os,
    instanceTypes: [],
    rows: [],
    notes: [],
    findings: [error("not-found", undefined, "No node group of this name is in the plan.", fix)],
  };
}
