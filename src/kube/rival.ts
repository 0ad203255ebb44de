/** Finds another controller that writes under the same owner. The two would undo each other's work. */
import { hasCode, type KubeClient } from "./client.ts";
import { LEASES_API, type Lease } from "./lease.ts";

/**
 * Throws if someone holds the Lease `name`. A replica that campaigns ignores its own namespace,
 * where the election decides. The right to read Leases is optional, so a denial finds nobody.
 */
export async function refuseIfRivalLeads(
  kube: KubeClient,
  name: string,
  { campaigns, signal }: { campaigns: boolean; signal: AbortSignal },
): Promise<void> {
  const unlessDenied = (error: unknown): undefined => {
    if (!hasCode(error, 403, 404)) throw error;
  };
  const list = {
    action: "list leases",
    isOptional: true,
    path: `${LEASES_API}/leases`,
    query: { fieldSelector: `metadata.name=${name}` },
    signal,
  };
  const get = {
    action: "get leases",
    isOptional: true,
    path: `${LEASES_API}/namespaces/${kube.namespace}/leases/${name}`,
    signal,
  };
  const everywhere = await kube.read<{ items: Lease[] }>(list).catch(unlessDenied);
  const leases =
    everywhere?.items ?? (campaigns ? [] : [await kube.read<Lease>(get).catch(unlessDenied)]);

  for (const { metadata, spec } of leases.filter((lease) => lease !== undefined)) {
    const { holderIdentity, renewTime = "", leaseDurationSeconds = 0 } = spec ?? {};
    const isLive = Date.parse(renewTime) + leaseDurationSeconds * 1000 > Date.now();
    if (!holderIdentity || !isLive || (campaigns && metadata.namespace === kube.namespace))
      continue;
    throw new RivalLeads(
      `${holderIdentity} holds the Lease ${metadata.namespace}/${name}, and two writers would undo each other's work; ` +
        "stop that controller, use --dry-run, or give this config another owner",
    );
  }
}

export class RivalLeads extends Error {}
