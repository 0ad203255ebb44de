import { messageOf } from "../../base/errors.ts";
import { loadConfig } from "../../config/load.ts";
import { findLeader } from "../../kube/leader.ts";
import { isManaged } from "../../model/node-state.ts";
import { leaseName } from "../../permissions/rbac.ts";
import { stateOf } from "../../plan/explain.ts";
import { planFleet } from "../../plan/fleet.ts";
import type { GlobalOptions, OutputOptions } from "../definitions/options.ts";
import { findConfigText } from "../inputs/config.ts";
import { readDriftedNodes } from "../inputs/drifted-nodes.ts";
import { connect } from "../inputs/live-cluster.ts";
import { rehearse } from "../inputs/rehearsal.ts";
import { failIfIncomplete, openSources, readClaims, survey } from "../inputs/survey.ts";
import { diagnose, type Findings } from "../output/diagnosis.ts";
import { renderStatus, statusAsJson } from "../output/status.ts";
import { printJson, printLines } from "../output/terminal.ts";

/** A policy that refuses one patch usually refuses many, and each rehearsal is a call. */
const MAX_REHEARSALS = 10;

export async function status(options: GlobalOptions & OutputOptions): Promise<void> {
  const config = await findConfigText(options);
  const client = await connect(options);
  const now = Date.now();
  const show = (findings: Findings): void => {
    const diagnosis = diagnose(findings);
    if (options.output === "json") printJson(statusAsJson(diagnosis));
    else printLines(renderStatus(diagnosis));
    if (diagnosis.problems.length > 0) process.exitCode = 1;
  };

  // A broken config is the very thing to report, so it does not end the command.
  const loaded = await loadConfig(config.source, config.text, true).catch(messageOf);
  const named = typeof loaded === "string" ? undefined : leaseName(loaded.policy);
  const leader = await findLeader(client, named, config.namespace);
  if (typeof loaded === "string") return show({ config, leader, invalid: loaded, now });

  const { policy, warnings } = loaded;
  const sources = await openSources(options);
  const [{ nodes, errors }, claims] = await Promise.all([
    survey(policy, sources, (node) => isManaged(policy, node)),
    readClaims(policy, sources.cluster),
  ]);
  const drifted = await readDriftedNodes(policy, sources.cluster, nodes);
  const plan = planFleet(policy, nodes, claims, now, drifted);
  const pending = plan.nodes.filter((each) => stateOf(policy, each) === "pending");
  const refusals = await Promise.all(
    pending
      .slice(0, MAX_REHEARSALS)
      .map(async (each) => [each.node.name, await rehearse(client, each)] as const),
  );
  const fleet = {
    policy,
    warnings,
    plan,
    refusals: new Map(refusals.filter(([, skips]) => skips.length > 0)),
  };
  show({ config, leader, fleet, now });
  failIfIncomplete(errors);
}
