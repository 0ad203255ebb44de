/**
 * The kubelet delivers a ConfigMap to each replica at a different time. The leader names its config
 * on the Lease, so that a standby whose file is older does not take over and revert the fleet.
 */
import { createHash } from "node:crypto";

export const CONFIG_ANNOTATION = "eks-node-labeler/config";

export interface ConfigRevision {
  digest: string;
  /** When the file last changed, in milliseconds since the epoch. */
  changedAt: number;
}

export function revisionOf(text: string, changedAt: number): ConfigRevision {
  return { digest: createHash("sha256").update(text).digest("hex").slice(0, 16), changedAt };
}

export function formatRevision({ digest, changedAt }: ConfigRevision): string {
  return `${digest} ${new Date(changedAt).toISOString()}`;
}

/** Whether `published`, the annotation's value, names another config that is newer than ours. */
export function isBehind(ours: ConfigRevision, published: string | undefined): boolean {
  const [digest, time = ""] = published?.split(" ") ?? [];
  return digest !== ours.digest && Date.parse(time) > ours.changedAt;
}
