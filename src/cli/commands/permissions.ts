import { stringify } from "yaml";
import { isDnsName } from "../../model/keys.ts";
import { iamPolicy } from "../../permissions/iam.ts";
import { leaseName, rbacRoles, type RbacRole } from "../../permissions/rbac.ts";
import type { GlobalOptions } from "../definitions/options.ts";
import { loadPolicy } from "../inputs/config.ts";
import { printJson, printLines, printNotice, printable, table } from "../output/terminal.ts";

interface PermissionsOptions extends GlobalOptions {
  output: "json" | "yaml" | "table";
}

/** The parts of an IAM policy that its table shows. */
interface IamPolicy {
  Statement: {
    Effect: string;
    Action: string | string[];
    Resource: string | string[];
    Condition?: object;
  }[];
}

interface RbacOptions extends PermissionsOptions {
  leaderElect?: boolean;
  namespace: string;
  serviceAccount: string;
}

const RBAC = "rbac.authorization.k8s.io";
const MAX_MANAGED_POLICY_LENGTH = 6144;

export async function iam(options: PermissionsOptions & { clusterName?: string }): Promise<void> {
  const policy = await loadPolicy(options);
  const document = iamPolicy(policy, options.clusterName ?? policy.clusterName);
  if (options.output === "json") printJson(document);
  else printLines(options.output === "yaml" ? [asYaml(document)] : iamTable(document as IamPolicy));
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
  if (options.output === "table") return printLines(rbacTable(roles));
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
  printLines([items.map(asYaml).join("\n---\n")]);
}

/** kubectl and CloudFormation read YAML 1.1, where an unquoted `no` is a boolean. */
function asYaml(document: object): string {
  return stringify(document, { version: "1.1", aliasDuplicateObjects: false }).trimEnd();
}

function iamTable({ Statement }: IamPolicy): string[] {
  const rows = Statement.flatMap(({ Effect, Action, Resource, Condition }) =>
    [Action]
      .flat()
      .map((action) => [Effect, action, [Resource].flat().join(", "), Condition ? "yes" : "no"]),
  );
  return table([["EFFECT", "ACTION", "RESOURCE", "CONDITIONAL"], ...rows]).map(printable);
}

function rbacTable(roles: readonly RbacRole[]): string[] {
  const rows = roles.flatMap(({ namespace = "(all)", rules }) =>
    rules.map(({ resources, resourceNames = ["(all)"], verbs }) =>
      [[namespace], resources, resourceNames, verbs].map((words) => words.join(", ")),
    ),
  );
  return table([["NAMESPACE", "RESOURCE", "NAMES", "VERBS"], ...rows]).map(printable);
}
