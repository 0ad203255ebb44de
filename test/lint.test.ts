import { describe, expect, test } from "vitest";
import { hasTools, runProgram } from "../sandbox/index.ts";
import { eksPlan, inMime } from "./support/eks-plan.ts";
import { boot } from "./support/node-boot.ts";
import { publishedData } from "./support/node-groups.ts";

const realPlan = publishedData("terraform-plan/plan.json");

const lint = (content, ...args) =>
  runProgram(["lint", "input", ...args], {
    files: { input: typeof content === "string" ? content : JSON.stringify(content) },
  });

test.skipIf(!realPlan)("reads a real plan of terraform-aws-modules/eks", async () => {
  const { code, stdout } = await lint(realPlan, "-o", "json");
  const summary = JSON.parse(stdout).groups.map(({ name, settings, findings }) => [
    name,
    settings[0]?.value,
    ...findings.map((each) => each.code),
  ]);
  expect(summary).toEqual([
    ["custom-ami", undefined],
    ["dropped-hook", "58"],
    ["good", "40"],
    ["no-template", "58", "no-launch-template", "bootstrap-twice"],
    ["wrong-os", "58", "wrong-format"],
  ]);
  expect(code).toBe(1);
});

test.skipIf(!(await hasTools("jq", "cloud-init", "python")))(
  "what it prints leads from no template and a lost backslash to 40 pods",
  async () => {
    const hook =
      "#!/bin/bash\nexport TOKEN=hunter2\n/etc/eks/bootstrap.sh prod --use-max-pods false\n  --kubelet-extra-args '--max-pods=40'\n";
    const broken = {
      amiType: "AL2_x86_64",
      noTemplate: { rendered: inMime(hook) },
      group: { disk_size: 100 },
    };
    const { code, stdout } = await lint(eksPlan({ workers: broken }));
    expect(code).toBe(1);
    expect(stdout).not.toContain("hunter2");
    expect(stdout).toMatchInlineSnapshot(`
      "workers: Amazon Linux 2, managed, m6i.2xlarge
        module.eks.module.eks_managed_node_group["workers"].aws_eks_node_group.this[0]
        pods                             58     EKS
        kube_reserved.cpu                90m    default
        kube_reserved.memory             893Mi  default
        kube_reserved.ephemeral-storage  1Gi    default
        eviction_hard.memory.available   100Mi  default
        eviction_hard.nodefs.available   10%    default
        Note:    It has no launch template, so its nodes get no user data of yours.
        Error:   The group has no launch template, so its user data goes nowhere.
        Fix:     Replace the group, since EKS cannot add a launch template later: remove use_custom_launch_template = false and create_launch_template = false, and replace any disk_size, which is then ignored, with block_device_mappings = { root = { device_name = "/dev/xvda", ebs = { volume_size = 100 } } }.
        Error:   (part 1, line 4) This line starts with an option, because the line before it does not end in a backslash. The option never reaches bootstrap.sh.
        Fix:     End the line before it with a backslash, with no space after that.
        Error:   (part 1, line 3) This calls bootstrap.sh, and so does EKS. Only the first call counts, so the node lacks the labels and taints that EKS passes, which make it a member of its group.
        Fix:     Remove the call, and deliver the settings with \`user-data\`.
        To deliver the settings:
          1. Save this as node-groups.yaml:
               node_groups:
                 - name: workers
                   os: al2
                   kind: managed
                   instance_types:
                     - m6i.2xlarge
                   kubelet:
                     max_pods: 40
          2. Run:
               eks-node-labeler --config node-groups.yaml user-data workers -o json > workers.json
          3. To keep a script's other commands, delete its lines that set up the kubelet, and add --merge SCRIPT to the command. In the group's entry, remove what you have of pre_bootstrap_user_data, post_bootstrap_user_data, bootstrap_extra_args, and set:
               pre_bootstrap_user_data = jsondecode(file("workers.json")).eks_module.inputs.pre_bootstrap_user_data

      3 errors and 0 warnings in 1 group.
      "
    `);

    const [, file, config] = /Save this as (\S+):\n(.*?)\n +2\./s.exec(stdout);
    const [, command] = /eks-node-labeler (.*) > /.exec(stdout);
    const [, path] = /jsondecode\(.*\)\.(\S+)/.exec(stdout);
    const rendered = await runProgram(command.split(" "), { files: { [file]: config } });
    const userData = inMime(
      path.split(".").reduce((value, key) => value[key], JSON.parse(rendered.stdout)),
    );

    const again = await lint(eksPlan({ workers: { amiType: "AL2_x86_64", userData } }));
    expect(again).toMatchObject({ code: 0, stdout: expect.stringMatching(/pods +40 /) });
    const { flags } = await boot("al2", userData, { eksFlags: "--max-pods=58" });
    expect(flags.findLast((flag) => flag.startsWith("--max-pods"))).toBe("--max-pods=40");
  },
);

test("a group of the config that no plan has is a finding", async () => {
  const files = { "plan.json": JSON.stringify(eksPlan({ workers: {} })) };
  const config = {
    node_groups: [{ name: "workers" }, { name: "batch" }, { name: "pool", kind: "karpenter" }],
  };
  const { code, stdout } = await runProgram(["lint", "plan.json", "-o", "json"], { files, config });
  expect(code).toBe(1);
  expect(JSON.parse(stdout).groups.map(({ name, findings }) => [name, findings.length])).toEqual([
    ["workers", 0],
    ["batch", 1],
  ]);
});

test("user data reads the same with a BOM and CRLF, or in base64", async () => {
  const script = "#!/bin/bash\n/etc/eks/bootstrap.sh a \\\n  --kubelet-extra-args --max-pods=40\n";
  const clean = await lint(script, "--os=al2");
  expect(clean).toMatchObject({ code: 0, stdout: expect.stringMatching(/pods +40 +line 3/) });
  for (const saved of [`\uFEFF${script.replaceAll("\n", "\r\n")}`, `${btoa(script)}\n`]) {
    expect((await lint(saved, "--os=al2")).stdout).toBe(clean.stdout);
  }
});

describe("refuses", () => {
  test.each([
    ["a binary plan", "PK\x03\x04", /binary plan.*terraform show -json/],
    ["a plan's log", '{"@level":"info"}\n{"@level":"info"}', /log of `terraform plan -json`/],
    ["JSON that is cut short", '{"format_version": "hunter2', /cut short/],
    ["other JSON", '{"items": []}', /not a plan or launch template/],
    ["a plan with no groups", '{"format_version": "1.2"}', /found no node group/],
    ["other text", "hunter2 is the password", /not JSON, and as user data it is not MIME/],
    ["too much user data", `#!/bin/sh\n${"#".repeat(300_000)}`, /limit of 256 KiB/],
    ["user data with no OS", "#!/bin/sh", /--os/],
  ])("%s", async (_, content, reason) => {
    const { code, stdout, stderr } = await lint(content);
    expect({ code, stdout }).toEqual({ code: 2, stdout: "" });
    expect(stderr).toMatch(reason);
    expect(stderr).not.toContain("hunter2");
  });
});
