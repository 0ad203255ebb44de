import { truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { stringify } from "yaml";
import {
  runProgram,
  scratchDirectory,
  type MachineSpec,
  type ProgramOptions,
} from "../sandbox/index.ts";
import { GATE } from "./support/planning.ts";
import { nodeName, plannedChanges, runOffline, snapshotOf } from "./support/snapshots.ts";

const lists = { from_tags: { lists: true } };
const plan = (config: object, fleet: MachineSpec[], ...args: string[]) =>
  runOffline(["plan", ...args], { config, files: snapshotOf(fleet) });

describe("plan", () => {
  it("is as short for 1,000 nodes as for 20, however their values and faults differ", async () => {
    const config = { ...lists, labels: [{ name: "id", value: "instance.InstanceId" }] };
    const fleet = (length: number) =>
      Array.from({ length }, (_, index) => ({
        spot: index % 2 === 0,
        tags: { "aws.eks.node/labels": `pool=a,bad ${index}` },
      }));
    const [small, large] = await Promise.all([plan(config, fleet(20)), plan(config, fleet(1000))]);

    expect(large.code).toBe(1);
    expect(large.stdout.split("\n")).toHaveLength(small.stdout.split("\n").length);
    expect(large.stdout).toContain("1,000 nodes  + label pool=a  # tag aws.eks.node/labels");
    expect(large.stdout).toContain("and 999 other values");
    expect(large.stdout).toContain("invalid-key, 1,000 nodes");
    expect(large.stdout).toContain("1,000 of 1,000 nodes to change.");
  });

  it("warns of evictions, and withholds a tag's NoExecute from a running node unless told", async () => {
    const tags = { "aws.eks.node/taints": "drain:NoExecute" };
    const fleet = [{ tags }, { tags, taints: [GATE] }];
    const careful = await plan(lists, fleet);
    expect(careful.stdout).toContain(
      `+ taint drain:NoExecute  # tag aws.eks.node/taints, on ${nodeName(1)}`,
    );
    expect(careful.stdout).toContain("would-evict, 1 node");
    expect(careful.stdout).not.toContain("Pods may be evicted");

    const { stdout } = await plan({ from_tags: { lists: true, evict: true } }, fleet);
    expect(stdout).toContain("Pods may be evicted from 1 node.");
  });

  it("warns that a running node's ENIs keep their subnet", async () => {
    const eni_config = { annotation: "k8s.amazonaws.com/eniConfig", suffix_label: "suffix" };
    const { stdout } = await plan({ eni_config }, [{ labels: { suffix: "a" } }]);
    expect(stdout).toContain("existing ENIs keep the old subnet");
  });

  it("shows only the selected nodes, and gives no advice from part of a group", async () => {
    const result = await plan(
      {},
      [{ labels: { a: "b" } }, { spot: true }],
      "-l",
      "a=b",
      "-o",
      "json",
    );
    expect(Object.keys(plannedChanges(result))).toEqual([nodeName(0)]);
    expect(JSON.parse(result.stdout)).not.toHaveProperty("autoscalers");
  });

  it("is coloured on request", async () => {
    const options = { files: snapshotOf([{}]), env: { FORCE_COLOR: "1" } };
    expect((await runOffline(["plan"], options)).stdout).toContain("\x1b[32m+ label");
  });

  it.each([
    ["ec2 describe-instance-types", { labels: [{ name: "a", expr: "instanceType.BareMetal" }] }],
    ["ec2 describe-volumes", { ec2_tags: [{ name: "a", value: "b", resources: ["volumes"] }] }],
  ])("fails without the output of %s, and names that command", async (command, config) => {
    const { code, stderr } = await plan(config, [{ type: "x9.huge" }]);
    expect({ code, stderr }).toEqual({
      code: 2,
      stderr: expect.stringContaining(`aws ${command}`),
    });
  });

  it("fails where the instances are not the nodes', and gives the whole command", async () => {
    const files = { ...snapshotOf([{}]), "aws.json": '{"Reservations": []}' };
    const { code, stderr } = await runOffline(["plan"], { files });
    expect({ code, stderr }).toEqual({
      code: 2,
      stderr: expect.stringContaining("--include-managed-resources"),
    });
  });
});

it.each([
  ["NoSchedule", 0],
  ["NoExecute", 2],
])(
  "plan --fail-on evictions of a %s taint exits %i where the file has no pods",
  async (effect, code) => {
    const result = await plan({ taints: [{ name: "a", effect }] }, [{}], "--fail-on", "evictions");
    expect(result).toMatchObject({ code, stdout: expect.stringContaining("lists no pods") });
  },
);

describe("a misspelt tag in a rule", () => {
  const annotations = { "eks-node-labeler/managed": '{"v":1,"labels":["team"]}' };
  const labels = { team: "web", "eks.amazonaws.com/capacityType": "ON_DEMAND" };
  const machine = { tags: { Team: "web" }, labels, annotations };
  const files = snapshotOf([{ ...machine, labels: { ...labels, first: "" } }, machine, machine]);
  const pod = {
    kind: "Pod",
    metadata: {
      name: "agent-1",
      namespace: "ns",
      ownerReferences: [{ kind: "DaemonSet", name: "agent", controller: true }],
    },
    spec: { nodeName: nodeName(0), nodeSelector: { team: "web" } },
  };
  files["nodes.json"] = JSON.stringify({ items: [pod, ...JSON.parse(files["nodes.json"]).items] });
  const options = { files, config: { labels: [{ name: "team", expr: 'tags["team"]' }] } };

  it("is held, and plan names the rule, the tag, the workload and the approval", async () => {
    const { code, stdout } = await runOffline(["plan"], options);
    expect(code).toBe(1);
    expect(stdout).toContain(
      'Held changes\n  3 nodes  - label team  # line 2: tags["team"] is absent',
    );
    expect(stdout).toContain(
      "DaemonSet ns/agent  1 pod evicted; loses 3 nodes, with none left  # label team",
    );
    expect(stdout).toContain('- { label: "team", until: ');
    expect(stdout).not.toContain("Skipped");
  });

  it.each([
    ["plan", "-l", "first"],
    ["explain", nodeName(0)],
  ])("is counted over the whole fleet by %s of one node", async (...args) => {
    expect((await runOffline(args, options)).stdout).toContain(
      "would disturb 3 nodes in service, and",
    );
  });

  it.each([
    ["Skips, HELD,removals,evictions", 1, "fails on: held, removals, evictions."],
    ["skips", 0, ""],
    ["removal", 2, 'did you mean "removals"'],
  ])("with --fail-on %s exits %i", async (list, code, stderr) => {
    expect(await runOffline(["plan", "--fail-on", list], options)).toMatchObject({
      code,
      stderr: expect.stringContaining(stderr),
    });
  });

  it("and an empty config on that fleet is an error", async () => {
    const { code, stderr } = await runOffline(["plan"], { files, config: "{}" });
    expect({ code, stderr }).toEqual({
      code: 2,
      stderr: expect.stringContaining("config is empty"),
    });
  });
});

it("plan --fail-on passes a node that joins, but not a skip", async () => {
  const tags = { "aws.eks.node/labels": "bad key" };
  const { stderr } = await plan(
    lists,
    [{ taints: [GATE] }, { tags }],
    "--fail-on",
    "held,removals,evictions,skips",
  );
  expect(stderr).toBe("The plan fails on: skips.\n");
});

it.each([
  ["plan"],
  ["plan", "-o", "json"],
  ["explain", nodeName(0), "--facts"],
  ["explain", nodeName(0), "-o", "json"],
])("%s %s lets no tag control the terminal", async (...args) => {
  const hostile = "evil\x1b[2J\x9b2J\r\u202e\nforged line";
  const tags = {
    "aws.eks.node/labels": hostile,
    "aws.eks.node/taints": hostile,
    [hostile]: hostile,
  };
  const { stdout } = await runOffline(args, {
    config: { ...lists, annotations: [{ name: "a", expr: 'tags["aws.eks.node/labels"]' }] },
    files: snapshotOf([{ tags, group: hostile, labels: { "karpenter.sh/nodepool": hostile } }]),
  });
  expect(stdout).toContain("evil\\u001b");
  expect(stdout).not.toMatch(/[^\n -~…]|^\s*forged/m);
});

it("explain gives each key's rule or why it is unset, and the node's facts", async () => {
  const config = `labels:
  - { name: team, value: nobody }
  - { name: team, expr: tags.Team }
  - { name: cost, expr: tags.Cost }
  - { name: spot, when: capacityType == "SPOT" }
`;
  const files = snapshotOf([{ tags: { Team: "data" }, labels: { cost: "theirs" } }]);
  const { stdout, code } = await runOffline(["explain", `node/${nodeName(0)}`, "--facts"], {
    config,
    files,
  });
  expect(code).toBe(0);
  expect(stdout).toContain(`
  label team = "data"
      line 3: sets it
      line 2: gives "nobody", but a later rule decides
  label cost stays "theirs"
      line 4: sets nothing: tags.Cost is absent
  label spot is not set
      line 5: sets nothing: capacityType == "SPOT" is false
`);
  expect(stdout).toContain("instance.Placement.AvailabilityZone = us-east-1a");
  expect(stdout).toContain("instanceType.VCpuInfo.DefaultVCpus = 8");
  expect(await runOffline(["explain", "other"], { files })).toMatchObject({ code: 2 });
});

it("validate fails on a typo that run would forgive, and says where", async () => {
  const files = { "c.yaml": "labels:\n  - nmae: a\n" };
  expect(await runProgram(["validate", "-c", "c.yaml"], { files })).toMatchObject({
    code: 2,
    stdout: `c.yaml:2:5: error: unknown key "nmae" in labels[0]; did you mean "name"?\nc.yaml has 1 error\n`,
  });
});

it.each([
  ["iam", "yaml", /^Version: "2012-10-17"$/m],
  ["iam", "table", /^Allow +ec2:DescribeInstances +\* +no$/m],
  ["rbac", "table", /^\(all\) +nodes +\(all\) +get, list, watch, patch$/m],
])("permissions %s -o %s prints that format", async (what, format, line) => {
  expect((await runProgram(["permissions", what, "-o", format])).stdout).toMatch(line);
});

it("validate refuses a second config, and takes one beside CONFIG_FILE", async () => {
  const options = {
    config: "labels: 3",
    files: { a: "labels: 3", b: "labelerConfig: { gate: {} }" },
  };
  expect(await runProgram(["validate", "-c", "a", "-c", "b"], options)).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("reads one config"),
  });
  expect(await runProgram(["validate", "-c", "b"], options)).toMatchObject({ code: 0 });
});

describe("files as people save them", () => {
  const clean = {
    ...snapshotOf([{ tags: { Team: "a" } }, { spot: true }]),
    "c.yaml":
      "labels:\n  - name: team\n    expr: |\n      tags.Team\n  - name: v\n    value: 1.10\n",
  };
  const planOf = (save: (text: string) => NonNullable<ProgramOptions["stdin"]>) =>
    runOffline(["plan", "-c", "c.yaml"], {
      files: Object.fromEntries(Object.entries(clean).map(([name, text]) => [name, save(text)])),
    });

  it("give the same plan with a byte order mark, CRLF and trailing space", async () => {
    const { stdout } = await planOf((text) => text);
    expect(stdout).toContain("v=1.10");
    const saved = await planOf((text) => `\ufeff${text.replaceAll("\n", " \r\n")}\r\n`);
    expect(saved.stdout).toBe(stdout);
  });

  it("give the same plan as YAML, and as the AWS CLI's --query prints instances", async () => {
    const [nodes, aws] = [JSON.parse(clean["nodes.json"]), JSON.parse(clean["aws.json"])];
    const yaml = (value: unknown) =>
      stringify(value, { indentSeq: false, aliasDuplicateObjects: false });
    const { stdout } = await planOf((text) => text);
    for (const saved of [
      { "nodes.json": yaml(nodes), "aws.json": yaml(aws) },
      {
        "nodes.json": nodes.items.map(yaml).join("---\n"),
        "aws.json": JSON.stringify(aws.Reservations[0].Instances),
      },
    ])
      expect(
        await runOffline(["plan", "-c", "c.yaml"], { files: { ...clean, ...saved } }),
      ).toMatchObject({ stdout, stderr: "" });
  });

  it("are refused by name where they are UTF-16", async () => {
    const { code, stderr } = await planOf((text) => Buffer.from(`\ufeff${text}`, "utf16le"));
    expect({ code, stderr }).toEqual({ code: 2, stderr: expect.stringMatching(/c.yaml.*UTF-8/) });
  });

  it.each([
    ["nodes.json", "NAME STATUS\nip-1 Ready\n", "kubectl get nodes -o json"],
    ["nodes.json", clean["aws.json"], "kubectl get nodes -o json"],
    ["nodes.json", clean["nodes.json"].replaceAll('"Node"', '"Pod"'), "lists no nodes"],
    ["nodes.json", clean["nodes.json"].replace('"Node"', '"Service"'), "items[0].kind"],
    [
      "nodes.json",
      "```json\n" + clean["nodes.json"],
      'neither JSON nor YAML at the line "```json"',
    ],
    ["nodes.json", clean["nodes.json"].slice(0, -9), "cut off"],
    ["nodes.json", "", "it is empty"],
    ["aws.json", clean["nodes.json"], "no Reservations"],
    ["aws.json", clean["aws.json"].slice(0, 500), "describe-instances"],
  ])("are refused where %s is something else", async (name, content, hint) => {
    const { code, stderr } = await runOffline(["plan"], { files: { ...clean, [name]: content } });
    expect({ code, stderr }).toEqual({ code: 2, stderr: expect.stringContaining(hint) });
  });
});

describe("on a 96 MiB heap", () => {
  const env = { NODE_OPTIONS: "--max-old-space-size=96" };
  const laughs = Array.from({ length: 9 }, (_, n) => `- &a${n + 1} [${`*a${n},`.repeat(9)}]\n`);

  it.each([
    ["size", "#".repeat(300_000), "limit of 256 KiB"],
    ["aliases", `- &a0 x\n${laughs.join("")}`, "aliases expanded"],
    ["nesting", `${"[".repeat(20_000)}${"]".repeat(20_000)}`, "nest only 20 deep"],
    ["tokens", "[".repeat(250_000), "YAML tokens"],
    ["tokens, but only just", `a: [${",".repeat(49_000)}]`, "Unexpected ,"],
    ["entries", `labels: [${"{ name: a },".repeat(1001)}]`, "1000 entries"],
    [
      "expressions",
      `labels: [&e { name: a, expr: "size([${"1,".repeat(2000)}])" }${", *e".repeat(900)}]`,
      "all expressions together",
    ],
  ])("a config past the limit on %s is refused", async (_, config, message) => {
    const { code, stdout, stderr } = await runProgram(["validate"], { config, env });
    expect(stdout + stderr).toContain(message);
    expect(code).toBe(2);
  });

  it.each(["--nodes", "--instances"])("a %s file past the limit is refused", async (flag) => {
    const scratch = scratchDirectory();
    const sparse = join(scratch.path, "huge.json");
    writeFileSync(sparse, "");
    truncateSync(sparse, 9 * 1024 ** 3);
    const paths = { "--nodes": "nodes.json", "--instances": "aws.json", [flag]: sparse };
    const { code, stderr } = await runProgram(["plan", ...Object.entries(paths).flat()], {
      files: snapshotOf([{}]),
      env,
    }).finally(() => scratch.remove());
    expect({ code, stderr }).toEqual({
      code: 2,
      stderr: expect.stringContaining("limit of 8 GiB"),
    });
  });
});
