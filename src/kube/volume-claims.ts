import {
  claimZones,
  type ClaimZones,
  type PersistentVolume,
  type VolumeClaim,
} from "../plan/claim-zones.ts";
import type { KubeClient } from "./client.ts";

/** `name` is NAMESPACE/NAME. */
export async function readClaimZones(client: KubeClient, name: string): Promise<ClaimZones> {
  const [namespace, claimName] = name.split("/");
  const claim = await client.find<VolumeClaim>({
    action: "get persistentvolumeclaims",
    path: `/api/v1/namespaces/${namespace}/persistentvolumeclaims/${claimName}`,
  });
  const volumeName = claim?.spec?.volumeName;
  const path = `/api/v1/persistentvolumes/${encodeURIComponent(volumeName ?? "")}`;
  const volume = volumeName
    ? await client.find<PersistentVolume>({ action: "get persistentvolumes", path })
    : undefined;
  return claimZones(name, claim, volume);
}
