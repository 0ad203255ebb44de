/** `lint`'s results, for people and as JSON. */
import { isError } from "../../node-groups/boot/findings.ts";
import { describeOrigin } from "../../node-groups/boot/source.ts";
import { OS_NAMES } from "../../node-groups/defaults.ts";
import type { LintResult } from "../../node-groups/lint/lint.ts";
import type { Remedy } from "../../node-groups/lint/remedy.ts";
import type { LintFinding } from "../../node-groups/lint/target.ts";
import { count, paint, printable, table } from "./terminal.ts";

export function lintJson(results: readonly LintResult[]): object {
  return {
    ok: !results.some(({ findings }) => findings.some(isError)),
    groups: results.map(
      ({
        name,
        address,
        os = null,
        kind = null,
        instanceTypes,
        rows,
        notes,
        findings,
        remedy = null,
      }) => ({
        name,
        address,
        os,
        kind,
        instanceTypes,
        settings: rows,
        notes,
        findings: findings.map(({ code, severity, origin, message, fix }) => ({
          code,
          severity,
          part: origin?.part ?? null,
          line: origin?.isEks ? null : (origin?.line ?? null),
          message,
          fix,
        })),
        remedy,
      }),
    ),
  };
}

export function lintLines(results: readonly LintResult[]): string[] {
  const findings = results.flatMap((result) => result.findings);
  const errors = findings.filter(isError).length;
  const unread = results.filter(({ rows }) => rows.length === 0).length;
  const summary = `${count(errors, "error")} and ${count(findings.length - errors, "warning")} in ${count(results.length, "group")}.`;
  return [
    ...results.flatMap(resultLines),
    unread > 0
      ? `${summary} The settings of ${count(unread, "group")} could not be read.`
      : summary,
  ];
}

function resultLines({
  name,
  address,
  os,
  kind,
  instanceTypes,
  rows,
  notes,
  findings,
  remedy,
}: LintResult): string[] {
  const facts = [os && OS_NAMES[os], kind, instanceTypes.join(" / ")].filter(Boolean).join(", ");
  const details = [
    ...(address === name ? [] : [paint("dim", printable(address))]),
    ...table(
      rows.map(({ name: setting, value, from }) => [
        printable(setting),
        value === null ? paint("yellow", "cannot tell") : printable(value) || '""',
        paint("dim", from),
      ]),
    ),
    ...notes.map((note) => `Note:    ${printable(note)}`),
    ...findings.flatMap(findingLines),
    ...(remedy ? remedyLines(remedy) : []),
  ];
  return [
    `${paint("bold", printable(name))}: ${printable(facts)}`,
    ...details.map((line) => `  ${line}`),
    "",
  ];
}

function findingLines(finding: LintFinding): string[] {
  const { origin, message, fix } = finding;
  const label = isError(finding) ? paint("red", "Error:  ") : paint("yellow", "Warning:");
  return [
    `${label} ${origin ? `(${describeOrigin(origin)}) ` : ""}${printable(message)}`,
    `${paint("cyan", "Fix:    ")} ${printable(fix)}`,
  ];
}

function remedyLines({ config, command, instruction, assignment }: Remedy): string[] {
  const steps = [
    ...(config ? [[`Save this as ${config.file}:`, ...config.text.trimEnd().split("\n")]] : []),
    ["Run:", command],
    [instruction, ...(assignment ? [assignment] : [])],
  ];
  return [
    paint("cyan", "To deliver the settings:"),
    ...steps.flatMap(([title = "", ...code], index) => [
      `  ${index + 1}. ${printable(title)}`,
      ...code.map((line) => `       ${printable(line)}`),
    ]),
  ];
}
