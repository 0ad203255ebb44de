/** Judges a group's nodes from their Node objects alone, and gathers equal ones into batches. */
import type { InstanceType } from "../../facts/instance-types/table.ts";
import { NODE_GROUP_LABEL } from "../../model/keys.ts";
import type { KubeNode } from "../../model/node.ts";
import { matchesSelector } from "../../model/selector.ts";
import { requiredSettings } from "../group-settings.ts";
import type { Setting } from "../kubelet/settings.ts";
import type { NodeGroup } from "../schema.ts";
import { causesFromNode, type Cause } from "./causes.ts";
import { checkName } from "./checks.ts";
import { judge, standardFor, type Judgement } from "./expectations.ts";
import { instanceTypeOf, newer } from "./node-facts.ts";

const TEMPLATE_ID_LABEL = "eks.amazonaws.com/sourceLaunchTemplateId";
export const TEMPLATE_VERSION_LABEL = "eks.amazonaws.com/sourceLaunchTemplateVersion";

/** Nodes that were launched alike and show the same. */
export interface Batch extends Judgement {
  nodes: string[];
  instanceType: string | undefined;
  /** The newest, whose launch stands for the rest when AWS is asked. */
  sample: KubeNode;
  ok: boolean;
  causes: Cause[];
}

export interface GroupReport {
  group: NodeGroup;
  /** The settings that the group's user data must deliver. */
  required: Setting[];
  status: "ok" | "differs" | "no-nodes" | "not-judged";
  /** Those that differ come first, and then the largest. */
  batches: Batch[];
  notes: string[];
}

export function hasFailed({ status }: GroupReport): boolean {
  return status === "differs" || status === "no-nodes";
}

export function isMember({ selector }: NodeGroup, { metadata }: KubeNode): boolean {
  return matchesSelector(selector, metadata.labels ?? {});
}

export function reportOn(
  group: NodeGroup,
  allNodes: readonly KubeNode[],
  types: ReadonlyMap<string, InstanceType>,
  gateTaint: string,
): GroupReport {
  const nodes = allNodes.filter((node) => isMember(group, node));
  const standard = standardFor(group, nodes, types);
  const byKey = new Map<string, Batch>();
  for (const node of nodes) {
    const judgement = judge(standard, node);
    const instanceType = instanceTypeOf(node);
    const { labels = {}, name } = node.metadata;
    const launch = [NODE_GROUP_LABEL, TEMPLATE_ID_LABEL, TEMPLATE_VERSION_LABEL].map(
      (key) => labels[key],
    );
    const results = judgement.checks.map((check) => [
      checkName(check),
      check.expected,
      check.actual,
    ]);
    const key = JSON.stringify([instanceType, launch, judgement.unmodelled, results]);
    let batch = byKey.get(key);
    if (!batch) {
      const ok = judgement.checks.every((check) => check.ok);
      const causes = ok ? [] : causesFromNode(group, judgement, node);
      batch = { ...judgement, nodes: [], instanceType, sample: node, ok, causes };
      byKey.set(key, batch);
    }
    batch.nodes.push(name);
    batch.sample = newer(batch.sample, node);
  }

  const batches = [...byKey.values()].sort(
    (a, b) => Number(a.ok) - Number(b.ok) || b.nodes.length - a.nodes.length,
  );
  const listed = group.instance_types.flatMap((name) => types.get(name) ?? []);
  const report = { group, required: requiredSettings(group, listed), batches };
  if (nodes.length === 0)
    return { ...report, status: "no-nodes", notes: [whyNoNodes(group, allNodes)] };
  const gated = nodes.filter(({ spec }) => spec?.taints?.some(({ key }) => key === gateTaint));
  const verdict = batches.every(({ ok }) => ok) ? "ok" : "differs";
  return {
    ...report,
    status: batches.every(({ unmodelled }) => unmodelled) ? "not-judged" : verdict,
    notes:
      gated.length > 0
        ? [`Still gated: ${gated.length}. \`explain ${gated[0]?.metadata.name}\` says why.`]
        : [],
  };
}

function whyNoNodes({ name, kind }: NodeGroup, nodes: readonly KubeNode[]): string {
  // Terraform's name prefixes give groups names such as workers-2024060112.
  const near = nodes
    .map(({ metadata }) => metadata.labels?.[NODE_GROUP_LABEL] ?? "")
    .find((value) => value !== name && value.toLowerCase().startsWith(name.toLowerCase()));
  if (near)
    return `If EKS knows this group as ${near}, set "selector: ${NODE_GROUP_LABEL}=${near}".`;
  return kind === "self_managed"
    ? `Only managed groups get the ${NODE_GROUP_LABEL} label: check that "selector" names one of this group's labels.`
    : "Check the group's name or selector. It may be scaled to zero, or its nodes may have failed to join.";
}
