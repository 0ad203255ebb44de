/** What EC2 accepts as a tag, and which tags are not ours to touch. */
import { isRecordKey } from "./record.ts";

export const MAX_TAGS = 50;
export const MAX_TAG_VALUE_LENGTH = 256;
const MAX_TAG_KEY_LENGTH = 128;
const AWS_PREFIX = /^aws:/i;

// EC2 answers in XML, which cannot carry these, so the tag would never read back equal.
const CONTROL_CHARACTER = /(?![\t\n])\p{Cc}|\p{Cs}/u;

// The EBS CSI driver and its in-tree forerunner leave these on a PersistentVolume's disk.
const CLAIM_VOLUME_TAGS = ["CSIVolumeName", "kubernetes.io/created-for/*"];

/** The tags that decide which cluster or controller owns a resource. A final `*` marks a prefix. */
export const OWNERSHIP_TAGS: readonly string[] = [
  "kubernetes.io/cluster/*",
  "KubernetesCluster",
  "eks:*",
  "alpha.eksctl.io/*",
  "eksctl.cluster.k8s.io/*",
  "k8s.io/cluster-autoscaler/*",
  "karpenter.sh/*",
  "karpenter.k8s.aws/*",
  "spotinst:*",
  "cluster.k8s.amazonaws.com/*",
  "node.k8s.amazonaws.com/*",
  "vpcresources.k8s.aws/*",
  "ebs.csi.aws.com/*",
  ...CLAIM_VOLUME_TAGS,
];

/** Whether the tag decides which cluster, autoscaler or install of ours a resource belongs to. */
export function isOwnershipTag(key: string): boolean {
  return matchesAny(OWNERSHIP_TAGS, key) || isRecordKey(key);
}

/** Whether the tag is AWS's own or an ownership tag. We never set or remove such a tag. */
export function isReservedTag(key: string): boolean {
  return AWS_PREFIX.test(key) || isOwnershipTag(key);
}

export function tagKeyProblem(key: string): string | undefined {
  if (AWS_PREFIX.test(key)) return "the aws: prefix is reserved by AWS";
  if (CONTROL_CHARACTER.test(key)) return "the key holds a control character";
  if (key !== key.trim()) return "the key starts or ends with a space";
  return key.length > MAX_TAG_KEY_LENGTH
    ? `the key has ${key.length} characters; the limit is ${MAX_TAG_KEY_LENGTH}`
    : undefined;
}

/** An instance that exposes its tags through the metadata service accepts fewer keys. */
export function metadataTagKeyProblem(key: string): string | undefined {
  return /^[\w+\-=.,:@]+$/.test(key) && ![".", "..", "_index"].includes(key)
    ? undefined
    : "the instance has metadata tags enabled, which allows only letters, digits and +-=.,_:@ in a key";
}

export function tagValueProblem(value: string): string | undefined {
  if (CONTROL_CHARACTER.test(value)) return "the value holds a control character";
  return value.length > MAX_TAG_VALUE_LENGTH
    ? `the value has ${value.length} characters; the limit is ${MAX_TAG_VALUE_LENGTH}`
    : undefined;
}

export function isClaimVolumeTag(key: string): boolean {
  return matchesAny(CLAIM_VOLUME_TAGS, key);
}

function matchesAny(patterns: readonly string[], key: string): boolean {
  return patterns.some((pattern) =>
    pattern.endsWith("*") ? key.startsWith(pattern.slice(0, -1)) : key === pattern,
  );
}
