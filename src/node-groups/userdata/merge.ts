/** The rules for adding our settings to user data that the user already has. */
import { OS_NAMES, type Os } from "../defaults.ts";
import type { NodeGroup } from "../schema.ts";
import { flatten, type Settings } from "../group-settings.ts";
import { isOurs, type Inspection, type UserData } from "./inspect.ts";

const AFFECTS_ALLOCATABLE = /^(max_pods|kube_reserved|system_reserved|eviction_hard)/;

/** Drops what an earlier run wrote, so that merging twice is the same as merging once. */
export function withoutOurParts({ parts, toml }: UserData): UserData {
  return { parts: parts.filter((part) => !isOurs(part)), toml };
}

/** What `data` holds that is meant for another OS, as a phrase. It quotes nothing from `data`. */
export function otherOsFormat(os: Os, data: UserData, found: Inspection): string | undefined {
  if (os === "bottlerocket") {
    return data.parts.length > 0 ? "is Amazon Linux's MIME, script or NodeConfig" : undefined;
  }
  if (Object.keys(data.toml ?? {}).length > 0) {
    return data.toml?.settings ? "is Bottlerocket's TOML" : 'is a script with no "#!" line';
  }
  if (os === "al2") return found.hasNodeConfig ? "has an AL2023 NodeConfig" : undefined;
  const traces = [
    ...(found.bootstrapCalls > 0 ? ["calls AL2's bootstrap.sh"] : []),
    ...(found.al2Variables.length > 0 ? [`sets AL2's ${found.al2Variables.join(" and ")}`] : []),
  ];
  return traces.join(" and ") || undefined;
}

export function checkMergeable({ os, kind }: NodeGroup, data: UserData, found: Inspection): void {
  const refuse = (reason: string): never => {
    throw new Error(`the user data to merge into ${reason}`);
  };
  const format = otherOsFormat(os, data, found);
  if (format) refuse(`${format}, which does not work on ${OS_NAMES[os]}`);
  if (found.callsNodeadm)
    refuse("runs `nodeadm init`, which the AMI does itself; remove that call");
  if (kind === "managed" && found.bootstrapCalls > 0) {
    refuse("calls bootstrap.sh, and so does EKS; remove that call, or set kind: custom_ami");
  }
  if (found.bootstrapCalls > 1) refuse("calls bootstrap.sh more than once; keep one call");
}

export function mergeWarnings(inherited: Settings, requested: Settings, final: Settings): string[] {
  const [asked, written] = [flatten(requested), flatten(final)];
  return [...flatten(inherited)].flatMap(([name, value]) => {
    if ((written.get(name) ?? value) !== value) {
      return `${name} is now ${JSON.stringify(written.get(name))}, in place of the merged user data's value`;
    }
    return AFFECTS_ALLOCATABLE.test(name) && !asked.has(name)
      ? `${name} comes from the merged user data; add it to the group, or verify will expect the default`
      : [];
  });
}
