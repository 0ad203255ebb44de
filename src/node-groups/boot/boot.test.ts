import { gzipSync } from "node:zlib";
import * as fc from "fast-check";
import { describe, expect, test } from "vitest";
import { fieldNamed } from "../kubelet/fields.ts";
import { readBoot } from "./boot.ts";
import { describeOrigin } from "./source.ts";

const MAX_PODS = { field: fieldNamed("maxPods") };
const EKS = { maxPods: 58, labels: { group: "a" } };
const CALL = "/etc/eks/bootstrap.sh prod";

const bash = (...lines) => ["#!/bin/bash", ...lines, ""].join("\n");
const withFlags = (flags) => bash(`${CALL} --kubelet-extra-args '${flags}'`);
const nodeConfig = (kubelet) =>
  `apiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\nspec:\n  kubelet: ${JSON.stringify(kubelet)}\n`;
const mime = (...bodies) => {
  const typeOf = (body) => (body.startsWith("#") ? "text/plain" : "application/node.eks.aws");
  const parts = bodies.map((body) => `--b\nContent-Type: ${typeOf(body)}\n\n${body}\n`);
  return `MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=b\n\n${parts.join("")}--b--\n`;
};

function read(os, userData, eks?) {
  const { ledger, findings } = readBoot(Buffer.from(userData), { os, eks });
  const step = ledger.decider(MAX_PODS);
  return {
    pods: step && `${step.value ?? "unknown"} from ${describeOrigin(step.origin)}`,
    settings: ledger.settings(),
    findings: findings.map(
      ({ code, severity, origin }) =>
        `${severity === "error" ? "" : "warning "}${code}${origin?.line ? ` ${origin.line}` : ""}`,
    ),
  };
}

describe("AL2", () => {
  test.each([
    [
      "a flag in a variable",
      bash('ARGS="--max-pods=40"', `${CALL} --kubelet-extra-args "$ARGS"`),
      "40 from line 2",
    ],
    [
      "an exported variable",
      bash("export KUBELET_EXTRA_ARGS=--max-pods=40", CALL),
      "40 from line 2",
    ],
    [
      "an array",
      bash("A=(--kubelet-extra-args '--max-pods 40')", `sudo ${CALL} "\${A[@]}"`),
      "40 from line 2",
    ],
    [
      "a label that is known only at boot",
      bash(`${CALL} --kubelet-extra-args "--max-pods=40 --node-labels=a=$(imds x)"`),
      "40 from line 2",
    ],
    [
      "an error path",
      bash("yum install jq || exit 1", `${CALL} --kubelet-extra-args --max-pods=40`),
      "40 from line 3",
    ],
    [
      "runcmd",
      `#cloud-config\nruncmd:\n  - A=--max-pods=40\n  - [sh, -c, 'echo']\n  - ${CALL} --kubelet-extra-args $A`,
      "40 from line 5",
    ],
    [
      "a written script",
      `#cloud-config\nwrite_files:\n  - path: /a\n    content: |\n      #!/bin/sh\n      ${CALL} --kubelet-extra-args --max-pods=40\nruncmd: [/a]`,
      "40 from line 6",
    ],
    [
      "a Jinja template",
      `## template: jinja\n${withFlags("--max-pods=40 --node-labels=id={{ v1.instance_id }}")}`,
      "40 from line 3",
    ],
    ["blank lines at the start", `\n\n${withFlags("--max-pods=40")}`, "40 from line 4"],
    [
      "a logged script",
      bash(
        "set -euxo pipefail",
        "exec > >(tee /var/log/a) 2>&1",
        "OLD=$IFS",
        `${CALL} --kubelet-extra-args --max-pods=40`,
      ),
      "40 from line 5",
    ],
    ["no limit from the AMI", bash(`${CALL} --use-max-pods false`), "110 from line 2"],
    [
      "a restart after a second call",
      bash(CALL, `${CALL} --kubelet-extra-args --max-pods=40`, "systemctl restart kubelet"),
      "unknown from line 4",
    ],
    ["a sourced bootstrap.sh", bash(`. ${CALL}`), "unknown from line 2"],
    ["gzip", gzipSync(withFlags("--max-pods=40")), "40 from line 2"],
    [
      "CRLF",
      bash(`${CALL} \\`, "--kubelet-extra-args --max-pods=40").replaceAll("\n", "\r\n"),
      "40 from line 3",
    ],
    [
      "a value from a command",
      bash(`${CALL} --kubelet-extra-args "--max-pods=$(calculate)"`),
      "unknown from line 2",
    ],
    [
      "a choice of calls",
      bash(`if lspci; then ${CALL}; else ${CALL} --kubelet-extra-args --max-pods=40; fi`),
      "unknown from line 2",
    ],
    ["a download", bash("curl https://example.com/join | bash"), "unknown from line 2"],
    ["an include", "#include\nhttps://example.com/join", "unknown from the user data"],
    [
      "an edit of the kubelet's file",
      bash("echo $(jq . a) >/etc/kubernetes/kubelet/kubelet-config.json", CALL),
      "unknown from line 2",
    ],
    ["endless recursion", bash("f() { f; f; }; f", CALL), "unknown from the user data"],
    [
      "a value that doubles",
      bash("A=aaaa", "A=$A$A$A$A\n".repeat(40), CALL),
      "unknown from the user data",
    ],
  ])("reads %s", (_, userData, pods) => {
    expect(read("al2", userData)).toMatchObject({ pods, findings: [] });
  });

  test.each([
    [
      "eksctl's edit",
      bash(
        `sed -i 's/KUBELET_EXTRA_ARGS=$2/KUBELET_EXTRA_ARGS="$2 --max-pods=40"/' /etc/eks/bootstrap.sh`,
      ),
      "40 from part 1, line 2",
      [],
    ],
    [
      "another edit",
      bash("sed -i 's/a/b/' /etc/eks/bootstrap.sh"),
      "unknown from part 1, line 2",
      [],
    ],
    [
      "an export",
      bash("export KUBELET_EXTRA_ARGS=--max-pods=40"),
      "58 from EKS",
      ["unused-variable 2"],
    ],
    [
      "a sourced export, which EKS's argument replaces",
      bash(
        "cat <<-E >/etc/profile.d/a.sh",
        "export KUBELET_EXTRA_ARGS=--max-pods=40",
        "E",
        String.raw`sed -i '/^set -o errexit/a\\nsource /etc/profile.d/a.sh' /etc/eks/bootstrap.sh`,
      ),
      "58 from EKS",
      ["unused-variable 3"],
    ],
    [
      "a call of its own",
      withFlags("--max-pods=40"),
      "40 from part 1, line 2",
      ["bootstrap-twice 2"],
    ],
  ])("in a managed group, reads %s", (_, script, pods, findings) => {
    expect(read("al2", mime(script), EKS)).toMatchObject({ pods, findings });
  });

  test("a part that sorts after EKS's comes too late", () => {
    const edit = bash(`sed -i 's/KUBELET_EXTRA_ARGS=$2/& --max-pods=40/' /etc/eks/bootstrap.sh`);
    const named = mime(edit).replace(
      "text/plain",
      'text/x-shellscript\nContent-Disposition: attachment; filename="zz.sh"',
    );
    expect(read("al2", named, EKS)).toMatchObject({
      pods: "58 from EKS",
      findings: ["too-late 2"],
    });
  });

  test.each([
    [
      bash(`${CALL} \\`, "  --ip-family ipv4", '  --kubelet-extra-args "--max-pods=40"'),
      ["lost-continuation 4"],
    ],
    [bash(`${CALL} \\ `, "--kubelet-extra-args --max-pods=40"), ["lost-continuation 3"]],
    [bash(`${CALL} --kubelet-extra-args=--max-pods=40`), ["bootstrap-arguments 2"]],
    [bash(`${CALL} --kubelet-extra-args --v=2 --max-pods=40`), ["bootstrap-arguments 2"]],
    [
      bash("/etc/eks/bootstrap.sh --kubelet-extra-args $EXRTA prod"),
      ["warning empty-variable 2", "bootstrap-arguments 2"],
    ],
    [bash("KUBELET_EXTRA_ARGS=--max-pods=40", CALL), ["unused-variable 2"]],
    [bash(CALL, `${CALL} --kubelet-extra-args --max-pods=40`), ["bootstrap-twice 3"]],
    [
      bash("set -u", "echo $NOPE", `${CALL} --kubelet-extra-args --max-pods=40`),
      ["script-stops 3", "no-cluster"],
    ],
    [bash(`${CALL} --kubelet-extra-args '--max-pods=40`), ["script-stops 2", "no-cluster"]],
    [bash(`# ${CALL} --kubelet-extra-args --max-pods=40`, `echo ${CALL}`), ["no-cluster"]],
    [
      mime(`#cloud-config\nruncmd: [${CALL}]`, "#cloud-config\nruncmd: [ls]"),
      ["commands-replaced 2", "no-cluster"],
    ],
  ])("finds the loss in %j", (userData, findings) => {
    expect(read("al2", userData)).toMatchObject({ pods: undefined, findings });
  });

  test.each([
    "--max-pods=forty",
    "--max-pod=40",
    "--kube-reserved=memory=1GB",
    "--kube-reserved=cpu=1, memory=1Gi",
    "--eviction-hard=memory.available=1Gi",
    "--eviction-soft=memory.available<1Gi",
    "--node-labels=node-role.kubernetes.io/worker=",
    "--register-with-taints=a=b:NO_SCHEDULE",
    "--image-gc-high-threshold=70",
  ])("finds that a kubelet refuses %s", (flags) => {
    expect(read("al2", withFlags(flags)).findings).toEqual(["bad-setting 2"]);
  });

  test("adds up repeated maps, but keeps only the last list of taints", () => {
    const flags =
      "--kube-reserved=cpu=1 --kube-reserved=memory=1Gi --register-with-taints=a:NoSchedule --register-with-taints=b:NoExecute";
    const { settings, findings } = read("al2", withFlags(flags));
    expect(settings).toEqual({
      kubeReserved: { cpu: "1", memory: "1Gi" },
      taints: { "b:NoExecute": "" },
    });
    expect(findings).toEqual(["overridden 2"]);
  });
});

describe("AL2023", () => {
  const dropIn = (name, kubelet) =>
    bash(`cat >/etc/eks/nodeadm.d/${name} <<E`, `${nodeConfig(kubelet)}E`);
  const flag = nodeConfig({ flags: ["--max-pods", "40"] });

  test.each([
    ["a flag in two items", mime(flag), "40 from part 1, line 4", []],
    [
      "a part in gzip and base64",
      mime(gzipSync(flag).toString("base64")),
      "40 from part 1, line 4",
      [],
    ],
    [
      "a drop-in",
      mime(dropIn("a.yaml", { config: { maxPods: 40 } })),
      "40 from part 1, line 6",
      [],
    ],
    [
      "a drop-in through tee",
      mime(bash("cat <<E | sudo tee /etc/eks/nodeadm.d/a.yaml", `${flag}E`)),
      "40 from part 1, line 6",
      [],
    ],
    [
      "a folder of downloaded drop-ins",
      mime(bash("aws s3 sync s3://a /etc/eks/nodeadm.d")),
      "unknown from part 1, line 2",
      [],
    ],
    [
      "a drop-in with a wrong name",
      mime(dropIn("a.conf", { config: { maxPods: 40 } })),
      "58 from EKS",
      ["wrong-format 3"],
    ],
    [
      "a drop-in with a value from a command",
      mime(dropIn("a.yml", { flags: ["--max-pods=$(x)"] })),
      "unknown from part 1, line 6",
      [],
    ],
    [
      "a field that competes with EKS's",
      mime(nodeConfig({ config: { maxPods: 40 } })),
      "unknown from part 1, line 4",
      ["warning eks-max-pods 4"],
    ],
    [
      "an expression that EKS's limit beats",
      mime(nodeConfig({ maxPodsExpression: "40" })),
      "58 from EKS",
      ["eks-max-pods 4"],
    ],
    [
      "a misspelt field",
      mime(nodeConfig({ config: { maxpods: 40 } })),
      "58 from EKS",
      ["unknown-field 4"],
    ],
    [
      "a field outside config",
      mime(nodeConfig({ maxPods: 40 })),
      "58 from EKS",
      ["unknown-field 4"],
    ],
    [
      "a field that may be new",
      mime(nodeConfig({ config: { somethingNew: 1 } })),
      "58 from EKS",
      ["warning unknown-field 4"],
    ],
    [
      "a number where text is due",
      mime(nodeConfig({ config: { kubeReserved: { cpu: 1 } } })),
      "58 from EKS",
      ["bad-setting 4"],
    ],
    [
      "flags that are no list",
      mime(nodeConfig({ flags: "--max-pods=40" })),
      "58 from EKS",
      ["bad-node-config 4"],
    ],
    [
      "a second document",
      mime(`${nodeConfig({})}---\n${flag}`),
      "58 from EKS",
      ["bad-node-config 5"],
    ],
    [
      "reserved CPUs beside nodeadm's cgroups",
      mime(nodeConfig({ config: { reservedSystemCPUs: "0", kubeReservedCgroup: "" } })),
      "58 from EKS",
      ["bad-setting 4"],
    ],
    ["AL2's call", mime(withFlags("--max-pods=40")), "58 from EKS", ["wrong-format 2"]],
    [
      "no closing boundary",
      mime(flag).replace("--b--", ""),
      "40 from part 1, line 4",
      ["bad-mime"],
    ],
    ["a byte order mark", `\uFEFF${mime(flag)}`, "40 from part 1, line 4", ["bad-mime"]],
  ])("reads %s", (_, userData, pods, findings) => {
    expect(read("al2023", userData, EKS)).toMatchObject({ pods, findings });
  });

  test("a flag beats a later config, and drops the rest of its map", () => {
    const { settings, findings } = read(
      "al2023",
      mime(
        nodeConfig({ flags: ["--kube-reserved=cpu=1"] }),
        nodeConfig({ config: { kubeReserved: { memory: "1Gi" } } }),
      ),
      {},
    );
    expect(settings.kubeReserved).toEqual({ cpu: "1" });
    expect(findings).toEqual(["overridden 4"]);
  });

  test("taints in the EKS API and in a flag cannot both hold", () => {
    const userData = mime(nodeConfig({ flags: ["--register-with-taints=a:NoSchedule"] }));
    expect(read("al2023", userData, { taints: { "b:NoSchedule": "" } }).findings).toEqual([
      "eks-taints 4",
    ]);
  });

  test("a script that is not in the user data leaves only unstated settings in doubt", () => {
    const userData = mime(bash("curl https://example.com/agent | sh"), flag);
    expect(read("al2023", userData, EKS)).toMatchObject({
      pods: "40 from part 2, line 4",
      findings: [],
    });
  });

  test("with no part from EKS, it needs the cluster's details", () => {
    expect(read("al2023", flag).findings).toEqual(["no-cluster"]);
  });
});

test.each([
  ["max-pods = 40", "40 from line 2", []],
  ['max-pods = "40"', "58 from EKS", ["bad-setting 2"]],
  ["max_pods = 40", "58 from EKS", ["unknown-field 2"]],
  ['eviction-hard = { "nodefs.available" = "100%" }', "58 from EKS", ["bad-setting 2"]],
  ['eviction-hard.memory.available = "1Gi"', "58 from EKS", ["bad-setting 2"]],
  ['node-taints = { a = "b:NO_SCHEDULE" }', "58 from EKS", ["bad-setting 2"]],
  ['[settings]\nmotd = "a \\"b\\""', "58 from EKS", ["bad-setting 3"]],
  ["[settings.kubernetes]", "58 from EKS", ["unreadable"]],
  [
    '[settings.bootstrap-commands.a]\ncommands = [["apiclient", "set", "kubernetes.max-pods=9"]]',
    "unknown from line 3",
    [],
  ],
])("Bottlerocket reads %j", (line, pods, findings) => {
  expect(read("bottlerocket", `[settings.kubernetes]\n${line}\n`, EKS)).toMatchObject({
    pods,
    findings,
  });
});

test("a flood of faults or of settings gets a short answer", () => {
  expect(read("al2", bash("--max-pods=1\n".repeat(1000), CALL)).findings).toHaveLength(25);
  const labels = Array.from({ length: 3000 }, (_, n) => `a${n}=b`);
  expect(read("al2", withFlags(`--node-labels=${labels.join()}`)).findings).toEqual(["unreadable"]);
});

test("refuses gzip that holds far more than user data can", () => {
  expect(read("al2", gzipSync(Buffer.alloc(50_000_000))).findings).toEqual(["unreadable"]);
});

test("damaged user data never crashes the reader, and no finding quotes it", async () => {
  const SECRET = "Hunter2!";
  const samples = [
    mime(
      bash(
        `T='${SECRET}'`,
        `if a; then ${CALL} --token $T --kubelet-extra-args "--max-pods=$T $T --node-labels=a=$T,$T"; fi`,
      ),
    ),
    mime(
      nodeConfig({
        config: { [SECRET]: 1, kubeReserved: { [SECRET]: SECRET }, maxPods: SECRET },
        flags: [SECRET],
      }),
      `#cloud-config\nruncmd: [[a, ${SECRET}]]\nwrite_files: [{path: /a}]`,
    ),
    `[settings.kubernetes]\n"${SECRET}" = 1\nnode-labels = { a = "${SECRET}" }\nnode-taints.a = ["${SECRET}"]\n`,
  ];
  const edit = fc.tuple(
    fc.nat(400),
    fc.nat(4),
    fc.constantFrom("", "\n", '"', "'", "$(", "{", "]", ": ", "\\", "<<", "- ", "&", "*", "null"),
  );
  const property = fc.property(
    fc.constantFrom(...samples),
    fc.array(edit, { maxLength: 3 }),
    fc.constantFrom("al2", "al2023", "bottlerocket"),
    (sample, edits, os) => {
      const text = edits.reduce(
        (all, [at, length, piece]) => all.slice(0, at) + piece + all.slice(at + length),
        sample,
      );
      expect(JSON.stringify(readBoot(Buffer.from(text), { os, eks: {} }).findings)).not.toContain(
        SECRET,
      );
    },
  );
  await fc.assert(property, { seed: 2, numRuns: 1500 });
});
