/** Advice for autoscalers, for people and as Terraform. */
import { createHash } from "node:crypto";
import { stringify } from "yaml";
import type { StringMap } from "../../base/maps.ts";
import type { LeftOut } from "../../plan/hints-groups.ts";
import type { NodePoolHint } from "../../plan/hints-node-pools.ts";
import type { AutoscalerHints } from "../../plan/hints.ts";
import { count, printable, section } from "./terminal.ts";

const WHY_LEFT_OUT: Record<LeftOut["why"], string> = {
  varies: "it can differ between the group's nodes",
  "needs-a-node": "only a running node can show its value",
  "too-long": "its tag would pass the limit of 128 characters",
};

/** Unless `isComplete`, there is no summary, since a group that was not read may lack hints too. */
export function renderHints(hints: AutoscalerHints, isComplete = true): string[] {
  const { groupTags, groups, clusterAutoscalerFlags, nodePools, warnings } = hints;
  const lacking = [...Map.groupBy(groupTags, ({ tags }) => JSON.stringify(tags)).values()].flatMap(
    (alike) =>
      under(
        `To scale up from zero, tag ${alike.map(({ group }) => group).join(", ")}:`,
        Object.entries(alike[0]?.tags ?? {}).map(([key, value]) => `${key}=${value}`),
      ),
  );
  const leftOut = groups.flatMap(({ group, canBeEmpty, leftOut: keys }) =>
    (canBeEmpty ? keys : []).map(({ target, key, why }) => ({
      group,
      text: `${target} ${key}, as ${WHY_LEFT_OUT[why]}`,
    })),
  );
  const sections: [string, string[]][] = [
    ["Auto Scaling groups", lacking],
    [
      "No hint is possible",
      [...Map.groupBy(leftOut, ({ text }) => text)].flatMap(([text, alike]) =>
        under(`${text}:`, [alike.map(({ group }) => group).join(", ")]),
      ),
    ],
    ["Flags for cluster-autoscaler", clusterAutoscalerFlags],
    ...nodePools.map((pool): [string, string[]] => [
      `${pool.isAutoMode ? "Auto Mode" : "Karpenter"} NodePool ${pool.nodePool}`,
      renderNodePool(pool),
    ]),
    ["Warnings", warnings],
  ];
  const all = count(groups.length, "Auto Scaling group");
  const summary =
    groupTags.length > 0
      ? `Hint tags are missing from ${groupTags.length} of ${all}. Adding them replaces no node; -o terraform prints them as resources.`
      : `No hint tag is missing from ${all}.`;
  return [
    ...sections.flatMap(([title, lines]) => section(printable(title), lines.map(printable))),
    ...(isComplete ? [summary] : []),
  ];
}

function renderNodePool(pool: NodePoolHint): string[] {
  const { labels, labelsFromKarpenter19, taints, startupTaints } = pool;
  return [
    ...(pool.replacesNodes
      ? ["Editing spec.template replaces every node of the pool, within its disruption budgets."]
      : []),
    ...under(
      "Add to spec.template whatever it lacks of:",
      asYaml({ metadata: { labels }, spec: { taints, startupTaints } }),
    ),
    ...under(
      "On Karpenter 1.9 or later, also:",
      asYaml({ metadata: { labels: labelsFromKarpenter19 } }),
    ),
    ...(pool.isBuiltIn
      ? ["This pool is built in and cannot be edited. To declare keys, create a pool of your own."]
      : []),
    ...under("No node is launched for a pod that selects:", pool.undeclarableLabels),
    ...under("A node may be launched for a pod that does not tolerate:", pool.undeclarableTaints),
  ];
}

/** Leaves out every part that is empty. */
function asYaml(template: Record<string, Record<string, object>>): string[] {
  const filled = <Part extends object>(entries: [string, Part][]): Record<string, Part> =>
    Object.fromEntries(entries.filter(([, part]) => Object.keys(part).length > 0));
  const parts = filled(
    Object.entries(template).map(([name, part]) => [name, filled(Object.entries(part))]),
  );
  // Kubernetes reads YAML 1.1, in which a bare `yes` is not text.
  return Object.keys(parts).length > 0
    ? stringify(parts, { version: "1.1" }).trimEnd().split("\n")
    : [];
}

function under(title: string, lines: readonly string[]): string[] {
  return lines.length > 0 ? [title, ...lines.map((line) => `  ${line}`)] : [];
}

/** Tags that a group has already are included, or a fresh copy of the file would delete them. */
export function renderTerraform({ groups }: AutoscalerHints): string[] {
  return [
    "# Hint tags for cluster-autoscaler, from `eks-node-labeler hints -o terraform`.",
    ...groups.flatMap(({ group, tags }) =>
      Object.keys(tags).length > 0 ? ["", ...tagResource(group, tags)] : [],
    ),
  ];
}

function tagResource(group: string, tags: StringMap): string[] {
  const entries = Object.entries(tags).map(([key, value]) => [hclString(key), hclString(value)]);
  const width = Math.max(...entries.map(([key = ""]) => key.length));
  return [
    `resource "aws_autoscaling_group_tag" "${resourceName(group)}" {`,
    "  for_each = {",
    ...entries.map(([key = "", value]) => `    ${key.padEnd(width)} = ${value}`),
    "  }",
    "",
    `  autoscaling_group_name = ${hclString(group)}`,
    "",
    "  tag {",
    "    key                 = each.key",
    "    value               = each.value",
    "    propagate_at_launch = false",
    "  }",
    "}",
  ];
}

/** A name that had to be cleaned gets a hash, so that no two groups share one. */
function resourceName(group: string): string {
  const cleaned = group.replace(/[^\w-]/g, "_");
  const hash = createHash("sha256").update(group).digest("hex").slice(0, 8);
  return `hints_${cleaned}${cleaned === group ? "" : `_${hash}`}`;
}

/** `${` and `%{` would start a template. Written as escapes, they are text wherever they stand. */
function hclString(text: string): string {
  const escaped = text.replace(/["\\]/g, "\\$&").replace(/[$%](?=\{)/g, (sign) => {
    return `\\u00${sign.charCodeAt(0).toString(16)}`;
  });
  return `"${printable(escaped)}"`;
}
