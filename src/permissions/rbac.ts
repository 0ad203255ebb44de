/** The least Kubernetes rights that a policy needs. */
import type { Policy } from "../model/policy.ts";

export interface RbacRule {
  apiGroups: string[];
  resources: string[];
  resourceNames?: string[];
  verbs: string[];
}

export interface RbacRole {
  purpose: string;
  /** Absent for the ClusterRole. */
  namespace?: string;
  rules: RbacRule[];
}

export function leaseName({ owner }: Policy): string {
  return owner ? `eks-node-labeler-${owner}` : "eks-node-labeler";
}

export function rbacRoles(policy: Policy, leaseNamespace: string | undefined): RbacRole[] {
  const core = (resource: string, verbs: string[], resourceNames?: string[]): RbacRule => ({
    apiGroups: [""],
    resources: [resource],
    ...(resourceNames && { resourceNames }),
    verbs,
  });
  const claims = [...new Set(policy.pins.flatMap(({ claim }) => claim ?? []))]
    .sort()
    .map((claim) => claim.split("/"));
  const nodes = core("nodes", ["get", "list", "watch", "patch"]);
  const nodeClaims = { ...core("nodeclaims", ["list", "watch"]), apiGroups: ["karpenter.sh"] };
  const roles: RbacRole[] = [
    {
      purpose: "nodes",
      rules: [
        nodes,
        ...(claims.length > 0 ? [core("persistentvolumes", ["get"])] : []),
        ...(policy.pins.length > 0 ? [nodeClaims] : []),
      ],
    },
    { purpose: "events", namespace: "default", rules: [core("events", ["create"])] },
  ];
  for (const namespace of new Set(claims.map(([first]) => first))) {
    const names = claims.flatMap(([first, name = ""]) => (first === namespace ? [name] : []));
    roles.push({
      purpose: "claims",
      namespace,
      rules: [core("persistentvolumeclaims", ["get"], names)],
    });
  }
  if (leaseNamespace !== undefined) {
    const leases = { apiGroups: ["coordination.k8s.io"], resources: ["leases"] };
    // RBAC cannot limit `create` to a name.
    const rules = [
      { ...leases, verbs: ["create"] },
      { ...leases, resourceNames: [leaseName(policy)], verbs: ["get", "update"] },
    ];
    // With this, a controller refuses to start beside one in another namespace.
    roles[0]?.rules.push({ ...leases, resourceNames: [leaseName(policy)], verbs: ["list"] });
    roles.push({ purpose: "lease", namespace: leaseNamespace, rules });
  }
  return roles;
}
