/** Reads who leads, for a command that runs outside the controller's namespace. */
import { hasCode, type KubeClient } from "./client.ts";
import { CONFIG_ANNOTATION } from "./config-revision.ts";
import { LEASES_API, type Lease } from "./lease.ts";

const PREFIX = "eks-node-labeler";

export interface Leader {
  namespace: string;
  lease: string;
  /** Empty where the Lease was released. */
  holder: string;
  /** In milliseconds since the epoch, by the holder's clock. */
  renewedAt: number;
  expiresAt: number;
  /** The digest of the config that the holder runs, where it publishes one. */
  configDigest: string | undefined;
}

/**
 * The most recently renewed Lease of this name. `namespace` is the install's, where that is known.
 * Without a `name`, as when the config cannot be read, it is any of ours in that namespace.
 */
export async function findLeader(
  client: KubeClient,
  name: string | undefined,
  namespace: string | undefined,
): Promise<Leader | "none" | "denied"> {
  const scope = namespace === undefined ? "" : `/namespaces/${encodeURIComponent(namespace)}`;
  try {
    const { items } = await client.read<{ items: Lease[] }>({
      action: "list leases",
      path: `${LEASES_API}${scope}/leases`,
      query: {
        fieldSelector: name === undefined && scope ? undefined : `metadata.name=${name ?? PREFIX}`,
      },
    });
    const ours = items.filter(({ metadata }) => metadata.name.startsWith(PREFIX)).map(leaderOf);
    return ours.sort((a, b) => b.expiresAt - a.expiresAt)[0] ?? "none";
  } catch (error) {
    if (hasCode(error, 403)) return "denied";
    throw error;
  }
}

function leaderOf({ metadata, spec }: Lease): Leader {
  const renewedAt = Date.parse(spec?.renewTime ?? "") || 0;
  return {
    namespace: metadata.namespace ?? "",
    lease: metadata.name,
    holder: spec?.holderIdentity ?? "",
    renewedAt,
    expiresAt: renewedAt + (spec?.leaseDurationSeconds ?? 0) * 1000,
    configDigest: metadata.annotations?.[CONFIG_ANNOTATION]?.split(" ")[0],
  };
}
