/** The state of an install, on one screen. */
import type { Diagnosis, Problem } from "./diagnosis.ts";
import { count, paint, printable, someOf, table } from "./terminal.ts";

const MAX_PROBLEMS = 8;
const MAX_LINES_OF_A_MESSAGE = 6;

export function renderStatus(diagnosis: Diagnosis): string[] {
  const { nodes, pins, problems } = diagnosis;
  const states = Object.entries(nodes ?? {}).sort(([, a], [, b]) => b - a);
  const rows = [
    ["Leader", leaderLine(diagnosis)],
    ["Config", configLine(diagnosis)],
    ...(nodes
      ? [
          [
            "Nodes",
            states
              .map(([state, amount]) => `${amount.toLocaleString("en-US")} ${state}`)
              .join(", ") || "none",
          ],
        ]
      : []),
    ...pins.map(({ name, holders }) => ["Pin", `${name} is on ${someOf(holders, 2) || "no node"}`]),
  ];
  const hidden = problems.length > MAX_PROBLEMS ? " -o json lists them all." : "";
  return [
    ...table(rows.map(([title = "", text = ""]) => [paint("bold", title), printable(text)])),
    "",
    ...problems.slice(0, MAX_PROBLEMS).flatMap(renderProblem),
    problems.length > 0
      ? paint(
          "red",
          `${count(problems.length, "thing")} ${problems.length === 1 ? "needs" : "need"} attention.${hidden}`,
        )
      : paint("green", "Nothing needs attention."),
  ];
}

export function statusAsJson({
  leader,
  isLeaseDenied,
  config,
  nodes,
  pins,
  problems,
}: Diagnosis): object {
  return {
    leader: leader
      ? {
          holder: leader.holder,
          namespace: leader.namespace,
          lease: leader.lease,
          renewedAt: new Date(leader.renewedAt),
        }
      : isLeaseDenied
        ? "unknown"
        : "none",
    config,
    nodes,
    pins,
    problems,
  };
}

function leaderLine({ leader, isLeaseDenied, now }: Diagnosis): string {
  if (!leader) return isLeaseDenied ? "unknown, because you may not list Leases" : "none";
  // The identity is the pod's name, an underscore and a random part.
  const [pod] = leader.holder.split("_");
  const seconds = Math.max(0, Math.round((now - leader.renewedAt) / 1000));
  return `${pod}, which renewed the Lease ${leader.namespace}/${leader.lease} ${seconds} s ago`;
}

function configLine({ config: { source, isLoadedByLeader } }: Diagnosis): string {
  if (source === undefined) return "none";
  if (isLoadedByLeader === undefined) return source;
  return `${source}, which ${isLoadedByLeader ? "the leader runs" : "is not the text that the leader runs"}`;
}

function renderProblem({ kind, message, nodes, remedy }: Problem): string[] {
  const where = nodes.length > 0 ? `, ${count(nodes.length, "node")}: ${someOf(nodes, 1)}` : "";
  return [
    paint("yellow", kind) + where,
    ...message
      .split("\n")
      .slice(0, MAX_LINES_OF_A_MESSAGE)
      .map((line) => `  ${printable(line)}`),
    ...remedy.split("\n").map((line) => `  ${paint("cyan", printable(line))}`),
    "",
  ];
}
