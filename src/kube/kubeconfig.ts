/** A target from kubeconfig files. The only use of the Kubernetes client library. */
import { readFileSync } from "node:fs";
import type { RequestOptions } from "node:https";
import { delimiter, dirname, resolve } from "node:path";
import { KubeConfig } from "@kubernetes/client-node/dist/config.js";
import {
  newClusters,
  newContexts,
  newUsers,
  type Cluster,
} from "@kubernetes/client-node/dist/config_types.js";
import { parse } from "yaml";
import { messageOf } from "../base/errors.ts";
import type { Target } from "./target.ts";

interface RawKubeconfig {
  clusters?: unknown;
  contexts?: unknown;
  "current-context"?: string;
  users?:
    { name: string; user?: { tokenFile?: string; as?: string; "as-groups"?: string[] } }[] | null;
}

export function fromKubeconfig(files: readonly string[], contextName: string | undefined): Target {
  const parts = files.map((file) => {
    try {
      // The library's own parser does not follow YAML's merge keys, which kubectl does.
      const raw: RawKubeconfig =
        parse(readFileSync(file, "utf8"), { logLevel: "error", merge: true }) ?? {};
      // As for kubectl, neither an empty file nor a broken entry that is not in use is a fault.
      const lenient = { onInvalidEntry: "filter" } as const;
      const config = new KubeConfig();
      config.loadFromOptions({
        clusters: newClusters(raw.clusters, lenient),
        users: newUsers(raw.users, lenient),
        contexts: newContexts(raw.contexts, lenient),
        currentContext: raw["current-context"],
      });
      config.makePathsAbsolute(dirname(file));
      for (const { exec } of config.users) {
        if (exec?.command?.includes("/")) exec.command = resolve(dirname(file), exec.command);
      }
      return { file, config, raw };
    } catch (error) {
      // Keep only the first line, because the rest of the message quotes the file, which holds secrets.
      throw new Error(`cannot read the kubeconfig ${file}: ${messageOf(error).split("\n")[0]}`);
    }
  });
  // As for kubectl, the first file to define a name wins.
  const merged = {
    clusters: parts.flatMap(({ config }) => config.clusters).map(allowingHttp),
    users: parts.flatMap(({ config }) => config.users),
    contexts: parts.flatMap(({ config }) => config.contexts),
    currentContext:
      contextName ?? parts.map(({ config }) => config.currentContext).find(Boolean) ?? "",
  };
  const load = (): KubeConfig => {
    const fresh = new KubeConfig();
    fresh.loadFromOptions(merged);
    return fresh;
  };
  let config = load();
  const context = config.getContextObject(merged.currentContext);
  const cluster = config.getCurrentCluster();
  if (!context || !cluster) {
    const missing = context ? `cluster "${context.cluster}"` : `context "${merged.currentContext}"`;
    throw new Error(`the kubeconfig ${files.join(delimiter)} has no ${missing}`);
  }
  // The library ignores these two settings, and acting as the wrong user is worse than failing.
  const [user] = parts.flatMap(({ file, raw }) =>
    (raw.users ?? [])
      .filter(({ name }) => name === context.user)
      .map((entry) => ({ ...entry.user, file })),
  );
  return {
    server: new URL(cluster.server),
    namespace: context.namespace || "default",
    async authenticate(renew: boolean): Promise<RequestOptions> {
      if (renew) config = load();
      const headers: Record<string, string | string[]> = {};
      const options: RequestOptions = { headers };
      await config.applyToHTTPSOptions(options);
      if (user?.tokenFile) {
        headers.Authorization = `Bearer ${readFileSync(resolve(dirname(user.file), user.tokenFile), "utf8").trim()}`;
      }
      if (user?.as)
        Object.assign(headers, {
          "Impersonate-User": user.as,
          "Impersonate-Group": user["as-groups"] ?? [],
        });
      // The library's agent does not keep connections alive, so we use it only to go through a proxy.
      return cluster.proxyUrl ? options : { ...options, agent: undefined };
    },
  };
}

/** The library refuses plain HTTP, which `kubectl proxy` serves, unless TLS checks are off. */
function allowingHttp(cluster: Cluster): Cluster {
  return cluster.server.startsWith("http:") ? { ...cluster, skipTLSVerify: true } : cluster;
}
