/** What Kubernetes accepts as a key or value, and which keys are sensitive. */
import { memoize } from "../base/memoize.ts";

const NAME = /^[A-Za-z0-9](?:[-\w.]*[A-Za-z0-9])?$/;
const DNS_LABEL = /^[a-z0-9](?:[-a-z0-9]*[a-z0-9])?$/;
const MAX_NAME_LENGTH = 63;
const MAX_PREFIX_LENGTH = 253;

export const CAPACITY_TYPE_LABEL = "eks.amazonaws.com/capacityType";
export const NODE_GROUP_LABEL = "eks.amazonaws.com/nodegroup";
/** NodeRestriction lets no kubelet set a label under this domain. */
export const PAUSED_LABEL = "eks-node-labeler.node-restriction.kubernetes.io/paused";
/** Karpenter and EKS Auto Mode put this on the nodes that they launch. */
export const NODE_POOL_LABEL = "karpenter.sh/nodepool";
export const REGION_LABEL = "topology.kubernetes.io/region";
export const INSTANCE_TYPE_LABEL = "node.kubernetes.io/instance-type";

/** The standard key, those of the two EBS CSI drivers and the deprecated one name the same zone. */
export const ZONE_LABELS: readonly string[] = [
  "topology.kubernetes.io/zone",
  "topology.ebs.csi.aws.com/zone",
  "topology.ebs.csi.eks.amazonaws.com/zone",
  "failure-domain.beta.kubernetes.io/zone",
];

const WELL_KNOWN_KUBELET_LABELS = new Set([
  "kubernetes.io/hostname",
  "kubernetes.io/os",
  "kubernetes.io/arch",
  "beta.kubernetes.io/os",
  "beta.kubernetes.io/arch",
  "beta.kubernetes.io/instance-type",
  "topology.kubernetes.io/zone",
  "topology.kubernetes.io/region",
  "failure-domain.beta.kubernetes.io/zone",
  "failure-domain.beta.kubernetes.io/region",
]);

/** Why `key` cannot be a label or taint key, if it cannot. */
export const keyProblem = memoize((key): string | undefined => {
  const parts = key.split("/");
  if (parts.length > 2) return "a key holds at most one slash";
  const [name = "", prefix] = parts.reverse();
  if (prefix !== undefined && !isDnsName(prefix)) {
    return "the part before the slash must be a lowercase DNS name";
  }
  return name === "" ? "the key's name is empty" : nameProblem("the key's name", name);
});

/** Annotation keys follow the same rule, but ignore case. */
export function annotationKeyProblem(key: string): string | undefined {
  return keyProblem(key.replace(/[A-Z]/g, (letter) => letter.toLowerCase()));
}

/** Why `value` cannot be a label or taint value, if it cannot. */
export function labelValueProblem(value: string): string | undefined {
  return value === "" ? undefined : nameProblem("the value", value);
}

/** Cleans a value as aws-node-labeler does: a run of other characters becomes a dash, and the ends are trimmed. */
export function cleanLabelValue(value: string): string {
  if (NAME.test(value)) return value;
  const dashed = value.replace(/[^-\w.]+/g, "-");
  return /[A-Za-z0-9](?:.*[A-Za-z0-9])?/.exec(dashed)?.[0] ?? "";
}

export function isDnsName(text: string): boolean {
  return text.length <= MAX_PREFIX_LENGTH && text.split(".").every((part) => DNS_LABEL.test(part));
}

/** Whether the key's prefix is one of `domains` or a subdomain of one. */
export function isUnder(key: string, domains: readonly string[]): boolean {
  const slash = key.indexOf("/");
  if (slash < 0) return false;
  const prefix = key.slice(0, slash).toLowerCase();
  return domains.some((domain) => prefix === domain || prefix.endsWith(`.${domain}`));
}

/**
 * Whether NodeRestriction lets a kubelet set the label. It rejects a registration that has any other.
 * https://kubernetes.io/docs/reference/access-authn-authz/admission-controllers/#noderestriction
 */
export const kubeletMaySetLabel = memoize(
  (key) =>
    !isUnder(key, ["kubernetes.io", "k8s.io"]) ||
    isUnder(key, ["kubelet.kubernetes.io", "node.kubernetes.io"]) ||
    WELL_KNOWN_KUBELET_LABELS.has(key),
);

/** Tags are less trusted than the config, so these keys need `from_tags.allow`. */
export function isProtectedFromTags(key: string): boolean {
  return (
    key !== "node.kubernetes.io/lifecycle" &&
    isUnder(key, ["kubernetes.io", "k8s.io", "eks.amazonaws.com", "karpenter.sh"])
  );
}

function nameProblem(what: string, name: string): string | undefined {
  if (name.length > MAX_NAME_LENGTH) {
    return `${what} has ${name.length} characters; the limit is ${MAX_NAME_LENGTH}`;
  }
  return NAME.test(name)
    ? undefined
    : `${what} may hold only letters, digits, "-", "_" and ".", and must start and end with a letter or digit`;
}
