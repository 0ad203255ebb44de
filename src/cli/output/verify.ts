/** `verify`'s results, for people and as JSON. */
import type { Check } from "../../node-groups/verify/expectations.ts";
import type { Batch, GroupReport } from "../../node-groups/verify/report.ts";
import { count, paint, printable, someOf, table } from "./terminal.ts";

export function verifyJson(reports: readonly GroupReport[]): object {
  return {
    ok: reports.every(({ status }) => status === "ok"),
    groups: reports.map(({ group, status, notes, batches }) => ({
      name: group.name,
      status,
      notes,
      results: batches.map(({ nodes, instanceType = null, ok, checks, causes, notes }) => ({
        ok,
        instanceType,
        nodes,
        checks,
        causes,
        notes,
      })),
    })),
  };
}

export function verifyLines(reports: readonly GroupReport[], askedAws: boolean): string[] {
  const passed = reports.filter(({ status }) => status === "ok").length;
  const canAskAws = !askedAws && reports.some(({ status }) => status === "differs");
  return [
    ...reports.flatMap(groupLines),
    `${passed} of ${count(reports.length, "group")} passed.${canAskAws ? " Add --aws to trace each difference to its launch template." : ""}`,
  ];
}

function groupLines({ group, status, batches, notes }: GroupReport): string[] {
  const size = (some: readonly Batch[]): number =>
    some.reduce((sum, { nodes }) => sum + nodes.length, 0);
  const differing = size(batches.filter(({ ok }) => !ok));
  const total = count(size(batches), "node");
  const verdict = {
    ok: paint("green", `${total} as configured`),
    differs: paint("red", `${differing.toLocaleString("en-US")} of ${total} not as configured`),
    "no-nodes": paint("red", "no node matches, so nothing was verified"),
  }[status];
  return [
    `${paint("bold", group.name)}: ${verdict}`,
    ...notes.map((note) => `  ${printable(note)}`),
    "",
    ...batches.flatMap(batchLines),
  ];
}

function batchLines({ nodes, instanceType, checks, causes, notes }: Batch): string[] {
  const headings = ["", "EXPECTED", "ACTUAL", ""].map((heading) => paint("dim", heading));
  const fixes = new Set(causes.map(({ fix }) => fix));
  const details = [
    ...table([headings, ...checks.map(checkRow)]),
    ...causes.map(({ message }) => `${paint("yellow", "Cause:")} ${printable(message)}`),
    ...[...fixes].map((fix) => `${paint("cyan", "Fix:")}   ${printable(fix)}`),
    ...notes.map((note) => `Note:  ${printable(note)}`),
  ];
  const type = instanceType === undefined ? "" : `, ${printable(instanceType)}`;
  return [
    `  ${count(nodes.length, "node")}${type}: ${someOf(nodes)}`,
    ...details.map((line) => `    ${line}`),
    "",
  ];
}

function checkRow({ name, expected, actual, ok }: Check): string[] {
  const show = (value: string | null, absent: string): string =>
    value === null ? absent : printable(value) || '""';
  const cells = [
    name,
    show(expected, name.startsWith("taint ") ? "(none)" : "-"),
    show(actual, "(none)"),
  ];
  return ok ? cells : [...cells, "differs"].map((cell) => paint("red", cell));
}
