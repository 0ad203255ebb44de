import { describe, expect, test } from "vitest";
import { builtInType } from "../../facts/instance-types/table.ts";
import { nodeGroupSchema } from "../schema.ts";
import { parseUserData } from "./inspect.ts";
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

function render(fields, merge = "", cluster?) {
  const group = nodeGroupSchema.parse({ name: "workers", ...fields });
  const types = group.instance_types.map(builtInType);
  return renderUserData({ group, types, policy, cluster, existing: parseUserData(merge) });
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
    expect(render({ ...partial, os, instance_types }).settings.kube_reserved.memory).toBe(memory);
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
    expect(settings.kube_reserved).toEqual({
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
    [{ os: "al2" }, "#!/bin/bash\nfalse || /etc/eks/bootstrap.sh x", /and so does EKS/],
    [
      { os: "al2", kind: "custom_ami" },
      `#!/bin/bash${"\n/etc/eks/bootstrap.sh x".repeat(2)}`,
      /more than once/,
    ],
    [{ os: "al2" }, nodeConfig({}), /AL2023 NodeConfig/],
    [{ os: "bottlerocket" }, "#!/bin/bash", /does not work on Bottlerocket/],
  ])("%j refuses %j", (group, merge, reason) => {
    expect(() => render(group, merge)).toThrow(reason);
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
