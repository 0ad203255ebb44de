/** `verify`'s results, for people and as JSON. */
import { TAINTS } from "../../node-groups/kubelet/fields.ts";
import { checkName, type Check } from "../../node-groups/verify/checks.ts";
import { hasFailed, type Batch, type GroupReport } from "../../node-groups/verify/report.ts";
import { count, paint, printable, someOf, table } from "./terminal.ts";

export function verifyJson(reports: readonly GroupReport[]): object {
  return {
    ok: !reports.some(hasFailed),
    groups: reports.map(({ group, status, notes, batches }) => ({
      name: group.name,
      status,
      notes,
      results: batches.map((batch) => ({
        ok: batch.ok,
        instanceType: batch.instanceType ?? null,
        unmodelledOs: batch.unmodelled ?? null,
        nodes: batch.nodes,
        checks: batch.checks.map((check) => ({
          name: checkName(check),
          expected: check.expected,
          actual: check.actual,
          ok: check.ok,
        })),
        causes: batch.causes,
        warnings: batch.warnings,
        notes: batch.notes,
      })),
    })),
  };
}

export function verifyLines(reports: readonly GroupReport[], askedAws: boolean): string[] {
  const passed = reports.filter(({ status }) => status === "ok").length;
  const unjudged = reports.filter(({ status }) => status === "not-judged").length;
  const canAskAws = !askedAws && reports.some(({ status }) => status === "differs");
  return [
    ...reports.flatMap(groupLines),
    `${passed} of ${count(reports.length, "group")} passed${unjudged > 0 ? `, and ${unjudged} could not be judged` : ""}.${canAskAws ? " Add --aws to trace each difference to its launch template." : ""}`,
  ];
}

function groupLines({ group, status, batches, notes }: GroupReport): string[] {
  const size = (some: readonly Batch[]): number =>
    some.reduce((sum, { nodes }) => sum + nodes.length, 0);
  const differing = size(batches.filter(({ ok }) => !ok));
  const total = count(size(batches.filter(({ unmodelled }) => !unmodelled)), "node");
  const verdict = {
    ok: paint("green", `${total} as configured`),
    differs: paint("red", `${differing.toLocaleString("en-US")} of ${total} not as configured`),
    "not-judged": paint("yellow", "not judged"),
    "no-nodes": paint("red", "no node matches, so nothing was verified"),
  }[status];
  return [
    `${paint("bold", group.name)}: ${verdict}`,
    ...notes.map((note) => `  ${printable(note)}`),
    "",
    ...batches.flatMap(batchLines),
  ];
}

function batchLines({
  nodes,
  instanceType,
  unmodelled,
  checks,
  causes,
  warnings,
  notes,
}: Batch): string[] {
  const headings = ["", "EXPECTED", "ACTUAL", ""].map((heading) => paint("dim", heading));
  const fixes = new Set(causes.map(({ fix }) => fix));
  const details = [
    ...(unmodelled
      ? [`Not judged: the defaults of ${printable(unmodelled)} are not known.`]
      : table([headings, ...checks.map(checkRow)])),
    ...causes.map(({ message }) => `${paint("yellow", "Cause:")} ${printable(message)}`),
    ...[...fixes].map((fix) => `${paint("cyan", "Fix:")}   ${printable(fix)}`),
    ...warnings.map((warning) => `${paint("yellow", "Warning:")} ${printable(warning)}`),
    ...notes.map((note) => `Note:  ${printable(note)}`),
  ];
  const type = instanceType === undefined ? "" : `, ${printable(instanceType)}`;
  return [
    `  ${count(nodes.length, "node")}${type}: ${someOf(nodes)}`,
    ...details.map((line) => `    ${line}`),
    "",
  ];
}

function checkRow(check: Check): string[] {
  const { subject, expected, actual, ok } = check;
  const isTaint = "setting" in subject && subject.setting.field === TAINTS;
  const show = (value: string | null, absent: string): string =>
    value === null ? absent : printable(value) || '""';
  const cells = [
    checkName(check),
    show(expected, isTaint ? "(none)" : "-"),
    show(actual, "(none)"),
  ];
  return ok ? cells : [...cells, "differs"].map((cell) => paint("red", cell));
}
