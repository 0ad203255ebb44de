import { readdirSync, readFileSync } from "node:fs";
import { Ajv } from "ajv";
import { describe, expect, it } from "vitest";
import { parse } from "yaml";
import { policyOf } from "../../../test/support/planning.ts";
import { SOURCES } from "../../facts/sources/index.ts";
import { runRuleTest } from "../../plan/rule-test.ts";
import { parseRuleTests } from "./rule-tests.ts";

const pathOf = (path: string) => new URL(`../../../${path}`, import.meta.url);
const read = (path: string) => readFileSync(pathOf(path), "utf8");
const schema = JSON.parse(read("schema/tests.schema.json"));
const fitsSchema = new Ajv({ allowUnionTypes: true, validateFormats: false }).compile(schema);

async function run(config: string, tests: string) {
  const policy = await policyOf(config);
  return parseRuleTests("a.test.yaml", tests).flatMap((test) => runRuleTest(policy, test));
}
const one = (test: string) => `tests:\n  - { name: a, ${test} }`;

const examples = readdirSync(pathOf("examples")).filter((file) => file.endsWith(".yaml"));

it.each(examples)(
  "the example %s has tests that pass and fit the editor's schema",
  async (file) => {
    const tests = read(`examples/tests/${file.replace(".yaml", ".test.yaml")}`);
    expect(await run(read(`examples/${file}`), tests)).toEqual([]);
    fitsSchema(parse(tests));
    expect(fitsSchema.errors).toBeNull();
  },
);

describe("a test's facts", () => {
  it("can come from every source", () => {
    expect(Object.keys(schema.properties.tests.items.properties)).toEqual(
      expect.arrayContaining(SOURCES.map(({ name }) => name)),
    );
  });

  it.each([
    ["instance: { CpuOptions: { CoreCount: 4.0 } }", "instance.CpuOptions.CoreCount + 1", "5"],
    ["instance: { EbsOptimized: yes }", "!instance.EbsOptimized", "false"],
    ["instance: { LaunchTime: 2026-03-01T23:30:00-02:00 }", "instance.LaunchTime.getDate()", "2"],
    ["instance: { Tags: [{ Key: A, Value: b }] }, tags: { C: d }", "tags.A + tags.C", "bd"],
    ["tags: { Version: 1.10, Code: 007 }", "tags.Version + tags.Code", "1.10007"],
    ["spot: { SpotPrice: 0.10 }", "spot.SpotPrice", "0.10"],
    [
      "instanceType: { ProcessorInfo: { SustainedClockSpeedInGhz: 3.5 } }",
      "instanceType.ProcessorInfo.SustainedClockSpeedInGhz * 2.0",
      "7",
    ],
    ["subnet: { tags: { Tier: private } }", "subnet.tags.Tier", "private"],
    ["image: { Name: al2023 }", "image.Name", "al2023"],
    ["nodeGroup: { tags: { Owner: ml } }", "nodeGroup.tags.Owner", "ml"],
    ["tags: {}", "has(nodeGroup.tags)", "false"],
    ["node: { info: { osImage: Bottlerocket } }", "node.info.osImage", "Bottlerocket"],
    [
      "instance: { Placement: { AvailabilityZone: us-west-2-lax-1a } }",
      'node.labels["topology.kubernetes.io/region"]',
      "us-west-2",
    ],
  ])("%s reach %s", async (facts, expr, actual) => {
    const config = `labels: [{ name: a, expr: '${expr}' }]`;
    const mismatches = await run(config, one(`${facts}, expect: { labels: { a: null } }`));
    expect(mismatches).toMatchObject([{ actual }]);
  });
});

describe("a failure shows what was expected, what happened and why", () => {
  const config = `
labels:
  - { name: team, expr: tags.Team }
  - { name: size, expr: int(tags.Size) }
annotations: [{ name: note, value: hello }]
taints: [{ name: gpu, expr: int(tags.Gpus), effect: NoSchedule }]
ec2_tags: [{ name: Cost, value: a, resources: [volumes] }]
gate: { open_after: 10m }
node_selector: "!unmanaged"`;

  it.each([
    ["expect: { labels: { team: ml } }", ["label team", "ml", null, "line 3: tags.Team is absent"]],
    [
      "tags: { Team: web }, expect: { labels: { team: null } }",
      ["label team", null, "web", 'line 3: gives "web"'],
    ],
    [
      'tags: { Size: "" }, expect: { labels: { size: 0 } }',
      ["label size", "0", null, 'line 4: "" is not an int (expression-error)'],
    ],
    ["expect: { labels: { other: x } }", ["label other", "x", null, "no rule sets it"]],
    [
      "expect: { annotations: { note: bye } }",
      ["annotation note", "bye", "hello", 'line 5: gives "hello"'],
    ],
    [
      "tags: { Gpus: 1 }, expect: { taints: [] }",
      ["taint gpu:NoSchedule", null, "gpu=1:NoSchedule", 'line 6: gives "1"'],
    ],
    [
      "tags: { Gpus: x }, expect: { gate: open }",
      ["gate", "open", "held", expect.stringContaining('(line 6): "x" is not an int')],
    ],
    ["tags: { Gpus: x }, node: { age: 10m }, expect: { gate: held }", ["gate", "held", "open"]],
    [
      "volumes: { tags: { Cost: b } }, expect: { ec2_tags: { volumes: { Cost: a } } }",
      ["volume tag Cost", "a", "b", expect.stringContaining("foreign-tag")],
    ],
    ["tags: { Size: x }, expect: { skips: [] }", ["skips", null, "expression-error"]],
    [
      "tags: { Team: ml }, node: { labels: { unmanaged: x } }, expect: { labels: { team: ml } }",
      ["label team", "ml", null, "the node is outside node_selector"],
    ],
  ])("%s", async (test, [subject, expected, actual, ...causes]) => {
    expect(await run(config, one(test))).toEqual([
      { subject, expected, actual, because: expect.arrayContaining(causes) },
    ]);
  });
});

describe("a test file", () => {
  it.each([
    ["", "holds no test"],
    ["# soon\n---\n", "holds no test"],
    ["tests: []", "holds no test"],
    ["test: [{ name: a }]", '1:1: error: unknown key "test"; did you mean "tests"?'],
    ["- name: a", "the file: expected a map"],
    ["tests: [{ expect: { gate: open } }]", '"name" is required'],
    [one("tags: { a: b }"), '"expect" is required'],
    [one("expect: { labels: {} }"), "2:5: error: this test expects nothing"],
    [one("expect: { lables: { a: b } }"), 'did you mean "labels"'],
    [one("expect: { gate: closed }"), "expected one of open, held"],
    [one("expect: { taints: [gpu] }"), "expected a taint such as"],
    [one("expect: { skips: [would-evic] }"), 'did you mean "would-evict"'],
    [one("expect: { gate: open, taints: ~ }"), "write [] for none"],
    [one("tags: { a: ~ }, expect: { gate: open }"), 'write "" for an empty one'],
    [one("node: { labels: { a: ~ } }, expect: { gate: open }"), 'write "" for an empty one'],
    [one("tags: [a], expect: { gate: open }"), "expected a map"],
    [one("instance: { ImageID: a }, expect: { gate: open }"), 'did you mean "ImageId"'],
    [one("instance: { InstanceId: web }, expect: { gate: open }"), "expected an id"],
    [one("instance: { LaunchTime: 1/2/26 }, expect: { gate: open }"), "expected a time"],
    [one("instance: { AmiLaunchIndex: two }, expect: { gate: open }"), "a whole number"],
    [`${one("expect: { gate: open }")}\n---\ntests: []`, "only the first YAML document"],
    [`tests: [${"a,".repeat(300_000)}]`, "the limit of 500000 YAML tokens"],
  ])("is refused with the cause, case %#", (text, message) => {
    expect(() => parseRuleTests("a.test.yaml", text)).toThrow(message);
  });

  const clean = `tests:
  - name: a
    tags: { Team: ml }
    expect:
      labels: { team: ml, other: null }
      taints: ["gpu=true:NoSchedule"]
      gate: open
`;
  it.each([
    ["CRLF", clean.replaceAll("\n", "\r\n")],
    ["JSON", JSON.stringify(parse(clean))],
    ["an empty entry", `${clean}  -\n`],
    [
      "other case and spacing",
      clean.replace("open", "Open").replace(":NoSchedule", " : NO_SCHEDULE"),
    ],
    ["another spelling of null", clean.replace("null", "~")],
    ["a merge key", clean.replace("team: ml, other: null", "team: ml, <<: { other: null }")],
  ])("reads the same with %s", (_, text) => {
    const content = (file: string) =>
      parseRuleTests("a", file).map(({ line, column, ...rest }) => rest);
    expect(content(text)).toEqual(content(clean));
  });
});
