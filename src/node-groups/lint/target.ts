/** A group of nodes to lint, as a plan, a launch template or a file of user data describes it. */
import type { Finding, FindingCode } from "../boot/findings.ts";
import { bodyBytes, NODE_CONFIG_TYPE } from "../boot/mime.ts";
import { parseUserData, unzipped } from "../boot/user-data.ts";
import type { Kind, Os } from "../defaults.ts";
import type { Settings } from "../kubelet/settings.ts";

export type LintCode =
  | FindingCode
  | "no-launch-template"
  | "old-template-version"
  | "ignored-input"
  | "not-mime"
  | "does-not-fit"
  | "wrong-os"
  | "settings-missing"
  | "not-found";

export type LintFinding = Finding<LintCode>;

export interface Target {
  name: string;
  /** Other names by which a config's group may know it. */
  aliases?: string[];
  /** A Terraform address, or a file's name with a template's version. */
  address: string;
  /** Absent for a file of user data, which does not say how it is launched. */
  kind?: Exclude<Kind, "karpenter">;
  os?: Os;
  amiType?: string;
  instanceTypes: string[];
  /** Labels and taints that are given to the EKS API. */
  api?: Settings;
  /** Empty where there is none. A string is the sentence that says why it cannot be known. */
  userData: Buffer | string;
  /** Set for a managed group that has no launch template. */
  noTemplate?: { diskSize?: number; strandedUserData?: Buffer | string };
  /** Set for a group of terraform-aws-modules/eks, with the inputs that the plan shows. */
  module?: { inputs?: Record<string, unknown> };
  findings?: LintFinding[];
}

/** The OS that user data is written for, if it shows that. */
export function guessOs(userData: Buffer | string): Os | undefined {
  try {
    const { parts, toml } = parseUserData(
      typeof userData === "string" ? Buffer.alloc(0) : userData,
    );
    if (toml?.entries.some(({ path }) => path[0] === "settings")) return "bottlerocket";
    if (parts.some(({ type }) => type === NODE_CONFIG_TYPE)) return "al2023";
    return parts.some((part) => unzipped(bodyBytes(part)).includes("/etc/eks/bootstrap.sh"))
      ? "al2"
      : undefined;
  } catch {
    return undefined;
  }
}

export function textIn(value: unknown): string | undefined {
  return typeof value === "string" && value !== "" ? value : undefined;
}

export function listIn(value: unknown): unknown[] {
  return Array.isArray(value) ? value : [];
}
