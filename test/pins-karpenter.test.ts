import { afterAll, beforeEach, expect, it } from "vitest";
import { startSandbox, type Machine } from "../sandbox/index.ts";
import { rbacRoles } from "../src/permissions/rbac.ts";
import { pinned, pinScenes } from "./support/pinning.ts";
import { policyOf } from "./support/planning.ts";

const sandbox = await startSandbox();
const { kube, fleet, proxy } = sandbox;
const { heldBy, staysWith } = pinScenes(sandbox);
beforeEach(() => sandbox.reset());
afterAll(() => sandbox.stop());

const NODE_CLAIMS = "/apis/karpenter.sh/v1/nodeclaims";
const UNREADABLE = "cannot read NodeClaims, so pins will not leave a node that has drifted";
const [{ rules }] = rbacRoles(await policyOf(pinned().config), undefined);
const { kubeconfig } = await sandbox.serviceAccount({ rules });
const options = { ...pinned(), kubeconfig };
const inPool = { group: null, labels: { "karpenter.sh/nodepool": "default" } };
const claimRequests = () => proxy.matching(({ path }) => path.includes("nodeclaims"));

/** Karpenter's NodeClaim: cluster-scoped, with `nodeName` and `conditions` in a status subresource. */
async function installNodeClaims(): Promise<void> {
  const text = { type: "string" };
  const object = (properties: object) => ({ type: "object", properties });
  const conditions = { type: "array", items: object({ type: text, status: text, reason: text }) };
  await kube.create("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", {
    metadata: { name: "nodeclaims.karpenter.sh" },
    spec: {
      group: "karpenter.sh",
      scope: "Cluster",
      names: { kind: "NodeClaim", plural: "nodeclaims" },
      versions: [
        {
          name: "v1",
          served: true,
          storage: true,
          subresources: { status: {} },
          schema: { openAPIV3Schema: object({ status: object({ nodeName: text, conditions }) }) },
        },
      ],
    },
  });
  await expect.poll(() => kube.list(NODE_CLAIMS).catch(String)).toEqual([]);
}

async function launch(): Promise<Machine> {
  const machine = await fleet.join(inPool);
  const metadata = { name: `default-${machine.instanceId}` };
  await kube.create(NODE_CLAIMS, { apiVersion: "karpenter.sh/v1", kind: "NodeClaim", metadata });
  await setDrift(machine, "False");
  return machine;
}

async function setDrift({ name, instanceId }: Machine, status: string): Promise<void> {
  const conditions = [
    { type: "Ready", status: "True" },
    { type: "Drifted", status, reason: "AMIDrift" },
  ];
  await kube.patch(`${NODE_CLAIMS}/default-${instanceId}/status`, {
    status: { nodeName: name, conditions },
  });
}

it("asks for no NodeClaim until a node is Karpenter's, and works on where none can be read", async () => {
  const holder = await fleet.join();
  const program = await sandbox.start([], options);
  await heldBy(holder);
  expect(claimRequests()).toEqual([]);

  const successor = await fleet.join(inPool);
  await fleet.cordon(holder.name);
  await heldBy(successor);
  await fleet.uncordon(holder.name);
  await fleet.cordon(successor.name);
  await heldBy(holder);
  expect(claimRequests()).toHaveLength(1);
  expect((await program.stop()).logs.filter(({ msg }) => msg === UNREADABLE)).toHaveLength(1);
});

it("hands the label on from a drifted holder, once a node has not drifted", async () => {
  await installNodeClaims();
  const holder = await launch();
  const program = await sandbox.start([], options);
  await heldBy(holder);
  const sibling = await launch();
  for (const machine of [sibling, holder]) await setDrift(machine, "True");
  const granted = rules.find(({ resources }) => resources.includes("nodeclaims")).verbs;
  await expect.poll(() => [...new Set(claimRequests().map(({ verb }) => verb))]).toEqual(granted);
  await staysWith(holder);

  const replacement = await launch();
  await heldBy(replacement);
  await setDrift(sibling, "False");
  await setDrift(replacement, "True");
  await heldBy(sibling);
  await program.stop();

  await setDrift(holder, "False");
  await setDrift(sibling, "True");
  const denied = await sandbox.run(["run", "--once"], pinned());
  expect([denied.code, denied.stderr]).toEqual([0, expect.stringContaining(UNREADABLE)]);
  await heldBy(sibling);
  const { stdout } = await sandbox.run(["plan", "-o", "json"], options);
  expect(JSON.parse(stdout).pins).toMatchObject([{ holders: [holder.name] }]);
  expect((await sandbox.run(["run", "--once"], options)).code).toBe(0);
  await heldBy(holder);
});
