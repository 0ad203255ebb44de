import { expect, test } from "vitest";
import { eksPlan, inMime } from "../../../test/support/eks-plan.ts";
import { nodeGroupSchema } from "../schema.ts";
import { launchTemplateTargets } from "./launch-templates.ts";
import { lintTarget } from "./lint.ts";
import { planTargets } from "./terraform.ts";

const AL2 = "AL2_x86_64";
const FORTY = { kubelet: { max_pods: 40, kube_reserved: { memory: "893Mi" } } };
const nodeConfig = (kubelet) =>
  inMime(
    JSON.stringify({ apiVersion: "node.eks.aws/v1alpha1", kind: "NodeConfig", spec: { kubelet } }),
  ).replace("text/x-shellscript", "application/node.eks.aws");
const GOOD = nodeConfig({
  flags: ["--max-pods=40"],
  config: { kubeReserved: { memory: "893Mi" } },
});

function lint(target, fields?) {
  const group = fields && nodeGroupSchema.parse({ name: "workers", ...fields });
  const result = lintTarget(target, { group, gateTaint: "gate", networking: {} });
  const rows = Object.fromEntries(result.rows.map(({ name, value }) => [name, value]));
  return { ...result, rows, codes: result.findings.map(({ code }) => code) };
}

const lintGroup = (planned, fields?) => lint(planTargets(eksPlan({ workers: planned }))[0], fields);

test.each([
  [
    "no launch template",
    { noTemplate: {} },
    /no launch template/,
    ["no-launch-template", "settings-missing"],
  ],
  [
    "user data that is unknown until the apply",
    { userData: null },
    /until the apply/,
    ["cannot-tell"],
  ],
  ["no user data", {}, /no user data/, ["settings-missing"]],
  [
    "a template in another plan",
    { group: { launch_template: [{ id: "lt-1" }] } },
    /not in this plan/,
    ["cannot-tell"],
  ],
  ["Windows", { amiType: "WINDOWS_CORE_2022_x86_64" }, /not modelled/, ["cannot-tell"]],
])(
  "%s is said, and is a finding only where the config expects settings",
  (_, planned, note, codes) => {
    expect(lintGroup(planned)).toMatchObject({ codes: [], notes: [expect.stringMatching(note)] });
    expect(lintGroup(planned, {}).codes).toEqual([]);
    expect(lintGroup(planned, FORTY).codes).toEqual(codes);
  },
);

test.each([
  ["no-launch-template", { amiType: AL2, noTemplate: { rendered: inMime("#!/bin/bash\nls") } }],
  ["ignored-input", { inputs: { pre_bootstrap_user_data: "ls" } }],
  ["ignored-input", { amiType: AL2, inputs: { bootstrap_extra_args: "--use-max-pods false" } }],
  ["not-mime", { amiType: AL2, userData: "#!/bin/bash\nls" }],
  ["too-large", { userData: inMime(`#!/bin/bash\n#${"x".repeat(17_000)}`) }],
  ["no-cluster", { userData: GOOD, template: { after: { image_id: "ami-1" } } }],
  ["does-not-fit", { group: { instance_types: ["m7g.large"] } }],
  ["does-not-fit", { userData: nodeConfig({ config: { kubeReserved: { cpu: "8" } } }) }],
  [
    "old-template-version",
    {
      userData: GOOD,
      group: { launch_template: [{ id: "lt-1", version: "3" }] },
      template: { before: { user_data: "" }, after: { id: "lt-1" } },
    },
  ],
])("finds %s with no config", (code, planned) => {
  expect(lintGroup(planned).codes).toEqual([code]);
});

test("an input that the module passes on, or that is empty, is not called ignored", () => {
  const inputs = { pre_bootstrap_user_data: "#!/bin/sh\nls", cloudinit_post_nodeadm: [] };
  expect(lintGroup({ inputs, userData: inMime(inputs.pre_bootstrap_user_data) }).codes).toEqual([]);
});

test("with a config, its settings, its gate and its OS must be delivered", () => {
  expect(lintGroup({ userData: GOOD }, FORTY).codes).toEqual([]);
  expect(lintGroup({ userData: GOOD }, { ...FORTY, os: "al2" }).codes).toEqual(["wrong-os"]);
  const [finding] = lintGroup(
    { userData: GOOD },
    { kubelet: { max_pods: 40 }, gate: true },
  ).findings;
  expect(finding.message).toMatch(/: kube_reserved.memory, taint gate:NoSchedule\.$/);
});

test("shows what EKS adds and each type's defaults, and hides free text", () => {
  const group = {
    instance_types: ["t3.medium", "m5.xlarge"],
    labels: { team: "ml" },
    taint: [{ key: "gpu", value: "", effect: "NO_SCHEDULE" }],
  };
  const { rows } = lintGroup({
    group,
    userData: nodeConfig({ config: { staticPodURL: "https://a:secret@b", podPidsLimit: 9 } }),
  });
  expect(rows).toMatchObject({
    pods: "17",
    "kube_reserved.memory": "442Mi / 893Mi",
    "label team": "ml",
    "taint gpu:NoSchedule": "",
    "config.staticPodURL": "(not shown)",
    "config.podPidsLimit": "9",
  });
});

test("follows a template through another module's output and a variable", () => {
  const change = (module, type, after) => ({
    address: `${module}.${type}.this`,
    module_address: module,
    type,
    name: "this",
    change: { after },
  });
  const refers = (...references) => ({ references });
  const template = {
    module: {
      outputs: {
        id: { expression: refers("aws_launch_template.this.id", "aws_launch_template.this") },
      },
    },
  };
  const resources = [
    {
      type: "aws_eks_node_group",
      name: "this",
      expressions: { launch_template: [{ id: refers("var.template") }] },
    },
  ];
  const [target] = planTargets({
    resource_changes: [
      change("module.a", "aws_launch_template", { user_data: "" }),
      change("module.b", "aws_launch_template", { user_data: btoa(GOOD) }),
      change("module.group", "aws_eks_node_group", { launch_template: [{}] }),
      change("module.gone", "aws_eks_node_group", null),
    ],
    configuration: {
      root_module: {
        module_calls: {
          a: template,
          b: template,
          group: {
            expressions: { template: refers("module.b.id", "module.b") },
            module: { resources },
          },
        },
      },
    },
  });
  expect(lint(target).rows.pods).toBe("40");
});

test("reads launch template versions in each shape that the AWS CLI prints", () => {
  const version = {
    LaunchTemplateName: "a",
    VersionNumber: 2,
    LaunchTemplateData: { UserData: btoa(GOOD) },
  };
  for (const json of [
    { LaunchTemplateVersions: [version] },
    [version],
    version,
    version.LaunchTemplateData,
  ]) {
    expect(launchTemplateTargets(json, "f").map((target) => lint(target).rows.pods)).toEqual([
      "40",
    ]);
  }
  expect(launchTemplateTargets({ Reservations: [] }, "f")).toBeUndefined();
});
