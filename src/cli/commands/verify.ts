import { messageOf } from "../../base/errors.ts";
import { suggestion } from "../../base/suggest.ts";
import { builtInType, type InstanceType } from "../../facts/instance-types/table.ts";
import type { KubeNode } from "../../model/node.ts";
import { locateInstance } from "../../model/provider-id.ts";
import type { NodeGroup } from "../../node-groups/schema.ts";
import { withLaunchCauses } from "../../node-groups/verify/causes.ts";
import { causesFromLaunch } from "../../node-groups/verify/launch-causes.ts";
import { instanceTypeOf, trimNode } from "../../node-groups/verify/node-facts.ts";
import {
  hasFailed,
  isMember,
  reportOn,
  type GroupReport,
} from "../../node-groups/verify/report.ts";
import { surveyNodes } from "../../node-groups/verify/survey.ts";
import type { GlobalOptions, OutputOptions } from "../definitions/options.ts";
import { readNodes } from "../inputs/cluster.ts";
import { findConfig } from "../inputs/config.ts";
import { findGroup, lookUpTypes, requireGroups } from "../inputs/node-group-lookups.ts";
import { surveyJson, surveyLines } from "../output/node-group-survey.ts";
import { printJson, printLines, printNotice, showProgress } from "../output/terminal.ts";
import { verifyJson, verifyLines } from "../output/verify.ts";

export interface VerifyOptions extends GlobalOptions, OutputOptions {
  nodes?: string;
  aws?: boolean;
}

/** Each costs up to five AWS calls. */
const MAX_DIAGNOSED_BATCHES = 20;

export async function verify(names: readonly string[], options: VerifyOptions): Promise<void> {
  const { policy, nodeGroups } = await findConfig(options);
  const useAws = options.aws ?? options.nodes === undefined;
  if (nodeGroups.length === 0) return survey(names, options, useAws);
  const all = requireGroups(nodeGroups);
  const groups = names.length > 0 ? [...new Set(names)].map((name) => findGroup(all, name)) : all;

  const nodes = await readTrimmedNodes(options);
  const members = nodes.filter((node) => groups.some((group) => isMember(group, node)));
  const types = await typesOf(groups, members, useAws);
  const reports = groups.map((group) => reportOn(group, nodes, types, policy.gate.taint));
  for (const report of useAws ? reports : []) await diagnose(report, policy.clusterName);
  showProgress("");

  if (options.output === "json") printJson(verifyJson(reports));
  else printLines(verifyLines(reports, useAws));
  if (reports.some(hasFailed)) process.exitCode = 1;
}

async function survey(
  names: readonly string[],
  options: VerifyOptions,
  useAws: boolean,
): Promise<void> {
  const nodes = await readTrimmedNodes(options);
  if (nodes.length === 0) throw new Error("there are no nodes, and no node_groups in a config");
  const all = surveyNodes(nodes, await typesOf([], nodes, useAws));
  const known = all.flatMap(({ name }) => name ?? []);
  const absent = names.find((name) => !known.includes(name));
  if (absent !== undefined) {
    throw new Error(
      `no node is in a group ${JSON.stringify(absent)}, and no config has node_groups${suggestion(absent, known)}`,
    );
  }
  const groups = all.filter(({ name = "" }) => names.length === 0 || names.includes(name));
  if (options.output === "json") printJson(surveyJson(groups));
  else printLines(surveyLines(groups));
  if (groups.some(({ profiles }) => profiles.some(({ difference }) => difference)))
    process.exitCode = 1;
}

async function readTrimmedNodes(options: VerifyOptions): Promise<KubeNode[]> {
  const nodes: KubeNode[] = [];
  for await (const page of readNodes(options)) for (const node of page) nodes.push(trimNode(node));
  return nodes;
}

async function typesOf(
  groups: readonly NodeGroup[],
  members: readonly KubeNode[],
  useAws: boolean,
): Promise<Map<string, InstanceType>> {
  const listed = groups.flatMap((group) => group.instance_types);
  const names = [...new Set([...listed, ...members.flatMap((node) => instanceTypeOf(node) ?? [])])];
  let types = names.flatMap((name) => builtInType(name) ?? []);
  if (useAws && members[0]) {
    const instance = locateInstance(members[0].spec?.providerID, members[0].metadata.labels ?? {});
    try {
      types = await lookUpTypes(names, typeof instance === "string" ? undefined : instance.region);
    } catch (error) {
      printNotice(`warning: ${messageOf(error)}`);
    }
  }
  return new Map(types.map((type) => [type.name, type]));
}

/** Asks AWS why each batch differs. If AWS cannot answer, the verdict stands without a cause. */
async function diagnose(report: GroupReport, clusterName: string | undefined): Promise<void> {
  const { group, required, notes } = report;
  const differing = report.batches.filter(({ ok }) => !ok);
  if (differing.length === 0) return;
  const { gatherEvidence } = await import("../../aws/launch-evidence.ts");
  showProgress(`Asking AWS how ${group.name} was launched`);
  await Promise.all(
    differing.slice(0, MAX_DIAGNOSED_BATCHES).map(async (batch) => {
      try {
        const { evidence, gap } = await gatherEvidence({
          node: batch.sample,
          kind: group.kind,
          clusterName,
        });
        const found = causesFromLaunch(group, required, batch, evidence);
        batch.causes = withLaunchCauses(batch.causes, found);
        if (gap) batch.notes.push(`The launch template was not checked: ${gap}`);
      } catch (error) {
        batch.notes.push(`AWS could not say why: ${messageOf(error)}`);
      }
    }),
  );
  if (differing.length > MAX_DIAGNOSED_BATCHES) {
    notes.push(
      `AWS was asked only about the ${MAX_DIAGNOSED_BATCHES} largest sets of nodes that differ.`,
    );
  }
}
