import { own } from "../../base/maps.ts";
import { readingEverything } from "../../facts/gather.ts";
import { readFacts } from "../../facts/read.ts";
import { isGated, isManaged } from "../../model/node-state.ts";
import { viewNode, type NodeView } from "../../model/node.ts";
import type { Pin } from "../../model/pin.ts";
import type { Policy } from "../../model/policy.ts";
import { isUnlimited } from "../../plan/brake.ts";
import { explainKeys, stateOf, type KeyStory } from "../../plan/explain.ts";
import {
  planFleet,
  planNodes,
  type NodePlan,
  type NodePlans,
  type Surveyed,
} from "../../plan/fleet.ts";
import { pinsNeedFacts, whyIneligible, type ClaimZones, type PinPlan } from "../../plan/pins.ts";
import { offeredPaths } from "../../rules/offered.ts";
import type { OutputOptions } from "../definitions/options.ts";
import type { Cluster } from "../inputs/cluster.ts";
import { findConfig } from "../inputs/config.ts";
import { readDriftedNodes } from "../inputs/drifted-nodes.ts";
import { findNode, nameOrId } from "../inputs/find-node.ts";
import {
  errorsIn,
  failIfIncomplete,
  openSources,
  readClaims,
  survey,
  type SourceOptions,
  type Sources,
} from "../inputs/survey.ts";
import { explanationAsJson, renderExplanation, type Explanation } from "../output/explain.ts";
import { printJson, printLines, someOf } from "../output/terminal.ts";

interface ExplainOptions extends SourceOptions, OutputOptions {
  facts?: boolean;
}

type Claims = ReadonlyMap<string, ClaimZones>;
type Holding = Pick<PinPlan, "pin" | "holders" | "skips">;

export async function explain(typed: string, options: ExplainOptions): Promise<void> {
  const { policy } = await findConfig(options, true);
  const name = nameOrId(typed);
  const sources = await openSources(options, {
    searchFor: [name, ...policy.pins.map(({ key }) => key)],
  });
  // The holders are looked for while the node and its facts are read.
  const finding = Promise.all(policy.pins.map((pin) => holdingOf(pin, sources.cluster)));
  finding.catch(() => {});
  const node = await findNode(sources, name);
  const now = Date.now();

  // These have a reading of their own, so that a right which the config does not need cannot spoil the plan.
  const everything = readingEverything(policy);
  const listsFacts = options.facts === true || options.output === "json";
  const [facts, offered, claims, holdings] = await Promise.all([
    readFacts(policy, sources.lookups, node),
    listsFacts ? readFacts(everything, sources.lookups, node) : undefined,
    readClaims(policy, sources.cluster),
    finding,
  ]);
  const { nodes, holds, pins } = await planAround(
    policy,
    sources,
    { node, facts },
    { claims, holdings, now },
  );
  const [plan] = nodes as [NodePlan];

  const refusals = options.nodes === undefined ? await rehearseLive(options, plan) : [];
  const explanation: Explanation = {
    plan,
    managed: isManaged(policy, node),
    state: refusals.length > 0 ? "failing" : stateOf(policy, plan),
    refusals,
    holds: holds.filter((hold) => hold.nodes.includes(node.name)),
    keys: [
      ...explainKeys(plan),
      ...pins.map((holding) => explainPin(policy, holding, plan, claims)),
    ],
    facts: offered && offeredPaths(everything, offered, node),
    now,
  };
  if (options.output === "json") printJson(explanationAsJson(explanation));
  else printLines(renderExplanation(explanation));
  failIfIncomplete(await errorsIn(nodes, sources));
}

/** Reads the rest of the fleet only where it decides this node's plan. That plan comes first. */
async function planAround(
  policy: Policy,
  sources: Sources,
  subject: Surveyed,
  { claims, holdings, now }: { claims: Claims; holdings: Holding[]; now: number },
): Promise<NodePlans & { pins: Holding[] }> {
  const alone = planNodes(policy, [subject], now);
  const [{ node, after, disruptions }] = alone.nodes as [NodePlan];
  const mayMoveHere = ({ pin, holders }: Holding): boolean => {
    const isEligible = (each: NodeView): boolean => !problemWith(policy, pin, each, claims);
    const isInOrder = holders.length > 0 && holders.every(isEligible);
    return !isInOrder && (isEligible(after) || Object.hasOwn(node.labels, pin.key));
  };
  const isCounted = disruptions.some((disruption) => !isUnlimited(policy, disruption, now));
  const dependsOnFleet =
    isCounted ||
    // Only other nodes' records show whether an empty config was lost, which holds the gate.
    (policy.isEmpty && isGated(policy, node)) ||
    holdings.some(mayMoveHere);
  if (!dependsOnFleet) return { ...alone, pins: holdings };

  const isOther = ({ name }: NodeView): boolean => name !== node.name;
  const { nodes } = await survey(
    policy,
    sources,
    (each) =>
      isOther(each) && isManaged(policy, each) && (isCounted || pinsNeedFacts(policy, each)),
  );
  const fleet = [subject, ...nodes.filter((each) => isOther(each.node))];
  const drifted = await readDriftedNodes(policy, sources.cluster, fleet);
  return planFleet(policy, fleet, claims, now, drifted);
}

async function holdingOf(pin: Pin, cluster: Cluster): Promise<Holding> {
  const holders: NodeView[] = [];
  for await (const page of cluster.pages({ withLabel: pin.key }))
    holders.push(...page.map(viewNode));
  return { pin, holders, skips: [] };
}

async function rehearseLive(
  options: ExplainOptions,
  plan: NodePlan,
): Promise<Explanation["refusals"]> {
  const { connect } = await import("../inputs/live-cluster.ts");
  const { rehearse } = await import("../inputs/rehearsal.ts");
  return rehearse(await connect(options), plan);
}

function problemWith(policy: Policy, pin: Pin, node: NodeView, claims: Claims): string | undefined {
  return whyIneligible(policy, pin, node, claims.get(pin.claim ?? ""), Infinity);
}

function explainPin(
  policy: Policy,
  { pin, holders, skips }: Holding,
  { node, after }: NodePlan,
  claims: Claims,
): KeyStory {
  const holds = holders.some(({ name }) => name === node.name);
  const problem = problemWith(policy, pin, after, claims);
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
