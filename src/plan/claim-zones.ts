/** The zone of a PersistentVolumeClaim's volume. */
import type { StringMap } from "../base/maps.ts";
import { ZONE_LABELS } from "../model/keys.ts";
import type { ClaimZones } from "./pins.ts";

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
  if (!claim.spec?.volumeName) return { waiting: `the claim ${name} is not bound` };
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
