/** What `verify` reads from a Node. */
import type { StringMap } from "../../base/maps.ts";
import { INSTANCE_TYPE_LABEL, NODE_GROUP_LABEL } from "../../model/keys.ts";
import type { KubeNode } from "../../model/node.ts";
import type { Reservable } from "../allocatable.ts";
import type { Kind, Os } from "../defaults.ts";
import { checkMemoryLeft, asSentence } from "../fit.ts";
import { parseQuantity } from "../quantity.ts";
import { NODE_POOL_LABEL } from "../schema.ts";

/** The labels that name a node's group. eksctl puts its own on managed groups too, so it is last. */
const GROUP_LABELS: readonly { label: string; kind: Kind }[] = [
  { label: NODE_GROUP_LABEL, kind: "managed" },
  { label: NODE_POOL_LABEL, kind: "karpenter" },
  { label: "alpha.eksctl.io/nodegroup-name", kind: "self_managed" },
];

export function groupOf(
  labels: StringMap,
): { label: string; name: string; kind: Kind } | undefined {
  const found = GROUP_LABELS.find(({ label }) => labels[label]);
  return found && { ...found, name: labels[found.label] ?? "" };
}

/** Most of a Node is its images, conditions and field managers, which need not be kept. */
export function trimNode({
  metadata: { name, labels, creationTimestamp },
  spec,
  status,
}: KubeNode): KubeNode {
  const { capacity, allocatable, nodeInfo } = status ?? {};
  return {
    metadata: { name, labels, creationTimestamp },
    spec: { providerID: spec?.providerID, taints: spec?.taints },
    status: { capacity, allocatable, nodeInfo: { osImage: nodeInfo?.osImage } },
  };
}

export function instanceTypeOf({ metadata: { labels } }: KubeNode): string | undefined {
  return labels?.[INSTANCE_TYPE_LABEL] ?? labels?.["beta.kubernetes.io/instance-type"];
}

/** The node's OS, or the name of one whose defaults we do not know. Nothing if it has not said. */
export function systemOf({ metadata: { labels }, status }: KubeNode): {
  os?: Os;
  unmodelled?: string;
} {
  const image = status?.nodeInfo?.osImage;
  if (!image) return {};
  // Auto Mode and Fargate run these systems too, with reservations of their own.
  const computeType = labels?.["eks.amazonaws.com/compute-type"];
  if (computeType && computeType !== "ec2")
    return { unmodelled: `${image}, with compute type ${computeType}` };
  if (/^Bottlerocket(?!.*EKS Auto)/.test(image)) return { os: "bottlerocket" };
  if (image.startsWith("Amazon Linux 2023")) return { os: "al2023" };
  return /^Amazon Linux 2\b/.test(image) ? { os: "al2" } : { unmodelled: image };
}

export function podsOf({ status }: KubeNode): number | undefined {
  return parseQuantity("pods", status?.allocatable?.pods ?? status?.capacity?.pods ?? "");
}

export function vcpusOf(node: KubeNode): number {
  return Math.ceil((amountsOf(node, "cpu").capacity ?? 0) / 1000);
}

/** Huge pages are taken from allocatable memory, and are no part of any reservation. */
export function amountsOf(
  { status }: KubeNode,
  resource: Reservable,
): { capacity?: number; allocatable?: number; hugePages: number } {
  const pages = resource === "memory" ? Object.entries(status?.capacity ?? {}) : [];
  return {
    capacity: parseQuantity(resource, status?.capacity?.[resource] ?? ""),
    allocatable: parseQuantity(resource, status?.allocatable?.[resource] ?? ""),
    hugePages: pages
      .filter(([name]) => name.startsWith("hugepages-"))
      .reduce((sum, [, text]) => sum + (parseQuantity("memory", text) ?? 0), 0),
  };
}

export function memoryWarnings(node: KubeNode): string[] {
  const { capacity, allocatable, hugePages } = amountsOf(node, "memory");
  if (capacity === undefined || allocatable === undefined) return [];
  return checkMemoryLeft("these nodes", capacity, allocatable + hugePages).map(
    ({ message, fix }) => `${asSentence(message)} ${fix}`,
  );
}

export function newer(a: KubeNode, b: KubeNode): KubeNode {
  return (b.metadata.creationTimestamp ?? "") > (a.metadata.creationTimestamp ?? "") ? b : a;
}
