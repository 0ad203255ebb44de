export type Path = readonly PropertyKey[];

export interface Position {
  line: number;
  column: number;
}

/**
 * - `error`: nothing runs.
 * - `typo`: an unknown key or an impossible path. It is an error, unless the config uses only
 *   aws-node-labeler's features.
 * - `skipped`: `validate` fails; `run` goes on and reports the entry for each node.
 * - `advice`: the config is valid, but probably not what was meant.
 */
export type Severity = (typeof SEVERITIES)[number];

const SEVERITIES = ["error", "typo", "skipped", "advice"] as const;
const MAX_PROBLEMS = 100;

export interface Problem extends Position {
  severity: Severity;
  message: string;
}

export function formatProblem(
  file: string,
  { line, column, message }: Problem,
  label: string,
): string {
  return `${file}:${line}:${column}: ${label}: ${message}`;
}

/** Sorts problems by position and drops repeats. Past the limit, only the worst of the rest is kept. */
export function arrange(problems: readonly Problem[]): Problem[] {
  const distinct = new Map(problems.map((problem) => [formatProblem("", problem, ""), problem]));
  const sorted = [...distinct.values()].sort((a, b) => a.line - b.line || a.column - b.column);
  const rest = sorted.splice(MAX_PROBLEMS);
  const worst = SEVERITIES.map((wanted) => rest.find(({ severity }) => severity === wanted)).find(
    Boolean,
  );
  return worst
    ? [...sorted, { ...worst, message: `${worst.message} (the worst of ${rest.length} more)` }]
    : sorted;
}
