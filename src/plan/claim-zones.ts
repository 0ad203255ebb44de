/** The zone of a PersistentVolumeClaim's volume. */
import type { StringMap } from "../base/maps.ts";
import { ZONE_LABELS } from "../model/keys.ts";

/** Where a pin's volume is, that it is still to be made, or why neither is known. */
export type ClaimZones = { zones: readonly string[] } | { pending: true } | { waiting: string };

export interface VolumeClaim {
  metadata: { name: string; namespace?: string };
  spec?: { volumeName?: string };
}

export interface PersistentVolume {
  metadata: { name: string; labels?: StringMap };
  spec?: {
    nodeAffinity?: { required?: { nodeSelectorTerms?: { matchExpressions?: Expression[] }[] } };
  };
}

interface Expression {
  key: string;
  operator: string;
  values?: string[];
}

export function claimZones(
  name: string,
  claim: VolumeClaim | undefined,
  volume: PersistentVolume | undefined,
): ClaimZones {
  if (!claim) return { waiting: `the claim ${name} was not found` };
  // Under WaitForFirstConsumer the volume is made in the zone of the pod, which waits for the pin.
  if (!claim.spec?.volumeName) return { pending: true };
  if (!volume) return { waiting: `the volume of the claim ${name} was not found` };
  const byAffinity = (volume.spec?.nodeAffinity?.required?.nodeSelectorTerms ?? [])
    .flatMap(({ matchExpressions = [] }) => matchExpressions)
    .flatMap(({ key, operator, values = [] }) =>
      ZONE_LABELS.includes(key) && operator === "In" ? values : [],
    );
  // Volumes older than CSI carry a label instead, with "__" between zones.
  const byLabel = ZONE_LABELS.flatMap((key) => volume.metadata.labels?.[key]?.split("__") ?? []);
  const zones = [...new Set(byAffinity.length > 0 ? byAffinity : byLabel)].sort();
  return zones.length > 0
    ? { zones }
    : { waiting: `the volume of the claim ${name} names no zone` };
}
