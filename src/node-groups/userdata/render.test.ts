import { describe, expect, test } from "vitest";
import { parse } from "yaml";
import { builtInType } from "../../facts/instance-types/table.ts";
import { readBoot } from "../boot/boot.ts";
import { readToml } from "../boot/toml.ts";
import { parseUserData } from "../boot/user-data.ts";
import { CONFIG_FIELDS } from "../kubelet/fields.ts";
import { toKubeletConfig } from "../kubelet/settings.ts";
import { nodeGroupSchema } from "../schema.ts";
import { eksModuleInputs } from "./eks-module.ts";
import { renderUserData } from "./render.ts";

const policy = {
  gate: { taint: "example.com/gate" },
  fromTags: { allow: [] },
  pins: [],
  nodeSelector: [],
};
const CLUSTER = {
  name: "prod",
  endpoint: "https://a.example",
  certificateAuthority: "Q0E=",
  serviceCidr: "10.100.0.0/16",
};

function render(fields, merge = "", cluster?, networking?) {
  const group = nodeGroupSchema.parse({ name: "workers", ...fields });
  const types = group.instance_types.map(builtInType);
  return renderUserData({
    group,
    types,
    policy,
    cluster,
    networking,
    existing: parseUserData(Buffer.from(merge)),
  });
}

const nodeConfig = (kubelet) =>
  JSON.stringify({ apiVersion: "node.eks.aws/v1alpha1", kind: "NodeConfig", spec: { kubelet } });

describe("defaults", () => {
  const partial = { kubelet: { kube_reserved: { cpu: "1" } } };

  test("nothing is written for a map that the group leaves alone", () => {
    expect(render({ instance_types: ["m5.large"] }).settings).toEqual({});
  });

  test.each([
    ["al2023", ["m5.large", "c5.large"], "574Mi"],
    ["al2023", ["m5.large", "m5.xlarge"], undefined],
    ["al2", ["m5.large", "m5.xlarge"], "893Mi"],
    ["bottlerocket", ["m5.large"], undefined],
  ])("reserved memory on %s with %j is %s", (os, instance_types, memory) => {
    expect(render({ ...partial, os, instance_types }).settings.kubeReserved.memory).toBe(memory);
  });

  test("AL2 refuses to guess memory, which its flag would otherwise zero", () => {
    expect(() => render({ ...partial, os: "al2" })).toThrow(/add instance_types, max_pods or/);
  });
});

describe("merging", () => {
  test.each([
    ["al2", "#!/bin/bash\necho one\n"],
    ["al2023", "#cloud-config\npackages: [htop]\n"],
    ["bottlerocket", '[settings]\nmotd = "one"\nratio = 1.0\n'],
  ])("into our own earlier %s output gives what merging once gives", (os, original) => {
    const group = (max_pods) => ({
      os,
      kubelet: { max_pods },
      gate: true,
      tags_at_boot: os !== "bottlerocket",
    });
    const { text } = render(group(110), original);
    expect(text).toContain(original);
    expect(render(group(110), render(group(40), original).text).text).toBe(text);
  });

  test("the existing value beats a default, loses to the group's, and both are reported", () => {
    const existing = nodeConfig({ config: { kubeReserved: { cpu: "250m", memory: "2Gi" } } });
    const { settings, warnings } = render(
      { instance_types: ["m5.large"], kubelet: { kube_reserved: { memory: "1Gi" } } },
      existing,
    );
    expect(settings.kubeReserved).toEqual({
      cpu: "250m",
      memory: "1Gi",
      "ephemeral-storage": "1Gi",
    });
    expect(warnings).toEqual([
      expect.stringMatching(/^kube_reserved.cpu comes from/),
      expect.stringMatching(/^kube_reserved.memory is now "1Gi"/),
    ]);
  });

  test.each([
    [{ os: "al2023" }, "#!/bin/bash\nexport USE_MAX_PODS=false", /sets AL2's USE_MAX_PODS/],
    [{ os: "al2023" }, "#!/bin/bash\nnodeadm init", /nodeadm init/],
    [{ os: "al2023" }, "[settings]\nmotd = 'x'", /Bottlerocket's TOML/],
    [{ os: "al2023" }, "apiVersion: node.eks.aws/v1alpha1\nspec: [", /not valid YAML/],
    [{}, "apiVersion: node.eks.aws/v1alpha\nkind: NodeConfig", /line 1: nodeadm cannot decode/],
    [
      { os: "al2", kind: "custom_ami" },
      "#!/bin/sh\n/etc/eks/bootstrap.sh a\n--use-max-pods false",
      /line 3: .*backslash/,
    ],
    [
      { kubelet: { kube_reserved: { cpu: "1" } } },
      nodeConfig({
        config: { reservedSystemCPUs: "0", kubeReservedCgroup: "", systemReservedCgroup: "" },
      }),
      /kube_reserved.cpu would be overridden by line 1/,
    ],
    [
      { kubelet: { max_pods: 40 } },
      `#!/bin/sh\necho '${nodeConfig({ flags: ["--max-pods=9"] })}' >/etc/eks/nodeadm.d/a.json`,
      /max_pods would be overridden by line 2/,
    ],
    [
      { kubelet: { max_pods: 40 }, os: "al2", kind: "custom_ami" },
      "#cloud-config\nbootcmd: [/etc/eks/bootstrap.sh a]",
      /after it has started the kubelet/,
    ],
    [{ os: "al2" }, "#!/bin/bash\nfalse || /etc/eks/bootstrap.sh x", /and so does EKS/],
    [
      { os: "al2", kind: "custom_ami" },
      `#!/bin/bash${"\n/etc/eks/bootstrap.sh x".repeat(2)}`,
      /after an earlier call/,
    ],
    [{ os: "al2" }, nodeConfig({}), /AL2023 NodeConfig/],
    [{ os: "bottlerocket" }, "#!/bin/bash", /does not work on Bottlerocket/],
  ])("%j refuses %j", (group, merge, reason) => {
    expect(() => render(group, merge)).toThrow(reason);
  });

  test.each([
    "--kube-reserved=cpu=300m,memory=1Gi --node-labels=a=b",
    "--node-labels=a=b --kube-reserved cpu=300m,memory=1Gi",
  ])("keeps the reservation in %s", (flags) => {
    const group = { os: "al2", kind: "self_managed", kubelet: { max_pods: 20 } };
    const { settings } = render(
      group,
      `#!/bin/bash\n/etc/eks/bootstrap.sh a --kubelet-extra-args '${flags}'`,
    );
    expect(settings.kubeReserved).toMatchObject({ cpu: "300m", memory: "1Gi" });
  });

  test("keeps a Jinja template, and the memory that follows an expression", () => {
    const jinja = "## template: jinja\n#cloud-config\nhostname: a-{{ v1.instance_id }}\n";
    expect(render({}, jinja).text).toContain(`text/jinja2; charset="utf-8"\n\n${jinja}`);
    const group = {
      kind: "custom_ami",
      instance_types: ["m5.large"],
      kubelet: { kube_reserved: { cpu: "200m" } },
    };
    const { settings } = render(group, nodeConfig({ maxPodsExpression: "max_pods + 3" }), CLUSTER);
    expect(settings.kubeReserved.memory).toBe("607Mi");
  });

  test("says so where the result depends on the boot", () => {
    const fetched = "#!/bin/bash\ncurl -o /etc/eks/nodeadm.d/a.yaml https://example.com";
    expect(
      render({ instance_types: ["m5.large"], kubelet: { max_pods: 20 } }, fetched).warnings,
    ).toEqual([
      expect.stringMatching(/^cannot tell whether max_pods.* depends on what line 2 does/),
    ]);
  });

  test("keeps the spelling of Bottlerocket's values, and puts no quoted key in a header", () => {
    const merge = `settings.motd = 'the "blue" fleet'\n[settings.pki."a.b"]\ntrusted = true\n[[settings.container-registry.mirrors]]\nregistry = "*"\n`;
    const { text } = render({ os: "bottlerocket", kubelet: { max_pods: 20 } }, merge);
    expect(text).toContain(`motd = 'the "blue" fleet'`);
    expect(text).toContain('[settings.pki]\n"a.b".trusted = true');
    expect(readToml(text).tableArrays).toEqual([
      '[[settings.container-registry.mirrors]]\nregistry = "*"',
    ]);
  });

  test("warns when EKS's own part may not fit", () => {
    expect(render({}, `#!/bin/bash\n#${"x".repeat(14_000)}`).warnings).toEqual([
      expect.stringContaining("may not fit"),
    ]);
  });
});

test.each([
  { name: "prod'; reboot" },
  { endpoint: "https://a.example/$(reboot)" },
  { endpoint: "a.example" },
  { certificateAuthority: "-----BEGIN CERTIFICATE-----" },
  { serviceCidr: "10.100.0.10" },
])("refuses the cluster detail %j", (detail) => {
  expect(() => render({ os: "al2", kind: "self_managed" }, "", { ...CLUSTER, ...detail })).toThrow(
    /^bad /,
  );
});

describe("kubelet.config", () => {
  const sample = (type) =>
    ({
      boolean: true,
      number: 0.5,
      duration: "90s",
      quantity: "1Gi",
      threshold: "5%",
      cpus: "0-1,3",
      integer: Math.min(type.max, Math.max(type.min, 20)),
      text: type.options?.[0] ?? "true",
    })[type.kind] ??
    (type.kind === "list"
      ? [sample(type.of)]
      : type.kind === "map"
        ? { [type.keys?.[0] ?? "key"]: sample(type.of) }
        : Object.fromEntries(Object.entries(type.fields).map(([key, of]) => [key, sample(of)])));

  test.each(["al2023", "al2", "bottlerocket"])(
    "every field is written for %s and read back",
    (os) => {
      const fields = CONFIG_FIELDS.filter(
        (field) => !field.shorthand && (os !== "bottlerocket" || field.bottlerocket),
      );
      const stated = {
        ...Object.fromEntries(fields.map(({ name, type }) => [name, sample(type)])),
        imageGCHighThresholdPercent: 50,
        ...(os !== "bottlerocket" && { kubeReservedCgroup: "", systemReservedCgroup: "" }),
      };
      const { text } = render({ os, kubelet: { config: toKubeletConfig(stated) } });
      const { ledger, findings } = readBoot(Buffer.from(text), { os, eks: {} });
      expect(findings).toEqual([]);
      expect(ledger.settings()).toEqual(stated);
    },
  );

  test("is translated for Bottlerocket", () => {
    const config = {
      cpuCFSQuota: "no",
      podPidsLimit: "4096",
      cpuManagerPolicyOptions: { "full-pcpus-only": true },
    };
    expect(render({ os: "bottlerocket", kubelet: { config } }).text).toBe(
      '[settings.kubernetes]\ncpu-cfs-quota-enforced = false\npod-pids-limit = 4096\ncpu-manager-policy-options = ["full-pcpus-only"]\n',
    );
  });
});

describe("max_pods_expression", () => {
  const kubelet = { max_pods_expression: "max_pods - 3" };

  test("goes to nodeadm where nothing overrides it", () => {
    expect(render({ kind: "self_managed", kubelet }, "", CLUSTER).text).toContain(
      "maxPodsExpression: max_pods - 3",
    );
  });

  test("becomes a flag in a managed group, or is refused there", () => {
    expect(render({ instance_types: ["m5.large", "c5.large"], kubelet }).text).toContain(
      "--max-pods=26",
    );
    expect(() => render({ instance_types: ["m5.large", "m5.xlarge"], kubelet })).toThrow(
      /EKS sets one pod limit/,
    );
  });

  test.each(["maxpods + 3", "max_pods +", "'a'", "max_pods - 29"])(
    "refuses %s",
    (max_pods_expression) => {
      expect(() =>
        render({ instance_types: ["m5.large"], kubelet: { max_pods_expression } }),
      ).toThrow(/^bad max_pods_expression/);
    },
  );
});

test("Karpenter gets spec.kubelet as stated, other fields as user data, and the NodePool's part", () => {
  const { text, warnings } = render({
    kind: "karpenter",
    kubelet: {
      max_pods: 110,
      kube_reserved: { cpu: "200m" },
      config: { cpuCFSQuota: false, podPidsLimit: 9 },
    },
    labels: [{ name: "a", value: "yes" }],
    gate: true,
  });
  const [nodeClass, nodePool] = text
    .split(/^---$/m)
    .map((each) => parse(each, { version: "1.1" }).spec);
  expect(nodeClass.kubelet).toEqual({
    maxPods: 110,
    kubeReserved: { cpu: "200m" },
    cpuCFSQuota: false,
  });
  expect(readBoot(Buffer.from(nodeClass.userData), { os: "al2023" }).ledger.settings()).toEqual({
    podPidsLimit: 9,
  });
  expect(nodePool.template).toEqual({
    metadata: { labels: { a: "yes" } },
    spec: { startupTaints: [{ key: "example.com/gate", effect: "NoSchedule" }] },
  });
  expect(warnings).toEqual([expect.stringContaining("memory does not follow")]);
});

test("a merged flag that would beat Karpenter's field is refused", () => {
  const merge = nodeConfig({ flags: ["--max-pods=9"] });
  expect(() => render({ kind: "karpenter", kubelet: { max_pods: 110 } }, merge)).toThrow(
    /would override the EC2NodeClass/,
  );
});

test("the AL2 hook must sort before EKS's part", () => {
  const { text } = render({ os: "al2", kubelet: { max_pods: 40 } });
  const read = (userData) => readBoot(Buffer.from(userData), { os: "al2", eks: { maxPods: 58 } });
  expect(read(text).ledger.settings().maxPods).toBe(40);
  const late = read(text.replace('filename="00-', 'filename="zz-'));
  expect([late.ledger.settings().maxPods, late.findings[0].code]).toEqual([58, "too-late"]);
});

describe("fit", () => {
  const warningsOf = (fields, networking, cluster?) =>
    render(fields, "", cluster, networking).warnings.join();

  test("a trunk interface takes addresses, and IPv6 has enough", () => {
    const group = { instance_types: ["m5.large"], kubelet: { max_pods: 20 } };
    expect(warningsOf(group, { customNetworking: true })).toBe("");
    expect(warningsOf(group, { customNetworking: true, trunkInterface: true })).toContain(
      "addresses for 11 pods",
    );
    const dense = { ...group, kubelet: { max_pods: 110 } };
    expect(warningsOf(dense, { ipv6: true })).toBe("");
    expect(
      warningsOf({ ...dense, kind: "custom_ami" }, {}, { ...CLUSTER, serviceCidr: "fd00::/108" }),
    ).toBe("");
  });

  test("warns when the pod limit takes most of a small node's memory", () => {
    const group = { os: "bottlerocket", instance_types: ["t4g.small"] };
    expect(warningsOf(group, {})).toBe("");
    expect(warningsOf(group, { prefixDelegation: true })).toMatch(/only 329Mi .*Lower max_pods/);
  });

  test("refuses ARM and x86 types in one managed group", () => {
    expect(() => render({ instance_types: ["m7g.large", "g4dn.xlarge"] })).toThrow(
      /g4dn.xlarge is x86_64 and m7g.large is arm64/,
    );
  });
});

describe("the inputs of terraform-aws-modules/eks", () => {
  const inputsOf = (os, merge) =>
    eksModuleInputs(os, render({ os, kubelet: { max_pods: 40 } }, merge));

  test("on Bottlerocket follow the module's own open table, whatever was merged", () => {
    const { bootstrap_extra_args } = inputsOf(
      "bottlerocket",
      "[settings.host-containers.admin]\nenabled = true\n",
    ).inputs_with_ami_id;
    const { entries } = readToml(
      `[settings.kubernetes]\n"cluster-name" = "a"\n${bootstrap_extra_args}`,
    );
    expect(entries.map(({ path }) => path.join("."))).toEqual(
      expect.arrayContaining([
        "settings.kubernetes.max-pods",
        "settings.host-containers.admin.enabled",
      ]),
    );
  });

  test("for a module that bootstraps the node leave out the cluster's details", () => {
    const rendered = render({ os: "al2", kind: "self_managed" }, "", CLUSTER);
    const { inputs, inputs_with_ami_id } = eksModuleInputs("al2", rendered);
    expect(inputs.pre_bootstrap_user_data).toContain(CLUSTER.endpoint);
    expect(inputs_with_ami_id.pre_bootstrap_user_data).not.toContain(CLUSTER.endpoint);
  });

  test("on AL2 are one script that the reader can follow, or none if there is cloud-config", () => {
    const { pre_bootstrap_user_data } = inputsOf("al2", "#!/bin/bash\nexit 0\n").inputs;
    expect(
      readBoot(Buffer.from(pre_bootstrap_user_data), { os: "al2", eks: {} }).ledger.settings()
        .maxPods,
    ).toBe(40);
    expect(inputsOf("al2", "#cloud-config\npackages: [jq]\n").inputs).toBeNull();
  });
});

test.each(["al2", "al2023"])(
  "with tags_at_boot on %s, only labels and taints are in doubt",
  (os) => {
    const { text } = render({ os, tags_at_boot: true, labels: [{ name: "a", value: "b" }] });
    const { ledger } = readBoot(Buffer.from(text), { os, eks: { maxPods: 58 } });
    expect(new Set(ledger.doubts().map(({ field }) => field?.name))).toEqual(
      new Set(["labels", "taints"]),
    );
    expect(ledger.settings()).toEqual({ maxPods: 58, labels: { a: "b" } });
  },
);

test("the reader is sure of our own output, for every OS, kind and use of tags", () => {
  for (const os of ["al2", "al2023"]) {
    for (const kind of ["managed", "custom_ami"]) {
      for (const tags_at_boot of [false, true]) {
        for (const gate of [false, true]) {
          const group = {
            os,
            kind,
            tags_at_boot,
            gate,
            instance_types: ["m5.large", "m5.xlarge"],
            kubelet: { max_pods: 20 },
          };
          expect(
            render(group, "", kind === "managed" ? undefined : CLUSTER).warnings,
            JSON.stringify(group),
          ).toEqual([]);
        }
      }
    }
  }
});
