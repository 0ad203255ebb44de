/** The chart's PromQL, and a check of it against what the controller serves. */
import { readFileSync } from "node:fs";
import { parse } from "yaml";
import { CHART } from "../../scripts/manifests.ts";

export const DASHBOARD = `${CHART}/dashboard.json`;

/** Prometheus adds these to every series. */
const TARGET_LABELS = ["namespace", "job", "instance"];

/** The labels of the metrics that have no series until something has happened. */
const LATE_LABELS: Record<string, string[]> = {
  eks_node_labeler_admissions_total: ["outcome"],
  eks_node_labeler_held_changes: ["target", "key"],
};

export function alertQueries(): string[] {
  const [{ rules }] = parse(readFileSync(`${CHART}/alerts.yaml`, "utf8")).groups;
  return rules.map(({ expr }: { expr: string }) => expr);
}

export function dashboardQueries(): string[] {
  const { panels } = JSON.parse(readFileSync(DASHBOARD, "utf8"));
  return panels.flatMap(({ targets }: any) => targets.map(({ expr }: any) => expr));
}

/** Each metric, label and node state that `queries` name and that the text of /metrics does not have. */
export function unserved(queries: readonly string[], served: string): string[] {
  const captures = (text: string, pattern: RegExp): string[] =>
    [...text.matchAll(pattern)].map(([, capture = ""]) => capture);
  const labelsOf = (metric: string): string[] =>
    LATE_LABELS[metric] ??
    captures(captures(served, new RegExp(`^${metric}(\\{.*)`, "gm")).join(), /[{,](\w+)="/g);
  const isServed = (metric: string): boolean =>
    served.includes(`# TYPE ${metric} `) || served.includes(`\n${metric}{`);

  return queries.flatMap((query) => {
    const metrics = captures(query, /(\w+)\{/g);
    const known = new Set([...TARGET_LABELS, ...metrics.flatMap(labelsOf)]);
    const labels = [
      ...captures(query, /(\w+)(?:=~?|!=)"/g),
      ...captures(query, /\b(?:by|on) \(([^)]*)\)/g).flatMap((list) => list.split(", ")),
    ];
    const states = captures(query, /state=~?"([^"]*)"/g).flatMap((list) => list.split("|"));
    return [
      ...metrics.filter((metric) => !isServed(metric)),
      ...labels.filter((label) => !known.has(label)),
      ...states.filter((state) => !served.includes(`{state="${state}"}`)),
    ].map((name) => `${name} in ${query}`);
  });
}
