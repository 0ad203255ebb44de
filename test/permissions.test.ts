import { afterAll, beforeEach, describe, expect, it } from "vitest";
import { startSandbox, tool, type Config, type PolicyRule } from "../sandbox/index.ts";
import { EVERY_FEATURE, exerciseEveryFeature, type Step } from "./support/every-feature.ts";

const sandbox = await startSandbox();
const { kube, fleet, aws, proxy } = sandbox;
beforeEach(async () => {
  await sandbox.reset();
  await kube.delete("/apis/coordination.k8s.io/v1/namespaces/kube-system/leases");
});
afterAll(() => sandbox.stop());

interface Statement {
  Action: string[];
  Resource: string;
  Condition?: Record<string, Record<string, string | string[]>>;
}
interface Manifest {
  kind: string;
  metadata: { name: string; namespace?: string };
  rules?: PolicyRule[];
}

async function print(args: string[], config?: Config): Promise<string> {
  const result = await sandbox.run(["permissions", ...args], { config });
  expect(result).toMatchObject({ code: 0, stderr: "" });
  return result.stdout;
}
const iam = async (config?: Config): Promise<Statement[]> =>
  JSON.parse(await print(["iam"], config)).Statement;
const rbac = async (config?: Config, ...args: string[]): Promise<Manifest[]> =>
  JSON.parse(await print(["rbac", "-o", "json", ...args], config)).items;
const distinct = (values: string[]) => [...new Set(values)].sort();
const allowed = (statements: Statement[]) => distinct(statements.flatMap(({ Action }) => Action));
const used = () => distinct(aws.calls.map(({ service, action }) => `${service}:${action}`));

const name = "eks-node-labeler";
await kube.create("/api/v1/namespaces/kube-system/serviceaccounts", { metadata: { name } });
const account = await sandbox.serviceAccount({ existing: name, namespace: "kube-system" });
const { kubeconfig } = account;
const manifests = await rbac(EVERY_FEATURE, "--leader-elect");
// NodeClaims are read only where Karpenter runs, so pins-karpenter.test.ts checks those rights.
const isForKarpenter = ({ apiGroups }: PolicyRule) => apiGroups.includes("karpenter.sh");
const grants = manifests.flatMap(({ metadata: { namespace }, rules = [] }) =>
  rules
    .filter((rule) => !isForKarpenter(rule))
    .flatMap(({ apiGroups: [group], resources, resourceNames = [], verbs }) =>
      resources.flatMap((resource) =>
        verbs.map((verb) => ({ namespace, group, resource, verb, name: resourceNames[0] })),
      ),
    ),
);
const nameOf = ({ verb, resource }: { verb: string; resource: string }) => `${verb} ${resource}`;

async function may(resourceAttributes: object): Promise<boolean> {
  const { status } = await account.client.create<{ status: { allowed: boolean } }>(
    "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews",
    { spec: { resourceAttributes } },
  );
  return status.allowed;
}

/** Applies the manifests, and waits until the authorizer knows of every grant but `withheld`. */
async function apply(stdin: string, withheld?: string): Promise<void> {
  const result = await sandbox.run(["apply", "-f", "-"], {
    command: [await tool("kubectl")],
    kubeconfig: sandbox.cluster.adminKubeconfig,
    stdin,
  });
  expect(result).toMatchObject({ code: 0, stderr: "" });
  await expect
    .poll(() => Promise.all(grants.map(may)))
    .toEqual(grants.map((grant) => nameOf(grant) !== withheld));
}

describe("the rights printed for a config with every feature", () => {
  it("apply with kubectl, and are exactly those that the controller uses", async () => {
    await apply(await print(["rbac", "--leader-elect"], EVERY_FEATURE));
    const { program } = await exerciseEveryFeature(sandbox, { kubeconfig });
    await program.stop();

    expect(proxy.matching(({ status }) => status === 403)).toEqual([]);
    expect(distinct(proxy.requests.map(nameOf))).toEqual(distinct(grants.map(nameOf)));
    const statements = await iam(EVERY_FEATURE);
    expect(used()).toEqual(allowed(statements));

    const types: Record<string, string> = {
      i: "instance",
      vol: "volume",
      eni: "network-interface",
    };
    for (const { ids, params } of aws.callsTo("CreateTags", "DeleteTags")) {
      for (const id of ids) {
        const arn = `arn:*:ec2:*:*:${types[id.replace(/-.*/, "")]}/*`;
        const { Condition } = statements.find(({ Resource }) => Resource === arn) ?? {};
        expect(Condition?.["ForAllValues:StringEquals"]?.["aws:TagKeys"]).toEqual(
          expect.arrayContaining(params.Tags?.map(({ Key }) => Key) ?? ["a call with no tags"]),
        );
      }
    }
  });

  const BREAKS: Record<string, Step> = {
    "get nodes": "conflict",
    "list nodes": "nodes",
    "watch nodes": "join",
    "patch nodes": "nodes",
    "get persistentvolumes": "pin",
    "get persistentvolumeclaims": "pin",
    "create events": "event",
    "create leases": "election",
    "get leases": "election",
    "update leases": "renewal",
  };

  it.each(grants.map(nameOf))("are too few without %s", async (withheld) => {
    const lesser = (rule: PolicyRule) => ({
      ...rule,
      verbs: rule.verbs.filter((verb) => `${verb} ${rule.resources.join()}` !== withheld),
    });
    const items = manifests.map((manifest) => ({
      ...manifest,
      rules: manifest.rules?.map(lesser).filter(({ verbs }) => verbs.length > 0),
    }));
    await apply(JSON.stringify({ apiVersion: "v1", kind: "List", items }), withheld);

    const step = BREAKS[withheld] ?? "election";
    // Without this one, all that is lost is the check for a controller in another namespace.
    if (withheld === "list leases") await exerciseEveryFeature(sandbox, { kubeconfig });
    else {
      await expect(
        exerciseEveryFeature(sandbox, { kubeconfig, timeoutsMs: { [step]: 2000 } }),
      ).rejects.toThrow(RegExp(`^${step}:`));
    }
    await expect
      .poll(() => distinct(proxy.matching(({ status }) => status === 403).map(nameOf)))
      .toEqual([withheld]);
  });
});

describe("permissions rbac", () => {
  it("asks only for nodes and Events where there is no pin and no Lease", async () => {
    const roles = (await rbac()).filter(({ rules }) => rules);
    expect(roles).toMatchObject([
      {
        kind: "ClusterRole",
        rules: [{ resources: ["nodes"], verbs: ["get", "list", "watch", "patch"] }],
      },
      { kind: "Role", metadata: { namespace: "default" }, rules: [{ resources: ["events"] }] },
    ]);
  });

  it("limits claims and the Lease by namespace and name", () => {
    expect(
      grants
        .filter((grant) => grant.name)
        .map((grant) => `${grant.namespace ?? "*"}/${grant.name}`),
    ).toEqual([
      "*/eks-node-labeler",
      "default/data",
      "kube-system/eks-node-labeler",
      "kube-system/eks-node-labeler",
    ]);
  });

  it("refuses an empty namespace, as from an unset shell variable", async () => {
    expect(await sandbox.run(["permissions", "rbac", "-n", ""])).toMatchObject({
      code: 2,
      stdout: "",
      stderr: expect.stringContaining("--namespace"),
    });
  });
});

describe("permissions iam", () => {
  const tagging = (key: string) => ({ ec2_tags: [{ name: key, value: "x" }] });

  it.each<[string, object | undefined]>([
    ["no config", undefined],
    ["a spot path", { labels: [{ name: "bid", value: "instance.spot.SpotPrice" }] }],
    ["pod-eni-capable", { labels: [{ name: "eni", value: "instance.pod-eni-capable" }] }],
    ["group tags", { from_tags: { lists: true, group_tags: true } }],
  ])("lists exactly the actions that are called with %s", async (_, config) => {
    await fleet.join({ spot: true });
    expect((await sandbox.run(["--once"], { config })).code).toBe(0);
    expect(used()).toEqual(allowed(await iam(config)));
  });

  it("limits every write to this cluster and to our keys, and forbids deleting all tags", async () => {
    const [, ...writes] = await iam({ ...tagging("a${b}"), cluster_name: "prod", owner: "ops" });
    expect(writes.map(({ Resource, Condition }) => ({ Resource, ...Condition }))).toEqual(
      [
        { "aws:ResourceTag/aws:eks:cluster-name": "prod" },
        { "aws:ResourceTag/kubernetes.io/cluster/prod": "owned" },
      ].map((StringEquals) => ({
        Resource: "arn:*:ec2:*:*:instance/*",
        StringEquals,
        "ForAllValues:StringEquals": {
          "aws:TagKeys": ["a${$}{b}", "eks-node-labeler:managed.ops"],
        },
        Null: { "aws:TagKeys": "false" },
      })),
    );
  });

  it("says so when the policy is too long for a managed one", async () => {
    const resources = ["instance", "volumes", "network_interfaces"];
    const ec2_tags = Array.from({ length: 40 }, (_, index) => ({
      name: `key${index}`,
      value: "x",
      resources,
    }));
    const config = { cluster_name: "c".repeat(100), ec2_tags };
    expect(await sandbox.run(["permissions", "iam"], { config })).toMatchObject({
      code: 0,
      stderr: expect.stringContaining("inline policy"),
    });
  });

  it("rests on no tag that a config may write", async () => {
    const conditions = (await iam(EVERY_FEATURE)).flatMap(({ Condition }) =>
      Object.keys(Condition?.StringEquals ?? {}),
    );
    const keys = distinct(conditions.map((key) => key.replace("aws:ResourceTag/", "")));
    expect(keys).toHaveLength(5);
    for (const key of keys) {
      const { stdout } = await sandbox.run(["permissions", "iam", "--cluster-name", "sandbox"], {
        config: tagging(key),
      });
      expect(stdout).not.toContain(`"${key}"`);
    }
  });

  it.each([
    [[], "pass --cluster-name"],
    [["--cluster-name", ""], "not an EKS cluster's name"],
    [
      ["--cluster-name", "arn:aws:eks:us-east-1:111122223333:cluster/prod"],
      "not an EKS cluster's name",
    ],
  ])("prints no tag writes without a cluster's name: %j", async (args, cause) => {
    const result = await sandbox.run(["permissions", "iam", ...args], { config: tagging("Name") });
    expect(result).toMatchObject({ code: 2, stdout: "", stderr: expect.stringContaining(cause) });
  });
});
