/** Finds the ConfigMaps that the chart installed, by their labels. */
import { hasCode, type KubeClient } from "./client.ts";

const CONFIG_KEY = "config.yaml";
// The chart's `nameOverride` changes the first label, and releases up to 0.1.0 lack the second.
const SELECTORS = [
  "app.kubernetes.io/name=eks-node-labeler",
  "app.kubernetes.io/part-of=eks-node-labeler",
];
const USUAL_NAMESPACE = "kube-system";
const MAX_CONFIG_MAPS = "20";

export interface DeployedConfig {
  namespace: string;
  name: string;
  text: string;
}

interface ConfigMapList {
  items: { metadata: { name: string; namespace: string }; data?: Record<string, string> }[];
}

/** One for each install. Gives `denied` where none was found and a denial may have hidden one. */
export async function findDeployedConfigs(
  client: KubeClient,
): Promise<DeployedConfig[] | "denied"> {
  const everywhere = await listConfigs(client, "/api/v1/configmaps");
  if (everywhere) return everywhere;
  // Someone who may not list the whole cluster may still read the controller's namespace.
  for (const namespace of new Set([client.namespace, USUAL_NAMESPACE])) {
    const found = await listConfigs(
      client,
      `/api/v1/namespaces/${encodeURIComponent(namespace)}/configmaps`,
    );
    if (found?.length) return found;
  }
  return "denied";
}

async function listConfigs(
  client: KubeClient,
  path: string,
): Promise<DeployedConfig[] | undefined> {
  try {
    const lists = await Promise.all(
      SELECTORS.map((labelSelector) =>
        client.read<ConfigMapList>({
          action: "list configmaps",
          path,
          query: { labelSelector, limit: MAX_CONFIG_MAPS },
        }),
      ),
    );
    const found = new Map<string, DeployedConfig>();
    for (const { metadata, data } of lists.flatMap(({ items }) => items)) {
      const { namespace, name } = metadata;
      const text = data?.[CONFIG_KEY];
      if (text !== undefined) found.set(`${namespace}/${name}`, { namespace, name, text });
    }
    return [...found.values()];
  } catch (error) {
    if (hasCode(error, 403)) return undefined;
    throw error;
  }
}
