/** Reads the cluster's pods past a plan, and keeps only those that it hurts. */
import { WorkloadTally, type HurtWorkload, type NodeTransition } from "../../plan/workloads.ts";
import { showProgress } from "../output/terminal.ts";
import { Unavailable, type Cluster } from "./cluster.ts";

export interface WorkloadReport {
  hurt: HurtWorkload[];
  /** What is missing from `hurt`, and why. */
  unread: string[];
  /** Whether what is missing could include an eviction. */
  mayMissEvictions: boolean;
}

export async function findHurtWorkloads(
  cluster: Cluster,
  nodes: readonly NodeTransition[],
): Promise<WorkloadReport> {
  const daemonSets = await cluster.daemonSets().catch(unavailable);
  const tally = new WorkloadTally(nodes, typeof daemonSets === "string" ? [] : daemonSets);
  let [read, hasDaemons] = [0, false];
  try {
    for await (const page of cluster.pods()) {
      for (const pod of page) tally.add(pod);
      hasDaemons ||= page.some(({ workload }) => workload.kind === "DaemonSet");
      showProgress(`Listing pods: ${(read += page.length)}`);
    }
  } catch (error) {
    return {
      hurt: tally.result(),
      unread: [`Pods were not checked, because ${unavailable(error)}.`],
      mayMissEvictions: nodes.some((node) => isRelabelled(node) || gainsNoExecute(node)),
    };
  } finally {
    showProgress("");
  }
  const unread =
    typeof daemonSets === "string" && hasDaemons
      ? [`The node affinity of DaemonSets was not checked, because ${daemonSets}.`]
      : [];
  return {
    hurt: tally.result(),
    unread,
    mayMissEvictions: unread.length > 0 && nodes.some(isRelabelled),
  };
}

function isRelabelled({ before, after }: NodeTransition): boolean {
  return Object.entries(before.labels).some(([key, value]) => after.labels[key] !== value);
}

function gainsNoExecute({ before, after }: NodeTransition): boolean {
  return after.taints.some(
    (taint) => taint.effect === "NoExecute" && !before.taints.includes(taint),
  );
}

function unavailable(error: unknown): string {
  if (error instanceof Unavailable) return error.message;
  throw error;
}
