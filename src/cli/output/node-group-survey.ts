/** `verify`'s results where no config says what to expect. */
import { RESERVABLE } from "../../node-groups/allocatable.ts";
import { formatQuantity, MI } from "../../node-groups/quantity.ts";
import type { Profile, SurveyedGroup } from "../../node-groups/verify/survey.ts";
import { count, paint, printable, someOf, table } from "./terminal.ts";

const HEADINGS = ["NODES", "TYPE", "OS", "PODS", "RESERVED CPU", "MEMORY", "STORAGE", ""];

export function surveyJson(groups: readonly SurveyedGroup[]): object {
  return {
    ok: groups.every(({ profiles }) => differing(profiles) === 0),
    groups: groups.map(({ name = null, selector = null, profiles }) => ({
      name,
      selector,
      status: differing(profiles) > 0 ? "differs" : "ok",
      results: profiles.map((profile) => ({
        ok: profile.difference === undefined,
        instanceType: profile.instanceType ?? null,
        os: profile.os,
        judged: profile.isModelled,
        nodes: profile.nodes,
        pods: profile.pods ?? null,
        reserved: Object.fromEntries(
          Object.entries(profile.reserved).map(([resource, amount]) => [
            resource,
            amount === undefined ? null : formatQuantity(resource, amount),
          ]),
        ),
        runsDefaults: profile.runsDefaults,
        difference: profile.difference ?? null,
        warnings: profile.warnings,
      })),
    })),
  };
}

export function surveyLines(groups: readonly SurveyedGroup[]): string[] {
  const total = differing(groups.flatMap(({ profiles }) => profiles));
  const verdict =
    total > 0
      ? `Different from the rest of their group: ${count(total, "node")}.`
      : "No node differs from its group.";
  return [
    ...groups.flatMap(groupLines),
    `${verdict} State node_groups in a config to check nodes against it.`,
  ];
}

function groupLines({ name, profiles }: SurveyedGroup): string[] {
  const size = profiles.reduce((sum, { nodes }) => sum + nodes.length, 0);
  const details = [
    ...table([HEADINGS.map((heading) => paint("dim", heading)), ...profiles.map(row)]),
    ...profiles.flatMap(({ nodes, warnings }) =>
      warnings.map((warning) => `${paint("yellow", "Warning:")} ${someOf(nodes)}: ${warning}`),
    ),
  ];
  return [
    `${paint("bold", printable(name ?? "In no group"))}: ${count(size, "node")}`,
    ...details.map((line) => `  ${line}`),
    "",
  ];
}

function row({
  nodes,
  instanceType = "-",
  os,
  pods,
  reserved,
  isModelled,
  runsDefaults,
  difference,
}: Profile): string[] {
  const amounts = RESERVABLE.map((resource) => {
    const amount = reserved[resource];
    if (amount === undefined) return "-";
    return resource === "cpu" ? `${amount}m` : `${Math.round(amount / MI)}Mi`;
  });
  const remark = isModelled ? (runsDefaults ? "the AMI's defaults" : "") : "not judged";
  const verdict = difference ? paint("red", `${difference}: ${someOf(nodes)}`) : remark;
  return [
    String(nodes.length),
    printable(instanceType),
    printable(os),
    String(pods ?? "-"),
    ...amounts,
    verdict,
  ];
}

function differing(profiles: readonly Profile[]): number {
  return profiles.reduce((sum, { nodes, difference }) => sum + (difference ? nodes.length : 0), 0);
}
