import { REGION_LABEL } from "./keys.ts";

export interface InstanceRef {
  id: string;
  /** Empty when the providerID has none. */
  zone: string;
  /** Absent when the node does not say; the AWS SDK's configured region is then used. */
  region?: string;
}

/** Why a node has no instance to look up. `no-provider-id` is the only one that can change. */
export type NoInstance = "no-provider-id" | "fargate" | "not-ec2";

const EC2_PROVIDER_ID = /^(?:aws:\/\/\/(?:([^/]*)\/)?)?(i-[0-9a-f]{1,64})$/;
// A zone's name starts with its region, up to the first number. That is also true of Local Zones and
// Wavelength Zones. A zone id such as use1-az4 does not match.
const REGION = /^[a-z]{2,4}(?:-[a-z]{1,16}){1,3}-\d{1,2}(?!\d)/;

export function locateInstance(
  providerId: string | undefined,
  labels: Readonly<Record<string, string>>,
): InstanceRef | NoInstance {
  // A kubelet can edit its labels at any time, so they count only where there is no providerID.
  if (!providerId) {
    const computeType = labels["eks.amazonaws.com/compute-type"];
    if (computeType === "fargate") return "fargate";
    return computeType === "hybrid" ? "not-ec2" : "no-provider-id";
  }
  if (providerId.includes("/fargate-")) return "fargate";
  const [, zone = "", id] = EC2_PROVIDER_ID.exec(providerId) ?? [];
  if (!id) return "not-ec2";
  // The providerID comes first because it cannot be edited after registration.
  return { id, zone, region: (REGION.exec(zone) ?? REGION.exec(labels[REGION_LABEL] ?? ""))?.[0] };
}
