import { stringify } from "yaml";
import { isDnsName } from "../../model/keys.ts";
import { iamPolicy } from "../../permissions/iam.ts";
import { leaseName, rbacRoles } from "../../permissions/rbac.ts";
import type { GlobalOptions, OutputOptions } from "../definitions/options.ts";
import { loadPolicy } from "../inputs/config.ts";
import { printJson, printLines, printNotice } from "../output/terminal.ts";

interface RbacOptions extends GlobalOptions, OutputOptions {
  leaderElect?: boolean;
  namespace: string;
  serviceAccount: string;
}

const RBAC = "rbac.authorization.k8s.io";
const MAX_MANAGED_POLICY_LENGTH = 6144;

export async function iam(options: GlobalOptions & { clusterName?: string }): Promise<void> {
  const policy = await loadPolicy(options);
  const document = iamPolicy(policy, options.clusterName ?? policy.clusterName);
  printJson(document);
  if (JSON.stringify(document).length > MAX_MANAGED_POLICY_LENGTH)
    printNotice("This is too long for a managed policy. Put it on the role as an inline policy.");
}

export async function rbac(options: RbacOptions): Promise<void> {
  for (const [flag, name] of [
    ["--namespace", options.namespace],
    ["--service-account", options.serviceAccount],
  ] as const) {
    if (!isDnsName(name))
      throw new Error(`${flag} ${JSON.stringify(name)} is not a Kubernetes name`);
  }
  const policy = await loadPolicy(options);
  const roles = rbacRoles(policy, options.leaderElect ? options.namespace : undefined);
  const items = roles.flatMap(({ purpose, namespace, rules }) => {
    const kind = namespace === undefined ? "ClusterRole" : "Role";
    const metadata = { name: `${leaseName(policy)}-${purpose}`, namespace };
    const subjects = [
      { kind: "ServiceAccount", name: options.serviceAccount, namespace: options.namespace },
    ];
    const roleRef = { apiGroup: RBAC, kind, name: metadata.name };
    return [
      { apiVersion: `${RBAC}/v1`, kind, metadata, rules },
      { apiVersion: `${RBAC}/v1`, kind: `${kind}Binding`, metadata, roleRef, subjects },
    ];
  });
  if (options.output === "json") return printJson({ apiVersion: "v1", kind: "List", items });
  // kubectl reads YAML 1.1, where an unquoted `no` is a boolean.
  const documents = items.map((item) =>
    stringify(item, { version: "1.1", aliasDuplicateObjects: false }).trimEnd(),
  );
  printLines([documents.join("\n---\n")]);
}
