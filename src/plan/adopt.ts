/** Which of a node's existing keys the ownership record can take over. */
import { own } from "../base/maps.ts";
import type { Facts } from "../facts/facts.ts";
import { recordChange, splitTaintId, taintValues, type Change } from "../model/changes.ts";
import { isUnder } from "../model/keys.ts";
import type { NodeView } from "../model/node.ts";
import { resolveKeys } from "../model/outcome.ts";
import type { NodeTarget, Policy } from "../model/policy.ts";
import { isRecordKey, parseNodeRecord, readNodeRecord, type NodeRecord } from "../model/record.ts";
import { isSystemTaint } from "../model/taints.ts";
import { planNode } from "./node.ts";

const LISTS = { label: "labels", annotation: "annotations", taint: "taints" } as const;

/** The domains in which Kubernetes, AWS and common agents label nodes by themselves. */
const PLATFORM_DOMAINS = [
  "kubernetes.io",
  "k8s.io",
  "amazonaws.com",
  "aws.com",
  "k8s.aws",
  "bottlerocket.aws",
  "karpenter.sh",
  "eksctl.io",
  "nvidia.com",
];
/** Within those, the ones that are left to administrators. */
const ADMINISTRATOR_DOMAINS = ["node-role.kubernetes.io", "node-restriction.kubernetes.io"];

/** A key that is on the node, and that a rule sets. */
export interface ForeignKey {
  target: NodeTarget;
  /** A taint's is `KEY:EFFECT`. */
  key: string;
  /** The node's value. */
  value: string;
  rule: string;
  /** Whether the rule asks for that very value. */
  agrees: boolean;
}

export function isPlatformLabel(key: string): boolean {
  return isUnder(key, PLATFORM_DOMAINS) && !isUnder(key, ADMINISTRATOR_DOMAINS);
}

/** The readable records of every install on this node. */
export function recordsOn({ annotations }: NodeView): NodeRecord[] {
  return Object.entries(annotations)
    .filter(([key]) => isRecordKey(key))
    .map(([, text]) => parseNodeRecord(text))
    .filter((record) => typeof record !== "string");
}

/** The keys that rules set on this node, but that neither an install nor the platform owns. */
export function foreignKeys(
  policy: Policy,
  node: NodeView,
  facts: Facts,
  now: number,
): ForeignKey[] {
  if (readNodeRecord(node, policy.owner).unreadable === "newer") return [];
  const { proposals } = planNode(policy, node, facts, now);
  const records = recordsOn(node);
  const current = {
    label: node.labels,
    annotation: node.annotations,
    taint: taintValues(node.taints),
  };
  return (Object.keys(LISTS) as NodeTarget[]).flatMap((target) => {
    const resolutions = resolveKeys(proposals.filter((proposal) => proposal.target === target));
    return [...resolutions].flatMap(([key, { winner }]): ForeignKey[] => {
      const value = own(current[target], key);
      if (!winner || value === undefined || belongsToPlatform(policy, target, key)) return [];
      const isOwned = records.some(
        (record) =>
          record[LISTS[target]].includes(key) || (target === "label" && record.pins.includes(key)),
      );
      return isOwned
        ? []
        : [{ target, key, value, rule: winner.rule, agrees: winner.value === value }];
    });
  });
}

/** The change that adds `keys` to the node's record. It touches nothing else. */
export function adoptionChange(
  node: NodeView,
  owner: string | undefined,
  keys: readonly ForeignKey[],
): Change[] {
  const { record } = readNodeRecord(node, owner);
  const extended = (target: NodeTarget): string[] => [
    ...record[LISTS[target]],
    ...keys.filter((each) => each.target === target).map(({ key }) => key),
  ];
  return recordChange(node, owner, {
    ...record,
    labels: extended("label"),
    annotations: extended("annotation"),
    taints: extended("taint"),
  });
}

function belongsToPlatform(policy: Policy, target: NodeTarget, key: string): boolean {
  if (target !== "taint") return target === "label" && isPlatformLabel(key);
  const taint = splitTaintId(key).key;
  return isSystemTaint(taint) || taint === policy.gate.taint;
}
