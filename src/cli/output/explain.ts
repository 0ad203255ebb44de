/** How one node stands. The answer comes first, and the evidence after it. */
import { describeSkip, type Skip } from "../../model/outcome.ts";
import type { Hold } from "../../plan/brake.ts";
import type { KeyStory, NodeState } from "../../plan/explain.ts";
import type { NodePlan } from "../../plan/fleet.ts";
import { editsAsJson, heldEdits, renderDiff } from "./diff.ts";
import { holdsAsJson, renderHolds } from "./holds.ts";
import { paint, printable, section } from "./terminal.ts";

export interface Explanation {
  plan: NodePlan;
  managed: boolean;
  state: NodeState;
  /** What the API server said to a dry run of the node's patch. */
  refusals: readonly Skip[];
  holds: readonly Hold[];
  keys: readonly KeyStory[];
  facts?: Record<string, string>;
  now: number;
}

const VERDICTS: Readonly<Record<NodeState, string>> = {
  settled: "is settled: the controller has nothing to change",
  pending: "is pending: the controller has changes to make",
  held: "is held: the brake keeps a change from it",
  waiting: "is waiting for its facts from AWS, and keeps the keys that it has",
  failing: "is failing: the API server does not take its patch",
  paused: "is paused, so it is left as it is",
  skipped: "has no running EC2 instance, so no rule applies",
  unmanaged: "is outside node_selector, so it is left as it is",
};

export function renderExplanation({
  plan,
  state,
  refusals,
  holds,
  keys,
  facts,
  now,
}: Explanation): string[] {
  const { node } = plan;
  const id =
    typeof node.instance === "object" && node.instance.id !== node.name
      ? ` (${node.instance.id})`
      : "";
  const isGate = ({ reason }: Skip): boolean =>
    reason === "gate-held" || reason === "gate-unmanaged";
  const skips = plan.skips.filter((skip) => skip.reason !== "over-budget" && !isGate(skip));
  const withCode = (skip: Skip): string => printable(`${describeSkip(skip)} [${skip.reason}]`);
  return [
    `${paint("bold", printable(node.name))}${id} ${VERDICTS[state]}.`,
    ...plan.skips
      .filter(isGate)
      .map(({ message, reason }) =>
        paint("red", printable(`It stays gated, because ${message}. [${reason}]`)),
      ),
    ...refusals.map((skip) => paint("red", withCode(skip))),
    "",
    ...section("Changes", renderDiff([plan])),
    ...section("Held changes", renderDiff([heldEdits(plan)])),
    ...section("Held by the brake", renderHolds(holds, now)),
    ...section("Skipped", [...new Set(skips.map(withCode))]),
    ...section(
      "Warnings",
      plan.warnings.map(({ message }) => printable(message)),
    ),
    ...section("Keys", keys.flatMap(renderKey)),
    ...(facts
      ? [
          ...section("Paths, for value", renderFacts(facts, true)),
          ...section("More facts, for expr and when", renderFacts(facts, false)),
        ].slice(0, -1)
      : [paint("dim", "Add --facts to list the facts that rules can use.")]),
  ];
}

export function explanationAsJson({
  plan,
  managed,
  state,
  refusals,
  holds,
  keys,
  facts,
  now,
}: Explanation): object {
  return {
    ...editsAsJson(plan),
    state,
    managed,
    held: plan.held,
    holds: holdsAsJson(holds, now),
    keys,
    skips: [...refusals, ...plan.skips],
    warnings: plan.warnings,
    facts,
  };
}

function renderFacts(facts: Record<string, string>, asPaths: boolean): string[] {
  return Object.entries(facts)
    .filter(([path]) => path.startsWith("instance.") === asPaths)
    .map(([path, value]) => `${printable(path)} ${paint("dim", "=")} ${printable(value || '""')}`);
}

function renderKey({ target, key, value, current, stays, rules }: KeyStory): string[] {
  const state = stays ? `stays ${JSON.stringify(current)}` : "is not set";
  const headline =
    value === undefined
      ? paint("dim", printable(`${target} ${key} ${state}`))
      : printable(`${target} ${key} = ${JSON.stringify(value)}`);
  return [headline, ...rules.map(({ rule, says }) => printable(`    ${rule}: ${says}`))];
}
