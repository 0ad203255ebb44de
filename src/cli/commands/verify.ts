import { messageOf } from "../../base/errors.ts";
import { builtInType, type InstanceType } from "../../facts/instance-types/table.ts";
import type { KubeNode } from "../../model/node.ts";
import { locateInstance } from "../../model/provider-id.ts";
import type { NodeGroup } from "../../node-groups/schema.ts";
import { causesFromLaunch, withLaunchCauses } from "../../node-groups/verify/causes.ts";
import { instanceTypeOf } from "../../node-groups/verify/expectations.ts";
import { isMember, reportOn, type GroupReport } from "../../node-groups/verify/report.ts";
import type { GlobalOptions, OutputOptions } from "../definitions/options.ts";
import { readNodes } from "../inputs/cluster.ts";
import { openConfig } from "../inputs/config.ts";
import { findGroup, lookUpTypes, requireGroups } from "../inputs/node-group-lookups.ts";
import { printJson, printLines, printNotice, showProgress } from "../output/terminal.ts";
import { verifyJson, verifyLines } from "../output/verify.ts";

export interface VerifyOptions extends GlobalOptions, OutputOptions {
  nodes?: string;
  aws?: boolean;
}

/** Each costs up to five AWS calls. */
const MAX_DIAGNOSED_BATCHES = 20;

export async function verify(names: readonly string[], options: VerifyOptions): Promise<void> {
  const { policy, nodeGroups } = await openConfig(options);
  const all = requireGroups(nodeGroups);
  const groups = names.length > 0 ? [...new Set(names)].map((name) => findGroup(all, name)) : all;
  const useAws = options.aws ?? options.nodes === undefined;

  const nodes: KubeNode[] = [];
  for await (const page of readNodes(options)) for (const node of page) nodes.push(trim(node));
  const types = await typesOf(groups, nodes, useAws);
  const reports = groups.map((group) => reportOn(group, nodes, types, policy.gate.taint));
  for (const report of useAws ? reports : []) await diagnose(report, policy.clusterName);
  showProgress("");

  if (options.output === "json") printJson(verifyJson(reports));
  else printLines(verifyLines(reports, useAws));
  if (reports.some(({ status }) => status !== "ok")) process.exitCode = 1;
}

/** Most of a Node is its images and field managers. */
function trim({ metadata: { name, labels, creationTimestamp }, spec, status }: KubeNode): KubeNode {
  const { capacity, allocatable, nodeInfo } = status ?? {};
  return {
    metadata: { name, labels, creationTimestamp },
    spec,
    status: { capacity, allocatable, nodeInfo: { osImage: nodeInfo?.osImage } },
  };
}

async function typesOf(
  groups: readonly NodeGroup[],
  nodes: readonly KubeNode[],
  useAws: boolean,
): Promise<Map<string, InstanceType>> {
  const members = nodes.filter((node) => groups.some((group) => isMember(group, node)));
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

/** Adds AWS's account of each differing batch. Without it the verdict stands, less explained. */
async function diagnose(report: GroupReport, clusterName: string | undefined): Promise<void> {
  const { group, settings, notes } = report;
  const differing = report.batches.filter(({ ok }) => !ok);
  if (differing.length === 0) return;
  const { gatherEvidence } = await import("../../aws/launch-evidence.ts");
  const isManaged = group.kind !== "self_managed";
  showProgress(`Asking AWS how ${group.name} was launched`);
  await Promise.all(
    differing.slice(0, MAX_DIAGNOSED_BATCHES).map(async (batch) => {
      try {
        const { evidence, gap } = await gatherEvidence({
          node: batch.sample,
          isManaged,
          clusterName,
        });
        const found = causesFromLaunch(group, settings, batch, evidence);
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
