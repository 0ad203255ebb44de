import { gzipSync } from "node:zlib";
import { EC2 } from "@aws-sdk/client-ec2";
import { EKS } from "@aws-sdk/client-eks";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { clientConfig, hasTools, nodeFor, runProgram, startMoto } from "../sandbox/index.ts";
import { CLUSTER_FLAGS, userDataOf, WORKERS } from "./support/node-groups.ts";

const SECRET = "hunter2";
const ROLE = "arn:aws:iam::123456789012:role/eks";
const OS_IMAGES = {
  al2: "Amazon Linux 2",
  al2023: "Amazon Linux 2023.6",
  bottlerocket: "Bottlerocket OS 1.40.0",
};

const script = (body) =>
  `Content-Type: text/x-shellscript\n\n#!/bin/bash\nexport TOKEN=${SECRET}\n${body}`;
const multipart = (...parts) =>
  `MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary="//"\n\n${parts.map((part) => `--//\n${part}\n`).join("")}--//--\n`;

const partsOf = (userData = "") =>
  userData.split(/^--==BOUNDARY==.*\n/m).filter((part) => part.startsWith("Content-Type"));

/** What EKS adds to a managed group's user data. Its AL2 part has no blank line after the header. */
const EKS_PARTS = {
  al2: `Content-Type: text/x-shellscript; charset="us-ascii"\n#!/bin/bash\nset -ex\n/etc/eks/bootstrap.sh prod --kubelet-extra-args '--node-labels=eks.amazonaws.com/nodegroup=workers --max-pods=17' --use-max-pods false`,
  al2023: `Content-Type: application/node.eks.aws\n\n---\napiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\nspec:\n  kubelet:\n    config:\n      maxPods: 17`,
};

describe.skipIf(!(await hasTools("moto_server")))("verify names the cause from AWS", () => {
  let moto, ec2, eks;
  let serial = 0;
  beforeAll(async () => {
    moto = await startMoto();
    ec2 = new EC2(clientConfig(moto.endpoint));
    eks = new EKS(clientConfig(moto.endpoint));
    await eks.createCluster({ name: "prod", roleArn: ROLE, resourcesVpcConfig: {} });
  });
  afterAll(() => moto?.stop());

  /**
   * Launches an instance whose node shows the AMI's defaults, and verifies it. `versions` holds the
   * launch template's user data, `attached` is the group's version and `launched` the instance's.
   */
  async function diagnose({
    group = WORKERS,
    os = "al2023",
    versions = [],
    attached = 1,
    launched = attached,
    ...scene
  }) {
    const name = `group-${++serial}`;
    const base64 = (data) => Buffer.from(data).toString("base64");
    const managed = group.kind !== "self_managed";
    let id;
    for (const text of versions) {
      const LaunchTemplateData = { UserData: base64(text) };
      if (id) await ec2.createLaunchTemplateVersion({ LaunchTemplateId: id, LaunchTemplateData });
      else
        id = (await ec2.createLaunchTemplate({ LaunchTemplateName: name, LaunchTemplateData }))
          .LaunchTemplate.LaunchTemplateId;
    }
    if (managed && !scene.deleted) {
      const launchTemplate = id && { id, version: String(attached) };
      await eks.createNodegroup({
        clusterName: "prod",
        nodegroupName: name,
        nodeRole: ROLE,
        subnets: ["subnet-1"],
        launchTemplate,
        taints: scene.taints,
      });
    }
    const tags = managed
      ? { "eks:cluster-name": "prod", "eks:nodegroup-name": name }
      : { "aws:ec2launchtemplate:id": id, "aws:ec2launchtemplate:version": String(launched) };
    const own = versions[launched - 1];
    const withEks =
      managed && os !== "bottlerocket" ? multipart(...partsOf(own), EKS_PARTS[os]) : own;
    const { Instances } = await ec2.runInstances({
      ImageId: "ami-12c6146b",
      InstanceType: "m6i.2xlarge",
      MinCount: 1,
      MaxCount: 1,
      UserData: base64(scene.zipped ? gzipSync(withEks) : withEks),
      TagSpecifications: [
        {
          ResourceType: "instance",
          Tags: Object.entries(tags).map(([Key, Value]) => ({ Key, Value })),
        },
      ],
    });
    const node = nodeFor(Instances[0], {
      labels: {
        "eks.amazonaws.com/nodegroup": "workers",
        "eks.amazonaws.com/sourceLaunchTemplateVersion": id ? String(launched) : null,
      },
    });
    node.status.nodeInfo.osImage = OS_IMAGES[os];
    node.status.capacity.pods = node.status.allocatable.pods = String(scene.pods ?? 58);

    const { code, stdout, stderr } = await runProgram(
      ["verify", "--nodes=nodes.json", "--aws", "-o", "json"],
      {
        config: { node_groups: [{ ...group, os }] },
        files: { "nodes.json": JSON.stringify({ kind: "List", items: [node] }) },
        awsEndpoint: moto.endpoint,
      },
    );
    expect({ code, stderr }).toEqual({ code: 1, stderr: "" });
    expect(stdout).not.toContain(SECRET);
    const { causes, notes } = JSON.parse(stdout).groups[0].results[0];
    const found = causes.filter((cause) => cause.code !== "ami-defaults");
    return {
      codes: found.map((cause) => cause.code),
      text: found.map(({ message, fix }) => `${message} ${fix}`).join("\n"),
      notes,
    };
  }

  test("no launch template", async () => {
    const { codes, text } = await diagnose({});
    expect(codes).toEqual(["no-launch-template"]);
    expect(text).toMatch(
      /never delivered.*use_custom_launch_template.*block_device_mappings.*cloudinit_pre_nodeadm = /,
    );
  });

  test("user data that lacks our settings, gzipped", async () => {
    const { codes, text } = await diagnose({ versions: [script("echo hello")], zipped: true });
    expect(codes).toEqual(["settings-missing"]);
    expect(text).toMatch(/lacks max_pods, kube_reserved\.cpu.*never delivered/);
  });

  test.each(["al2", "al2023", "bottlerocket"])(
    "a group pinned to an old template version, on %s",
    async (os) => {
      const old = os === "bottlerocket" ? `[settings]\nmotd = "${SECRET}"` : script("");
      const { codes, text } = await diagnose({
        os,
        versions: [old, await userDataOf({ ...WORKERS, os })],
      });
      expect(codes).toEqual(["old-template-version"]);
      expect(text).toMatch(/group uses version 1 .* settings are in version 2\. Update node group/);
    },
  );

  test("nodes older than their group's version", async () => {
    const { codes, text } = await diagnose({
      versions: [script(""), await userDataOf(WORKERS)],
      attached: 2,
      launched: 1,
    });
    expect(codes).toEqual(["old-template-version"]);
    expect(text).toMatch(/came from version 1 .* replace the nodes/);
  });

  test("a self-managed group on an old version", async () => {
    const group = { ...WORKERS, kind: "self_managed" };
    const { text } = await diagnose({
      group,
      versions: ["#!/bin/bash\n", await userDataOf(group, { args: CLUSTER_FLAGS })],
    });
    expect(text).toMatch(/Point the Auto Scaling group at version 2/);
  });

  test("AL2's exports on AL2023", async () => {
    const exports = 'export USE_MAX_PODS=false\nexport KUBELET_EXTRA_ARGS="--max-pods=40"';
    const { codes, text } = await diagnose({ versions: [script(exports)] });
    expect(codes).toContain("wrong-format");
    expect(text).toContain(
      "sets AL2's KUBELET_EXTRA_ARGS and USE_MAX_PODS, which does not work on Amazon Linux 2023",
    );
  });

  test.each([
    ["al2", "al2023", "has an AL2023 NodeConfig"],
    ["bottlerocket", "al2023", "is Amazon Linux's MIME"],
  ])("%s given user data for %s", async (os, other, phrase) => {
    const { codes, text } = await diagnose({
      os,
      versions: [await userDataOf({ ...WORKERS, os: other })],
    });
    expect(codes[0]).toBe("wrong-format");
    expect(text).toContain(phrase);
  });

  test("unreadable user data, without quoting it", async () => {
    const { text } = await diagnose({
      os: "bottlerocket",
      versions: [`[settings]\ntoken = ${SECRET}`],
    });
    expect(text).toMatch(/cannot be read.*line 2/);
  });

  test("bootstrap called twice", async () => {
    const calls =
      "# /etc/eks/bootstrap.sh\nsed -i s/a/b/ /etc/eks/bootstrap.sh\nsudo /etc/eks/bootstrap.sh prod";
    const { codes, text } = await diagnose({ os: "al2", versions: [script(calls)] });
    expect(codes).toContain("bootstrap-twice");
    expect(text).toContain("calls bootstrap.sh after an earlier call");
  });

  test("a lost backslash, with its line", async () => {
    const group = {
      name: "workers",
      kind: "self_managed",
      kubelet: { system_reserved: { memory: "0.3Gi" } },
    };
    const own =
      "#!/bin/bash\n/etc/eks/bootstrap.sh prod\n  --kubelet-extra-args '--system-reserved memory=0.3Gi'";
    const { codes, text } = await diagnose({ group, os: "al2", versions: [own] });
    expect(codes).toEqual(["lost-continuation"]);
    expect(text).toContain("user data line 3");
  });

  test("a value that is known only at boot is neither delivered nor missing", async () => {
    const own = '#!/bin/bash\n/etc/eks/bootstrap.sh prod --kubelet-extra-args "$(cat /opt/flags)"';
    const { codes } = await diagnose({
      group: { ...WORKERS, kind: "self_managed" },
      os: "al2",
      versions: [own],
    });
    expect(codes).toEqual(["cannot-tell"]);
  });

  test("an expression that the config does not state", async () => {
    const group = { name: "workers", kind: "self_managed" };
    const stated = { ...group, kubelet: { max_pods_expression: "max_pods + 3" } };
    const versions = [await userDataOf(stated, { args: CLUSTER_FLAGS })];
    const { codes, text } = await diagnose({ group, versions, pods: 61 });
    expect(codes).toEqual(["not-in-config"]);
    expect(text).toMatch(/sets max_pods_expression \(part 1, line \d+\)/);
  });

  test("nodeadm run twice", async () => {
    expect((await diagnose({ versions: [script("nodeadm init")] })).codes).toContain(
      "bootstrap-twice",
    );
  });

  test.each([
    [
      "al2",
      script('export KUBELET_EXTRA_ARGS="--max-pods=50"'),
      "--max-pods=17 flag",
      ["unused-variable"],
    ],
    ["al2023", EKS_PARTS.al2023.replace("17", "50"), '"maxPods: 17"', []],
  ])("EKS's own max-pods winning, on %s", async (os, own, winner, others) => {
    const group = {
      name: "workers",
      kubelet: { max_pods: 50, kube_reserved: { memory: "893Mi" } },
    };
    const { codes, text } = await diagnose({ group, os, versions: [own], pods: 17 });
    expect(codes).toEqual([...others, "eks-max-pods"]);
    expect(text).toContain(`EKS added its own ${winner}`);
  });

  test("taints in the EKS API replacing ours", async () => {
    const group = { name: "workers", taints: [{ name: "ours", effect: "NoSchedule" }] };
    const taints = [{ key: "theirs", effect: "NO_SCHEDULE" }];
    expect((await diagnose({ group, versions: [await userDataOf(group)], taints })).codes).toEqual([
      "eks-taints",
    ]);
  });

  test.each(["al2", "al2023", "bottlerocket"])("our own %s user data is not blamed", async (os) => {
    const group = {
      ...WORKERS,
      os,
      labels: [{ name: "a", value: "b" }],
      taints: [{ name: "c", effect: "NoExecute" }],
    };
    expect((await diagnose({ group, os, versions: [await userDataOf(group)] })).codes).toEqual([
      "overridden",
    ]);
  });

  test("the instance's user data still counts when the node group cannot be read", async () => {
    const { codes, notes } = await diagnose({ versions: [script("")], deleted: true });
    expect(codes).toEqual(["settings-missing"]);
    expect(notes).toEqual([expect.stringContaining("eks:DescribeNodegroup")]);
  });
});
