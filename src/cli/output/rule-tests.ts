/** The results of rule tests, for people, as JSON and as JUnit XML. */
import type { Mismatch } from "../../plan/rule-test.ts";
import { count, paint, printable } from "./terminal.ts";

export interface TestResult {
  name: string;
  line: number;
  /** Empty where the test passed. */
  mismatches: Mismatch[];
}

export interface FileResult {
  file: string;
  tests: TestResult[];
}

export function failuresIn(files: readonly FileResult[]): number {
  return files.flatMap(({ tests }) => tests).filter(hasFailed).length;
}

function testsIn(files: readonly FileResult[]): number {
  return files.reduce((sum, { tests }) => sum + tests.length, 0);
}

function hasFailed({ mismatches }: TestResult): boolean {
  return mismatches.length > 0;
}

function show(value: string | null): string {
  return value === null ? "(none)" : JSON.stringify(value);
}

function describeMismatch({ subject, expected, actual, because }: Mismatch): string[] {
  return [
    subject,
    `  expected  ${show(expected)}`,
    `  actual    ${show(actual)}`,
    ...because.map((cause, index) => `  ${index === 0 ? "because " : "        "}  ${cause}`),
  ].map(printable);
}

export function resultLines(files: readonly FileResult[]): string[] {
  const failures = files.flatMap(({ file, tests }) =>
    tests
      .filter(hasFailed)
      .flatMap(({ name, line, mismatches }) => [
        `${paint("red", "FAIL")} ${printable(`${file}:${line}: ${name}`)}`,
        ...mismatches.flatMap(describeMismatch).map((text) => `  ${text}`),
        "",
      ]),
  );
  const [failed, total] = [failuresIn(files), count(testsIn(files), "test")];
  const verdict =
    failed > 0
      ? paint("red", `${failed.toLocaleString("en-US")} of ${total} failed.`)
      : paint("green", `${total} passed.`);
  return [...failures, verdict];
}

export function resultJson(files: readonly FileResult[]): object {
  const failed = failuresIn(files);
  return {
    passed: testsIn(files) - failed,
    failed,
    tests: files.flatMap(({ file, tests }) =>
      tests.map((test) => ({ file, passed: !hasFailed(test), ...test })),
    ),
  };
}

/** XML cannot hold most control characters, nor U+FFFE and U+FFFF, even as references. */
function escapeXml(text: string): string {
  return printable(text)
    .replace(/[\ufffe\uffff]/g, "\ufffd")
    .replace(/[&<>"]/g, (character) => `&#${character.charCodeAt(0)};`);
}

function attributes(values: Record<string, string | number>): string {
  return Object.entries(values)
    .map(([name, value]) => `${name}="${escapeXml(String(value))}"`)
    .join(" ");
}

function junitCase(file: string, { name, line, mismatches }: TestResult): string[] {
  const opening = `    <testcase ${attributes({ name, classname: file, file, line, time: 0 })}`;
  if (mismatches.length === 0) return [`${opening}/>`];
  const message = mismatches
    .map(({ subject, expected, actual }) => `${subject} is ${show(actual)}, not ${show(expected)}`)
    .join("; ");
  const details = mismatches.flatMap(describeMismatch).map(escapeXml).join("\n");
  return [
    `${opening}>`,
    `      <failure ${attributes({ message })}>${details}</failure>`,
    "    </testcase>",
  ];
}

export function junitLines(files: readonly FileResult[]): string[] {
  const totals = (name: string, some: readonly FileResult[]): string =>
    attributes({ name, tests: testsIn(some), failures: failuresIn(some), errors: 0, time: 0 });
  return [
    '<?xml version="1.0" encoding="UTF-8"?>',
    `<testsuites ${totals("eks-node-labeler", files)}>`,
    ...files.flatMap((result) => [
      `  <testsuite ${totals(result.file, [result])}>`,
      ...result.tests.flatMap((test) => junitCase(result.file, test)),
      "  </testsuite>",
    ]),
    "</testsuites>",
  ];
}
