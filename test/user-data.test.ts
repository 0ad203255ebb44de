import { gzipSync } from "node:zlib";
import { EKS } from "@aws-sdk/client-eks";
import { Ajv } from "ajv";
import { describe, expect, test } from "vitest";
import { parse } from "yaml";
import { Child, clientConfig, hasTools, runProgram, startMoto, tool } from "../sandbox/index.ts";
import { mimeParts } from "./support/node-boot.ts";
import {
  CLUSTER_FLAGS,
  publishedData,
  runUserData,
  userDataOf,
  WORKERS,
} from "./support/node-groups.ts";

const NODE_CONFIG = "application/node.eks.aws";
const crd = publishedData("node.eks.aws_nodeconfigs.yaml");
const hasMoto = await hasTools("moto_server");
const hasPython = await hasTools("python");

async function nodeConfigOf(group, options?) {
  const parts = await mimeParts(await userDataOf(group, options));
  return parse(parts.findLast(({ type }) => type === NODE_CONFIG).content, { version: "1.1" });
}

/** Runs one of Python's parsers. */
async function python(expression, stdin) {
  const source = `import email, json, sys, tomllib; text = sys.stdin.read(); print(json.dumps(${expression}))`;
  const interpreter = await tool("python");
  const { stdout, stderr } = await new Child(interpreter, ["-c", source], { stdin }).exited;
  expect(stderr).toBe("");
  return stdout;
}

const tomlOf = async (group, options?) =>
  JSON.parse(
    await python(
      "tomllib.loads(text)",
      await userDataOf({ os: "bottlerocket", ...group }, options),
    ),
  );

describe("Amazon Linux", () => {
  test("AL2023 gets a NodeConfig part and no call of bootstrap.sh", async () => {
    const text = await userDataOf(WORKERS);
    expect((await mimeParts(text)).map(({ type }) => type)).toEqual([NODE_CONFIG]);
    expect(text).not.toContain("bootstrap.sh");
  });

  test.skipIf(!hasPython).each([
    ["al2", ["text/x-shellscript"]],
    ["al2023", [NODE_CONFIG, "text/x-shellscript"]],
  ])("%s is multipart to the parser that cloud-init uses", async (os, types) => {
    const text = await userDataOf({ ...WORKERS, os, tags_at_boot: true });
    const walk =
      "[[p.get_content_type(), len(p.defects)] for p in email.message_from_string(text).walk()]";
    expect(JSON.parse(await python(walk, text))).toEqual(
      ["multipart/mixed", ...types].map((type) => [type, 0]),
    );
  });

  test("raising max_pods raises reserved memory, and a partial map keeps the other defaults", async () => {
    const kubelet = { max_pods: 110, eviction_hard: { "memory.available": "200Mi" } };
    const { spec } = await nodeConfigOf({ instance_types: ["m5.large"], kubelet });
    expect(spec.kubelet).toEqual({
      config: {
        maxPods: 110,
        kubeReserved: { cpu: "70m", memory: "1465Mi", "ephemeral-storage": "1Gi" },
        evictionHard: {
          "memory.available": "200Mi",
          "nodefs.available": "10%",
          "nodefs.inodesFree": "5%",
        },
      },
      flags: ["--max-pods=110"],
    });
  });

  test.skipIf(!crd)("the NodeConfig fits AWS's schema, with no field that it lacks", async () => {
    const schema = JSON.parse(
      JSON.stringify(parse(crd).spec.versions[0].schema.openAPIV3Schema),
      (_, node) => {
        // The schema says "object" for a value that may be any JSON.
        if (node?.["x-kubernetes-preserve-unknown-fields"]) return {};
        return node?.properties ? { ...node, additionalProperties: false } : node;
      },
    );
    const validate = new Ajv({ strict: false, validateFormats: false }).compile(schema);
    const config = await nodeConfigOf(
      { ...WORKERS, kind: "self_managed", gate: true },
      { args: CLUSTER_FLAGS },
    );
    expect(validate(config), JSON.stringify(validate.errors)).toBe(true);
    expect(validate({ ...config, spec: { kubelet: { flag: [] } } })).toBe(false);
  });

  test("--base64 and -o json hold the same bytes", async () => {
    const text = await userDataOf(WORKERS);
    expect(atob(await userDataOf(WORKERS, { args: ["--base64"] }))).toBe(text);
    const json = JSON.parse(await userDataOf(WORKERS, { args: ["-o", "json"] }));
    expect(atob(json.user_data_base64)).toBe(text);
    expect(json).toMatchObject({
      user_data: text,
      reserved_storage_bytes: 4 * 2 ** 30,
      parts: [{ content_type: NODE_CONFIG }],
    });
  });
});

describe.skipIf(!hasPython)("Bottlerocket", () => {
  test("is plain TOML in which dotted keys stay whole and max-pods is an integer", async () => {
    const text = await userDataOf({
      os: "bottlerocket",
      kubelet: {
        max_pods: 100,
        eviction_hard: { "memory.available": "5%" },
        system_reserved: { memory: "1e9" },
      },
      labels: [{ name: "example.com/version", value: "1.10" }],
      taints: [
        { name: "example.com/requires-x86", effect: "NO_SCHEDULE" },
        { name: "example.com/requires-x86", value: "yes", effect: "NoExecute" },
      ],
    });
    const json = await python("tomllib.loads(text)", text);
    expect(json).toContain('"max-pods": 100,');
    expect(JSON.parse(json).settings.kubernetes).toEqual({
      "max-pods": 100,
      "kube-reserved": { memory: "1355Mi", "ephemeral-storage": "1Gi" },
      "system-reserved": { memory: "1000000000" },
      "eviction-hard": {
        "memory.available": "5%",
        "nodefs.available": "10%",
        "nodefs.inodesFree": "5%",
        "imagefs.available": "15%",
        "imagefs.inodesFree": "5%",
      },
      "node-labels": { "example.com/version": "1.10" },
      "node-taints": { "example.com/requires-x86": [":NoSchedule", "yes:NoExecute"] },
    });
  });

  test("merges with existing TOML without repeating a table or losing a key", async () => {
    const merge = `[settings.kubernetes]\nmax-pods = 20\nlog-level = 2\n[settings.kubernetes.node-taints]\nold = "a:NoSchedule"\n[settings.host-containers.admin]\nenabled = true\n`;
    const { settings } = await tomlOf(
      { kubelet: { max_pods: 100 }, gate: true },
      { merge, config: { gate: { taint: "example.com/gate" } } },
    );
    expect(settings).toMatchObject({
      "host-containers": { admin: { enabled: true } },
      kubernetes: {
        "max-pods": 100,
        "log-level": 2,
        "node-taints": { old: ["a:NoSchedule"], "example.com/gate": [":NoSchedule"] },
      },
    });
  });

  test.each([
    ["172.20.0.0/16", "172.20.0.10"],
    ["fd12:3456::/108", "fd12:3456::a"],
  ])("a self-managed group in %s finds DNS at %s", async (cidr, address) => {
    const { settings } = await tomlOf(
      { kind: "self_managed" },
      { args: [...CLUSTER_FLAGS, `--service-cidr=${cidr}`] },
    );
    expect(settings.kubernetes).toEqual({
      "cluster-name": "prod",
      "api-server": "https://ABC.gr7.us-east-1.eks.amazonaws.com",
      "cluster-certificate": "Q0VSVElGSUNBVEU=",
      "cluster-dns-ip": address,
    });
  });
});

test.skipIf(!hasMoto)(
  "cluster details come from DescribeCluster, and flags beat them",
  async () => {
    const moto = await startMoto();
    try {
      const { cluster } = await new EKS(clientConfig(moto.endpoint)).createCluster({
        name: "prod",
        roleArn: "arn:aws:iam::123456789012:role/eks",
        resourcesVpcConfig: {},
        kubernetesNetworkConfig: { serviceIpv4Cidr: "10.100.0.0/16" },
      });
      const options = { awsEndpoint: moto.endpoint, args: ["--cluster-ca=Q0E="] };
      const { spec } = await nodeConfigOf(
        { kind: "custom_ami" },
        { ...options, config: { cluster_name: "prod" } },
      );
      expect(spec.cluster).toEqual({
        name: "prod",
        apiServerEndpoint: cluster.endpoint,
        certificateAuthority: "Q0E=",
        cidr: "10.100.0.0/16",
      });

      const absent = await runUserData(
        { kind: "custom_ami" },
        { ...options, config: { cluster_name: "gone" } },
      );
      expect(absent.code).toBe(2);
      expect(absent.stderr).toMatch(
        /eks:DescribeCluster failed.*gone.*pass --cluster-endpoint, --service-cidr/,
      );
    } finally {
      await moto.stop();
    }
  },
);

describe("refusals", () => {
  const large = { instance_types: ["m5.large"] };
  const manyLabels = Array.from({ length: 300 }, (_, n) => ({
    name: `example.com/l${n}`,
    value: "v".repeat(60),
  }));
  test.each([
    [
      "a role label",
      { labels: [{ name: "node-role.kubernetes.io/worker" }] },
      /config\.yaml:\d+:\d+.*kubelet may not set.*controller/,
    ],
    [
      "a 68-character value",
      { labels: [{ name: "a", value: "v".repeat(68) }] },
      /68 characters; the limit is 63/,
    ],
    [
      "a bad quantity",
      { kubelet: { kube_reserved: { memory: "1GB" } } },
      /config\.yaml:\d+:\d+.*bad quantity "1GB"/,
    ],
    ["an unknown signal", { kubelet: { eviction_hard: { "memory.free": "1Gi" } } }, /memory\.free/],
    [
      "all the memory",
      { ...large, kubelet: { kube_reserved: { memory: "8Gi" } } },
      /leaves nothing for pods on m5\.large/,
    ],
    [
      "an uncapped pod limit",
      { instance_types: ["t3.medium"], kubelet: { max_pods: 434 } },
      /kube_reserved 5029Mi.*leaves nothing/,
    ],
    [
      "all the CPU",
      { ...large, kubelet: { system_reserved: { cpu: "1930m" } } },
      /2000m of CPU leaves nothing/,
    ],
    ["more than 16 KB", { labels: manyLabels }, /EC2 accepts 16384/],
    ["tags at boot on Bottlerocket", { os: "bottlerocket", tags_at_boot: true }, /gate: true/],
    ["an unknown type", { instance_types: ["m5.huge"] }, /unknown instance type "m5.huge"/],
    ["a missing cluster", { kind: "self_managed" }, /--cluster-name/],
  ])("%s", async (_, group, reason) => {
    const { code, stdout, stderr } = await runUserData(group);
    expect({ code, stdout }).toEqual({ code: 2, stdout: "" });
    expect(stderr).toMatch(reason);
  });

  test("two groups of one name", async () => {
    const config = { node_groups: [WORKERS, { name: "workers" }] };
    const { code, stderr } = await runProgram(["user-data", "workers"], { config });
    expect(code).toBe(2);
    expect(stderr).toMatch(/node.groups.*workers/);
  });

  test("a misspelt group", async () => {
    const { code, stderr } = await runProgram(["user-data", "worker"], {
      config: { node_groups: [WORKERS] },
    });
    expect(code).toBe(2);
    expect(stderr).toContain('did you mean "workers"');
  });
});

test("warns when max_pods exceeds a type's addresses, unless prefixes supply them", async () => {
  const group = { instance_types: ["m5.large", "m5.4xlarge"], kubelet: { max_pods: 110 } };
  const { code, stderr } = await runUserData(group);
  expect(code).toBe(0);
  expect(stderr).toMatch(/^warning: max_pods is 110, but m5\.large has addresses for 29 pods.*\n$/);
  expect((await runUserData(group, { args: ["--prefix-delegation"] })).stderr).toBe("");
});

describe("--merge", () => {
  const script = "#!/bin/bash\necho héllo\n";

  test("a file with a BOM and CRLF gives what a clean one gives", async () => {
    const saved = `\uFEFF${script.replaceAll("\n", "\r\n")}`;
    const text = await userDataOf(WORKERS, { merge: saved });
    expect(text).toBe(await userDataOf(WORKERS, { merge: script }));
    expect((await mimeParts(text))[0].content.trim()).toBe(script.trim());
  });

  test("base64 and gzip give what plain text gives", async () => {
    const merge = gzipSync(script).toString("base64");
    expect(await userDataOf(WORKERS, { merge })).toBe(await userDataOf(WORKERS, { merge: script }));
  });

  test("names the file and the fault without quoting it", async () => {
    const { code, stderr } = await runUserData(WORKERS, { merge: "export TOKEN=hunter2" });
    expect(code).toBe(2);
    expect(stderr).toMatch(/cannot merge into old: it is not MIME/);
    expect(stderr).not.toContain("hunter2");
  });
});

test("every group of the example renders without a warning", async () => {
  const path = new URL("../examples/node-groups.yaml", import.meta.url).pathname;
  for (const name of ["workers", "dense", "batch", "general"]) {
    const args = name === "batch" ? CLUSTER_FLAGS : ["--prefix-delegation"];
    expect(await runProgram(["--config", path, "user-data", name, ...args])).toMatchObject({
      code: 0,
      stderr: "",
    });
  }
});
