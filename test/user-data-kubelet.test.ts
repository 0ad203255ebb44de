import { describe, expect, test } from "vitest";
import { hasTools } from "../sandbox/index.ts";
import { DEFAULT_GATE_TAINT } from "../src/model/taints.ts";
import { canRunKubelet, kubeletView } from "./support/kubelet.ts";
import { boot } from "./support/node-boot.ts";
import {
  CLUSTER_FLAGS,
  EVERYTHING,
  HELD,
  KINDS,
  SYSTEMS,
  userDataOf,
  WORKERS,
} from "./support/node-groups.ts";

const hasShell = await hasTools("jq", "shellcheck", "cloud-init", "python");
const hasKubelet = hasShell && (await canRunKubelet());

const EKS_LABEL = "eks.amazonaws.com/nodegroup=workers";
const eksFlagsOf = (os) => `--node-labels=${EKS_LABEL}${os === "al2" ? " --max-pods=17" : ""}`;

describe.skipIf(!hasKubelet)("the real kubelet", () => {
  test.each(KINDS)("gets every setting on %s, %s", async (os, kind) => {
    const managed = kind === "managed";
    const text = await userDataOf({ ...EVERYTHING, os, kind }, { args: CLUSTER_FLAGS });
    const node = await boot(os, text, { eksFlags: managed ? eksFlagsOf(os) : undefined });
    expect(node.log).toBe("");
    expect(node.calls.filter((call) => call.startsWith("bootstrap.sh"))).toHaveLength(
      os === "al2" ? 1 : 0,
    );
    expect(await kubeletView(node)).toMatchObject({
      MaxPods: 40,
      KubeReserved: WORKERS.kubelet.kube_reserved,
      SystemReserved: WORKERS.kubelet.system_reserved,
      EvictionHard: {
        "memory.available": "200Mi",
        "nodefs.available": "10%",
        "nodefs.inodesFree": "5%",
      },
      EvictionSoft: { "nodefs.available": "15%" },
      EvictionSoftGracePeriod: { "nodefs.available": "90s" },
      ImageGCHighThresholdPercent: 70,
      ImageGCLowThresholdPercent: 65,
      ShutdownGracePeriod: "1m0s",
      AllowedUnsafeSysctls: ["net.core.somaxconn", "kernel.msg*"],
      MemorySwap: { SwapBehavior: "LimitedSwap" },
      labels: [...(managed ? [EKS_LABEL] : []), "empty=", "example.com/pool=yes"],
      taints: ["dedicated=batch:NoSchedule", `${DEFAULT_GATE_TAINT}=:NoSchedule`],
    });
  });

  test("gets reserved CPUs on AL2023, which it would refuse beside nodeadm's cgroups", async () => {
    const node = await boot(
      "al2023",
      await userDataOf({ kubelet: { config: { reservedSystemCPUs: "0" } } }),
    );
    const nodeadm = { kubeReservedCgroup: "/runtime", systemReservedCgroup: "/system" };
    expect(await kubeletView({ ...node, configs: [nodeadm, ...node.configs] })).toMatchObject({
      ReservedSystemCPUs: "0",
    });
    await expect(
      kubeletView({ configs: [nodeadm, { reservedSystemCPUs: "0" }], flags: [] }),
    ).rejects.toThrow(/refused/);
  });

  test("gets the group's reservation over one in a script's drop-in", async () => {
    const merge = `#!/bin/bash\ncat >/etc/eks/nodeadm.d/mine.yaml <<E\napiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\nspec: {kubelet: {config: {kubeReserved: {memory: 300Mi}}}}\nE\n`;
    const node = await boot("al2023", await userDataOf(WORKERS, { merge }));
    expect(node.configs.at(-1)).toEqual({ kubeReserved: { memory: "300Mi" } });
    expect((await kubeletView(node)).KubeReserved).toEqual(WORKERS.kubelet.kube_reserved);
  });

  test("gets the settings through the community module's own script, whose post hook survives", async () => {
    const merge = "#!/bin/bash\nsleep 1\nexit 1\n";
    const json = JSON.parse(
      await userDataOf({ ...WORKERS, os: "al2" }, { merge, args: ["-o", "json"] }),
    );
    const hook = json.eks_module.inputs_with_ami_id.pre_bootstrap_user_data;
    const node = await boot(
      "al2",
      `#!/bin/bash\nset -e\n${hook}/etc/eks/bootstrap.sh prod\nsleep 2$NOT_SET\n`,
    );
    expect(node.calls).toEqual(["sleep 1", "bootstrap.sh prod", "sleep 2"]);
    expect((await kubeletView(node)).MaxPods).toBe(40);
  });

  test("refuses a role label, so this check can fail", async () => {
    const flags = ["--node-labels=node-role.kubernetes.io/worker="];
    await expect(kubeletView({ configs: [{}], flags })).rejects.toThrow(/refused.*node-role/s);
  });

  test.each(SYSTEMS)("keeps the node's own default CPU on %s when types differ", async (os) => {
    const group = { os, instance_types: ["m5.xlarge", "m6i.2xlarge"], kubelet: { max_pods: 50 } };
    const node = await boot(os, await userDataOf(group), { vcpus: 8, eksFlags: eksFlagsOf(os) });
    expect((await kubeletView(node)).KubeReserved).toEqual({
      cpu: "90m",
      memory: "805Mi",
      "ephemeral-storage": "1Gi",
    });
  });

  test("keeps the taints that EKS passes on AL2, each once", async () => {
    const text = await userDataOf({
      os: "al2",
      taints: [{ name: "b", value: "ours", effect: "NoSchedule" }],
    });
    const node = await boot("al2", text, {
      eksFlags: "--register-with-taints=a=1:NoExecute,b=2:NoSchedule --max-pods=17",
    });
    expect(await kubeletView(node)).toMatchObject({
      MaxPods: 17,
      taints: ["a=1:NoExecute", "b=ours:NoSchedule"],
    });
  });

  test("beats the flags of a merged script that calls bootstrap.sh itself", async () => {
    const merge =
      "#!/bin/bash\n/etc/eks/bootstrap.sh prod --kubelet-extra-args '--max-pods=20 --node-labels=old=1'\n";
    const node = await boot(
      "al2",
      await userDataOf({ ...WORKERS, os: "al2", kind: "self_managed" }, { merge }),
    );
    expect(node.calls).toHaveLength(1);
    expect(await kubeletView(node)).toMatchObject({ MaxPods: 40, labels: ["old=1"] });
  });

  test("beats the flags of a merged NodeConfig, and keeps its other keys and taints", async () => {
    const merge = `apiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\nspec:\n  kubelet:\n    flags: ["--kube-reserved=cpu=2,memory=2Gi", "--register-with-taints=old:NoSchedule"]\n`;
    const group = {
      kubelet: { kube_reserved: { memory: "1Gi" } },
      taints: [{ name: "new", effect: "NoSchedule" }],
    };
    expect(
      await kubeletView(await boot("al2023", await userDataOf(group, { merge }))),
    ).toMatchObject({
      KubeReserved: { cpu: "2", memory: "1Gi", "ephemeral-storage": "1Gi" },
      taints: ["old=:NoSchedule", "new=:NoSchedule"],
    });
  });

  describe.each(SYSTEMS)("with tags_at_boot on %s", async (os) => {
    const group = { os, tags_at_boot: true, labels: [{ name: "pool", value: "config" }] };
    const bootWith = async (machine) => {
      const node = await boot(os, await userDataOf(group), { eksFlags: "", ...machine });
      expect(node.exitCodes.filter((code) => code !== 0)).toEqual([]);
      return { ...node, ...(await kubeletView(node)) };
    };

    test("reads every spelling, after failures and a lag, in the region of a Local Zone", async () => {
      const tags = {
        "aws.eks.node/labels": " a = b , pool=tag,",
        "AWS.EKS.Node/label": "c=d",
        "aws.eks.node//taint": "t=1:NoSchedule, u:NO_EXECUTE,",
        "aws.eks.node/taints": "t=2:NoSchedule",
      };
      const node = await bootWith({ answers: [null, {}, { Name: "x" }, tags] });
      expect(node.labels).toEqual(["a=b", "c=d", "pool=config"]);
      expect(node.taints).toEqual(["u=:NoExecute", "t=2:NoSchedule"]);
      expect(node.calls.filter((call) => call.startsWith("aws"))).toEqual(
        Array(4).fill(
          "aws ec2 describe-instances --output json --region us-west-2 --instance-ids i-0abc",
        ),
      );
    });

    test("keeps the taints that EKS passes", async () => {
      const answers = [{ "aws.eks.node/taints": "tag:NoSchedule" }];
      const node = await bootWith({ answers, eksFlags: "--register-with-taints=api=1:NoExecute" });
      expect(node.taints).toEqual(["api=1:NoExecute", "tag=:NoSchedule"]);
    });

    test("joins untainted when the instance has no list tag", async () => {
      const node = await bootWith({ answers: [{ Name: "x" }] });
      expect(node).toMatchObject({ labels: ["pool=config"], taints: [], log: "" });
      expect(node.calls.filter((call) => call.startsWith("sleep")).join()).toBe(
        "sleep 1,sleep 2,sleep 4,sleep 8",
      );
    });

    test("outlasts seven failures", async () => {
      const answers = [...Array(7).fill(null), { "aws.eks.node/taints": "a:NoSchedule" }];
      expect((await bootWith({ answers })).taints).toEqual(["a=:NoSchedule"]);
    });

    test.each([
      ["EC2 is down", { answers: [null] }],
      ["the metadata service is down", { metadataDown: true }],
      ["a taint is misspelt", { answers: [{ "aws.eks.node/taints": "a=b:NoSchedul" }] }],
    ])("joins but takes no pods when %s", async (_, machine) => {
      const node = await bootWith(machine);
      expect(node).toMatchObject({ labels: ["pool=config"], taints: [HELD] });
      expect(node.log).toContain("eks-node-labeler: ");
    });

    test("treats hostile values as text, and loses only the bad entries", async () => {
      const labels = [
        "a=$(pwn)",
        "b=`pwn`",
        "c=x'; pwn; '",
        'd=x" --max-pods 1 "',
        "e=1\nEND\npwn",
        "x[$(pwn)]=1",
        "*=%n",
        "\u001b[2J=1",
        `long=${"v".repeat(68)}`,
        "node-restriction.kubernetes.io/pci=true",
        "eks.amazonaws.com/nodegroup=other",
        "good=1",
      ];
      const node = await bootWith({
        answers: [{ "aws.eks.node/labels": labels.join(), "$(pwn)": "x" }],
      });
      expect(node).toMatchObject({ pwned: false, taints: [] });
      expect(node.labels).toEqual([
        "a=pwn",
        "b=pwn",
        "c=x-pwn",
        "d=x---max-pods-1",
        "e=1-END-pwn",
        "good=1",
        "pool=config",
      ]);
      expect(node.flags).not.toContain("--max-pods");
      expect(node.log.match(/skipped label/g)).toHaveLength(6);
      expect(node.log).not.toContain("\u001b");
    });
  });

  test("takes no pods on an AL2023 AMI too old to apply the tags", async () => {
    const machine = { answers: [{ "aws.eks.node/taints": "a:NoSchedule" }], ignoresDropIns: true };
    const node = await boot("al2023", await userDataOf({ tags_at_boot: true }), machine);
    expect((await kubeletView(node)).taints).toEqual([HELD]);
  });
});
