import { setTimeout as sleep } from "node:timers/promises";
import { messageOf } from "../../src/base/errors.ts";
import type { KubeClient } from "./client.ts";

const POLICIES = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies";
const BINDINGS = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicybindings";
const MARKER = "sandbox-marker";

export interface AdmissionPolicy {
  name: string;
  operation: "CREATE" | "UPDATE";
  /** Of the core group, such as `nodes`. */
  resource: string;
  /** In CEL. A request for which it is false is denied. */
  expression: string;
  message?: string;
}

/** Creates a ValidatingAdmissionPolicy and its binding. They take effect up to a second later. */
export async function bindPolicy(
  admin: KubeClient,
  { name, operation, resource, ...validation }: AdmissionPolicy,
): Promise<void> {
  const resourceRules = [
    { apiGroups: [""], apiVersions: ["v1"], operations: [operation], resources: [resource] },
  ];
  await admin.create(POLICIES, {
    metadata: { name },
    spec: { matchConstraints: { resourceRules }, validations: [validation] },
  });
  await admin.create(BINDINGS, {
    metadata: { name },
    spec: { policyName: name, validationActions: ["Deny"] },
  });
}

export async function unbindPolicy(admin: KubeClient, name: string): Promise<void> {
  for (const collection of [BINDINGS, POLICIES]) await admin.delete(`${collection}/${name}`);
}

/**
 * Returns once the API server acts on every earlier change to its policies. It reads changes in
 * order, so it has caught up when it enforces a newer policy.
 */
export async function awaitPolicies(admin: KubeClient): Promise<void> {
  const expression = `object.metadata.name != "${MARKER}"`;
  await bindPolicy(admin, {
    name: MARKER,
    operation: "CREATE",
    resource: "configmaps",
    expression,
  });
  await untilMarkerIsEnforced(admin, true);
  await unbindPolicy(admin, MARKER);
  await untilMarkerIsEnforced(admin, false);
}

async function untilMarkerIsEnforced(admin: KubeClient, wanted: boolean): Promise<void> {
  for (let attempt = 0; attempt < 300; attempt++) {
    const isEnforced = await admin
      .create("/api/v1/namespaces/default/configmaps?dryRun=All", { metadata: { name: MARKER } })
      .then(
        () => false,
        (error: unknown) => messageOf(error).includes(`binding '${MARKER}' denied`),
      );
    if (isEnforced === wanted) return;
    await sleep(100);
  }
  throw new Error("The API server did not catch up with its admission policies");
}
