import { own } from "../../base/maps.ts";
import { readingEverything } from "../../facts/gather.ts";
import { isManaged } from "../../model/node-state.ts";
import { viewNode } from "../../model/node.ts";
import { describeSkip, type Skip } from "../../model/outcome.ts";
import type { Policy } from "../../model/policy.ts";
import { explainKeys, type KeyStory } from "../../plan/explain.ts";
import { planFleet, type NodePlan } from "../../plan/fleet.ts";
import { pinsNeedFacts, whyIneligible, type ClaimZones, type PinPlan } from "../../plan/pins.ts";
import { offeredPaths } from "../../rules/offered.ts";
import type { OutputOptions } from "../definitions/options.ts";
import { findConfig } from "../inputs/config.ts";
import {
  failIfIncomplete,
  openSources,
  readClaims,
  readFacts,
  survey,
  type SourceOptions,
} from "../inputs/survey.ts";
import { editsAsJson, hasEdits, renderDiff, summarize } from "../output/diff.ts";
import { paint, printable, printJson, printLines, section, someOf } from "../output/terminal.ts";

export async function explain(
  typed: string,
  options: SourceOptions & OutputOptions,
): Promise<void> {
  // As `kubectl get nodes -o name` prints it.
  const name = typed.trim().replace(/^nodes?\//, "");
  const { policy } = await findConfig(options, true);
  const sources = await openSources(options);
  const raw = await sources.cluster.node(name);
  if (!raw) throw new Error(`there is no node named ${name}`);
  const node = viewNode(raw);

  // The paths come from a reading of their own, so that a right which the config does not need cannot spoil the plan.
  const inquisitive = readingEverything(policy);
  const hasPins = policy.pins.length > 0;
  const [{ facts, error }, offered, others, claims] = await Promise.all([
    readFacts(policy, sources.lookups, node),
    readFacts(inquisitive, sources.lookups, node),
    hasPins
      ? survey(policy, sources, (other) => pinsNeedFacts(policy, other))
      : { nodes: [], errors: [] },
    readClaims(policy, sources.cluster),
  ]);
  const fleet = [{ node, facts }, ...others.nodes.filter((other) => other.node.name !== name)];
  const { nodes, pins } = planFleet(policy, fleet, claims, Date.now());
  const [plan] = nodes as [NodePlan];

  const keys = [...explainKeys(plan), ...pins.map((pin) => explainPin(policy, pin, plan, claims))];
  const paths = offeredPaths(inquisitive, offered.facts, node);
  const managed = isManaged(policy, node);
  if (options.output === "json") {
    printJson({
      ...editsAsJson(plan),
      managed,
      keys,
      skips: plan.skips,
      warnings: plan.warnings,
      facts: paths,
    });
  } else {
    const instance = typeof node.instance === "string" ? "no instance" : node.instance.id;
    const isTold = (skip: Skip): boolean =>
      keys.some(
        ({ key, rules }) =>
          key === skip.key && rules.some(({ says }) => says.includes(skip.message)),
      );
    printLines([
      `${paint("bold", printable(name))} (${instance})${managed ? "" : " is outside node_selector, so it is left as it is"}`,
      "",
      ...section("Paths, for value", renderFacts(paths, true)),
      ...section("More facts, for expr and when", renderFacts(paths, false)),
      ...section("Keys", keys.flatMap(renderKey)),
      ...section("Changes", renderDiff([plan])),
      ...section(
        "Skipped",
        // Those of a key are told above, under that key.
        plan.skips
          .filter((skip) => !isTold(skip))
          .map((skip) => printable(`${describeSkip(skip)} [${skip.reason}]`)),
      ),
      ...section(
        "Warnings",
        plan.warnings.map(({ message }) => printable(message)),
      ),
      hasEdits(plan) ? summarize([plan]) : "No changes.",
    ]);
  }
  failIfIncomplete([...(error === undefined ? [] : [error]), ...others.errors]);
}

function explainPin(
  policy: Policy,
  { pin, holders, skips }: PinPlan,
  { node, after }: NodePlan,
  claims: ReadonlyMap<string, ClaimZones>,
): KeyStory {
  const holds = holders.some(({ name }) => name === node.name);
  const problem = whyIneligible(policy, pin, after, claims.get(pin.claim ?? ""), Infinity);
  const elsewhere =
    holders.length > 0
      ? `it is held by ${someOf(holders.map(({ name }) => name))}`
      : "nobody holds it";
  const says = holds
    ? `this node holds it${problem ? `, although ${problem}` : ""}`
    : `sets nothing: ${problem ?? skips[0]?.message ?? "this node is eligible"}; ${elsewhere}`;
  return {
    target: "label",
    key: pin.key,
    value: holds ? pin.value : undefined,
    current: own(node.labels, pin.key),
    rules: [{ rule: "pin", says }],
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
