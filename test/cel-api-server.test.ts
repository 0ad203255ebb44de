import { afterAll, expect, it } from "vitest";
import { borrowControlPlane, returnControlPlane } from "../sandbox/kube/pool.ts";
import { CEL_CASES, FAILS } from "./support/cel-cases.ts";

const cluster = await borrowControlPlane();
afterAll(() => returnControlPlane(cluster));

/** A resource's rules are evaluated one by one, and the refusal quotes each one that does not hold. */
it("the API server's CEL gives what our own cases say", async () => {
  const rules = CEL_CASES.map(([expression, text], index) => ({
    rule: `string(${expression}) == ${JSON.stringify(text ?? "no text")}`,
    message: `case ${index}.`,
  }));
  const openAPIV3Schema = { type: "object", "x-kubernetes-validations": rules };
  await cluster.admin.create("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", {
    metadata: { name: "probes.example.com" },
    spec: {
      group: "example.com",
      scope: "Cluster",
      names: { kind: "Probe", plural: "probes" },
      versions: [{ name: "v1", served: true, storage: true, schema: { openAPIV3Schema } }],
    },
  });

  const probe = { apiVersion: "example.com/v1", kind: "Probe", metadata: { name: "probe" } };
  let refusal = "";
  await expect
    .poll(() =>
      cluster.admin.create("/apis/example.com/v1/probes", probe).catch((error) => {
        refusal = error.message;
        return error.status;
      }),
    )
    .toBe(422);

  for (const [index, [expression, text]] of CEL_CASES.entries()) {
    const hasFailed = new RegExp(`rule: case ${index}\\.`).test(refusal);
    const found = hasFailed ? FAILS : refusal.includes(`case ${index}.`) ? "other text" : text;
    expect.soft(found, expression).toBe(text);
  }
});
