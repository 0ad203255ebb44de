/** The workloads that a plan hurts, one to a line. */
import { workloadId } from "../../model/pod.ts";
import type { HurtWorkload } from "../../plan/workloads.ts";
import type { WorkloadReport } from "../inputs/workloads.ts";
import { count, paint, printable, someOf, table } from "./terminal.ts";

const MAX_WORKLOADS = 15;

export function renderWorkloads({ hurt, unread }: WorkloadReport): string[] {
  const hidden = hurt.length - MAX_WORKLOADS;
  const rows = hurt
    .slice(0, MAX_WORKLOADS)
    .map((each) => [
      printable(workloadId(each)),
      `${harmTo(each)}  ${paint("dim", `# ${someOf(each.causes, 2)}`)}`,
    ]);
  return [
    ...table(rows),
    ...(hidden > 0 ? [`and ${hidden.toLocaleString("en-US")} more, which -o json lists`] : []),
    ...unread.map((why) => paint("yellow", printable(why))),
    ...(hurt.length + unread.length === 0
      ? ["No pod is evicted, and no workload loses a node that it selects."]
      : []),
  ];
}

/** The sentences for a plan's last line. */
export function summarizeWorkloads({ hurt }: WorkloadReport): string[] {
  const pods = hurt.reduce((sum, { evictions }) => sum + evictions.length, 0);
  const stranded = hurt.filter(({ nodes }) => nodes?.left === 0).length;
  return [
    ...(pods > 0 ? [`${count(pods, "pod")} would be evicted.`] : []),
    ...(stranded > 0 ? [`${count(stranded, "workload")} would have no node left.`] : []),
  ].map((sentence) => paint("red", sentence));
}

function harmTo({ evictions, nodes }: HurtWorkload): string {
  const soonest = evictions.reduce(
    (least, { afterSeconds }) => Math.min(least, afterSeconds),
    Infinity,
  );
  const harms = [
    evictions.length > 0
      ? `${count(evictions.length, "pod")} evicted${soonest > 0 ? ` after ${soonest} s` : ""}`
      : [],
    nodes
      ? `loses ${count(nodes.lost, "node")}, ${nodes.left === 0 ? "with none left" : `with ${nodes.left.toLocaleString("en-US")} left`}`
      : [],
  ];
  return paint(
    evictions.length > 0 || nodes?.left === 0 ? "red" : "yellow",
    harms.flat().join("; "),
  );
}
