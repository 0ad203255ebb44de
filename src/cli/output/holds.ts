/** What the brake holds, and the lines of config that would release it. */
import type { Target } from "../../model/outcome.ts";
import { approvalFor, describeHold, type Hold } from "../../plan/brake.ts";
import { paint, printable, someOf } from "./terminal.ts";

const NOUNS: Readonly<Record<Target, string>> = {
  label: "label",
  annotation: "annotation",
  taint: "taint",
  tag: "EC2 tag",
};

export function renderHolds(holds: readonly Hold[], now: number): string[] {
  if (holds.length === 0) return [];
  return [
    ...holds.flatMap((hold) => [
      `${paint("red", `${NOUNS[hold.target]} ${printable(hold.key)}`)}  ${paint("dim", `# ${someOf(hold.rules, 2)}`)}`,
      `  ${describeHold(hold)}`,
    ]),
    "",
    "If this is a mistake, undo the edit. If it is meant, add this to the config:",
    "",
    "safety:",
    "  approve:",
    ...holds.map((hold) => `    - ${printable(approvalFor(hold, now))}`),
  ];
}

export function holdsAsJson(holds: readonly Hold[], now: number): object[] {
  return holds.map((hold) => ({
    reason: "over-budget",
    ...hold,
    message: describeHold(hold),
    approve: approvalFor(hold, now),
  }));
}
