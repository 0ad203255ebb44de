/** The oracle's count of the running nodes that the guarded keys have disturbed. */
import { GATE_ID, GUARDED_LABEL, GUARDED_TAINT, stateOf, type NodeLike } from "./model.ts";

const [LABEL, TAINT] = [`label ${GUARDED_LABEL}`, `taint ${GUARDED_TAINT}:NoExecute`];
/** Two minutes, and time for a patch that was planned just before then to land. */
const IN_SERVICE_MS = 150_000;
const HOUR_MS = 3_600_000;
const MAX_EVICTED = 2;

/** Only a mistake counts here, and only on a node that is certainly in service. Both are lower bounds. */
export class BudgetCheck {
  /** How many mistakes reached a node in service, within the budget or not. */
  disturbances = 0;
  /** For each key, when each node was last disturbed. */
  private readonly disturbed = new Map(
    [LABEL, TAINT].map((key) => [key, new Map<string, number>()]),
  );

  nodeDeleted(name: string): void {
    for (const nodes of this.disturbed.values()) nodes.delete(name);
  }

  /** Gives a message for each budget that this write by the product exceeds. */
  judge(before: NodeLike, after: NodeLike, fleetSize: number, now: number): string[] {
    const [old, current] = [stateOf(before), stateOf(after)];
    const age = now - Date.parse(before.metadata.creationTimestamp ?? "");
    if (!(age >= IN_SERVICE_MS) || GATE_ID in old) return [];
    const isLabelHarmed =
      LABEL in old && old[LABEL] !== current[LABEL] && (current[LABEL] ?? "wrong") === "wrong";
    const budgets = [
      [LABEL, isLabelHarmed, Math.max(2, Math.ceil(fleetSize / 5))],
      [TAINT, TAINT in current && !(TAINT in old), MAX_EVICTED],
    ] as const;
    return budgets.flatMap(([key, isHarmed, allowed]) => {
      const nodes = this.disturbed.get(key);
      if (!isHarmed || !nodes) return [];
      this.disturbances += 1;
      nodes.set(after.metadata.name, now);
      const count = [...nodes.values()].filter((at) => at > now - HOUR_MS).length;
      return count > allowed
        ? [`${key} disturbed ${count} running nodes; ${allowed} are allowed`]
        : [];
    });
  }
}
