import { readFileSync } from "node:fs";
import { afterEach, describe, expect, it, vi } from "vitest";
import { CEL_CASES, FAILS } from "../../../test/support/cel-cases.ts";
import { SCOPE as scope } from "../../../test/support/cel-scope.ts";
import { VARIABLE_SHAPES } from "../../facts/sources/index.ts";
import { compileExpression, type Role } from "./compile.ts";

function compiled(source: string, role: Role = "expr") {
  const result = compileExpression(source, role);
  if (Array.isArray(result)) throw new Error(result.join("\n"));
  return result;
}
const outcomeOf = (source: string, role?: Role) => compiled(source, role).evaluate(scope);

describe("evaluation", () => {
  it.each([
    ['tags["Team"].lowerAscii()', "data"],
    ['tags["__proto__"]', "odd"],
    ["instanceType.MemoryInfo.SizeInMiB / 1024", "16"],
    ["instanceType.ProcessorInfo.SustainedClockSpeedInGhz", "3.5"],
    ["instanceType.GpuInfo.Gpus[0].Name", "A10G"],
    ["has(instanceType.GpuInfo)", "true"],
    ["has(spot.SpotPrice)", "false"],
    ["instance.LaunchTime", "2026-01-15T08:30:00Z"],
    ["instance.LaunchTime.getFullYear()", "2026"],
    ['instance.SecurityGroups.map(group, group.GroupId).join("_")', "sg-1_sg-2"],
    ['"Cost" in tags ? tags["Cost"] : "none"', "none"],
    ['instance.InstanceType.matches("^g\\\\d")', "true"],
    ['instance.InstanceType.split(".")[0]', "g5"],
    ['"a-b-c".split("-", 2)[1]', "b-c"],
    ['"a-b-c".replace("-", "$&")', "a$&b$&c"],
    ['"a-b-c".replace("-", "_", 1)', "a_b-c"],
    ['"a-b-c".replace("-", "_", -1)', "a_b_c"],
    ['"ab".replace("", "", 9223372036854775807)', "ab"],
    ['"%s-%d".format([node.name, 2])', "node-1-2"],
    ['tags["Cost"] == "x" || true', "true"],
    ['tags[?"Team"].orValue("x")', "Data"],
    ['tags[?"Cost"].orValue("x")', "x"],
    ['tags[?"Team"]', "Data"],
    ['tags[?"Team"].orValue(tags["Cost"])', "Data"],
    ['instance.?IamInstanceProfile.Arn.orValue("none")', "none"],
    ["instanceType.?GpuInfo.Gpus[0].Count.orValue(0) + 1", "2"],
    ["instance.SecurityGroups.last().GroupId", "sg-2"],
    ["tags.`eks.example/a-b`", "quoted"],
    ['subnet.tags["Tier"] + node.info.osImage', "privateBottlerocket OS"],
    ["has(nodeGroup.tags)", "false"],
    ['"a😀b".reverse()', "b😀a"],
    ['"%.0f %.0f %.2f %.1f %e".format([0.5, 1.5, 2.675, 3, 0.00125])', "0 2 2.67 3.0 1.250000e-03"],
    ['"%s %s".format([1e21, {"a": 1e-7, "B": 2}])', "1000000000000000000000 {B: 2, a: 0.0000001}"],
    ["tags.map(key, key)[0]", "Empty"],
  ])("%s gives %s", (source, value) => {
    expect(outcomeOf(source)).toEqual({ kind: "value", value });
  });

  it.each([
    'tags["Cost"]',
    "tags.constructor",
    'tags["Cost"].lowerAscii() + "x"',
    "spot.SpotPrice",
    "instance.Placement.PartitionNumber + 1",
    "instance.SecurityGroups[2].GroupId",
    'node.labels["zone"] == "a" && tags["Cost"] == "b"',
    'cluster + "-x"',
    "null",
    'tags[?"Cost"]',
    'tags[?"Cost"].value()',
    'nodeGroup.tags["Owner"]',
  ])("%s lacks a key, and so sets nothing", (source) => {
    expect(outcomeOf(source).kind).toBe("unset");
  });

  it.each([
    'int(tags["Team"])',
    '1 / int(tags["Zero"])',
    'int(tags["Empty"])',
    'double(tags["Empty"])',
    'dyn(tags["Team"]) + 1',
    'dyn(tags["Team"]).field',
    '(tags["Cost"] == "x" || dyn(tags["Team"]) > 0) && tags["Other"] == "y"',
    'tags["Team"].substring(10)',
    'tags["Cost"] == "x" || int(tags["Team"]) > 0',
    '(tags["Cost"] == "x" || int(tags["Team"]) > 0) && tags["Other"] == "y"',
    'dyn(tags["Team"].split("a"))',
  ])("%s is an error", (source) => {
    expect(outcomeOf(source)).toMatchObject({ kind: "invalid", reason: "expression-error" });
  });

  it.each([
    ['tags["team"].lowerAscii()', 'tags["team"] is absent'],
    ['node.labels["a/b"]', 'node.labels["a/b"] is absent'],
    ['nodeGroup.tags["Owner"]', "nodeGroup.tags is absent"],
    ["instance.SecurityGroups[2].GroupId", "instance.SecurityGroups[2] is absent"],
    ["tags[node.labels.pool]", '"a" is absent'],
    ['node.name.split(".")[1]', "the list has no item 1"],
  ])("names what %s lacks", (source, message) => {
    expect(outcomeOf(source)).toEqual({ kind: "unset", message });
  });

  it("takes only true or false from a condition", () => {
    expect(outcomeOf('capacityType == "SPOT"', "when").kind).toBe("value");
    expect(outcomeOf('capacityType != "SPOT"', "when").kind).toBe("unset");
    expect(outcomeOf('dyn(tags["Team"])', "when").kind).toBe("invalid");
  });
});

describe.each(["UTC", "America/New_York", "Europe/Berlin"])("on a host in %s", (zone) => {
  afterEach(() => vi.unstubAllEnvs());

  it("gives what cel-go gives", () => {
    vi.stubEnv("TZ", zone);
    for (const [source, text] of CEL_CASES) {
      const outcome = outcomeOf(`string(${source})`);
      expect.soft(outcome.kind === "value" ? outcome.value : FAILS, source).toBe(text);
    }
  });
});

describe("checks at load", () => {
  it.each([
    ["instance.ImageID", 'did you mean "ImageId"'],
    ['instance["Placement"].Zone', 'no field "Zone"'],
    ["instanceType.GpuInfo.Gpus.exists(gpu, gpu.Nmae == 'T4')", 'did you mean "Name"'],
    ["has(instanceType.GPUInfo)", 'did you mean "GpuInfo"'],
    ["instance.spot.SpotPrice", "the spot request is spot"],
    ["node.lables", 'did you mean "labels"'],
    ["subnet.AvailableIpAddressCount", "would never settle"],
    ["tag.Team", 'did you mean "tags"'],
    ["production", "text needs quotes"],
    ["node.name.lowerASCII()", 'did you mean "lowerAscii"'],
    ["instance.SecurityGroups", "one value"],
    ['capacityType == "spot"', 'did you mean "SPOT"'],
    ['instanceType.VCpuInfo.DefaultVCpus == "8"', "a number is never equal to text"],
    ['tags["Gpu"] == true', "text is never equal to a boolean"],
    ['node.name.matches("(")', "missing closing"],
    ['node.name.matches(tags["Team"])', "written out"],
    [`node.name.matches("${"a{1000}".repeat(3)}")`, "repeats written out"],
    ['node.name.matches("((abcdef){30}){30}")', "repeats written out"],
    ['instance.CpuOptions.CoreCount > "8"', "there is no int > string"],
    ['"n-" + instance.CpuOptions.CoreCount', "there is no string + int; convert one side"],
    ["instance.CpuOptions.CoreCount * 1.5", "double(...)"],
    ['capacityType in ["spot"]', 'did you mean "SPOT"'],
    ['instance.CpuOptions.CoreCount in ["8", "16"]', "a number is never equal to text"],
    ['"a" in node.name', "there is no string in string"],
    ['instance.InstanceType.split(".")', "not a list"],
    ["instance.SecurityGroups.filter(g, true)[0].GroupID", 'did you mean "GroupId"'],
    ["instance.LaunchTime.lowerAscii()", "there is no timestamp.lowerAscii()"],
    ['node.name.split(".", "x")', "there is no string.split(string, string)"],
    ["node.name[0]", "follows a single value"],
    ["tags[0]", "takes text as its key"],
    ['node.name ? "a" : "b"', "a condition must be true or false"],
    ["node.name.exists(c, true)", "a loop takes a list or a map"],
    ['tags[?"Team"] == "x"', "orValue"],
    ['tags["Team"].orValue("x")', 'tags[?"Team"]'],
    ["instance.?ImageID", 'did you mean "ImageId"'],
    ["node.info.OSImage", 'did you mean "osImage"'],
    ['instance.LaunchTime + duration("1d")', "the largest unit is h"],
    ['instance.LaunchTime.getHours("Mars/Base")', "time zone"],
    ["1 +", "of the expression"],
    [`"${"a".repeat(5000)}"`, "4096 characters"],
    [`${"[".repeat(2000)}${"]".repeat(2000)}`, "nest"],
    [`1${"+1".repeat(200)}`, "nest"],
    [`${"(".repeat(40)}1 +`, "of the expression"],
    [`${"size([{1:".repeat(15)}1 +`, "of the expression"],
  ])("refuses case %#", (source, message) => {
    expect(compileExpression(source, "expr")).toEqual([expect.stringContaining(message)]);
  });

  it.each([
    'capacityType == "SPOT" && instance.CpuOptions.CoreCount > "8"',
    'instanceType.GpuInfo.Gpus.exists(gpu, gpu.Count > "1")',
    'tags["Team"].trim()',
    'instance.InstanceType.split(".")[0] == 5',
  ])("refuses the condition %s, which can never hold", (source) => {
    expect(compileExpression(source, "when")).toHaveLength(1);
  });

  it.each([
    'capacityType == "SPOT" || instance.CpuOptions.CoreCount > "8"',
    'capacityType == "SPOT" ? true : "n-" + 1 == "n-1"',
    'capacityType in ["spot", "SPOT"]',
    'instance.InstanceType.split(".")[0] != 5',
    "!instance.SecurityGroups.all(group, false && group.GroupId > 1)",
  ])("only warns of %s, which holds on some nodes", (source) => {
    expect(compiled(source, "when").warnings).toHaveLength(1);
    expect(outcomeOf(source, "when").kind).toBe("value");
  });

  it.each([
    'capacityType == "SPOT" ? 1 : "none"',
    'capacityType == "SPOT" ? "spot" : null',
    '[1, "a"][1] + "b"',
    "instanceType.MemoryInfo.SizeInMiB > 1.5",
    "instanceType.MemoryInfo.SizeInMiB == 16384.0",
    'tags["Team"] != null',
    '["x"].exists(capacityType, capacityType == "x")',
    "type(instance.LaunchTime) == google.protobuf.Timestamp",
    "(instance.LaunchTime - timestamp(0)).seconds",
  ])("takes %s, which works although its types are loose", (source) => {
    expect(compiled(source).warnings).toEqual([]);
    expect(outcomeOf(source).kind).toBe("value");
  });

  it.each(Object.keys(VARIABLE_SHAPES))("has a variable for the source %s", (name) => {
    expect(compiled(`size(${name})`).reads).toEqual({ [name]: "all" });
    expect(compileExpression(`${name}.Nonesuch`, "expr")).toEqual([
      expect.stringContaining('no field "Nonesuch"'),
    ]);
  });

  it("reports every problem of an expression", () => {
    expect(compileExpression("instance.Imageid + spot.Price", "expr")).toHaveLength(2);
  });

  it.each([
    ['"text"', {}],
    ["node.name", { nodeName: "all" }],
    ["capacityType", { instance: new Set() }],
    ["cluster", { cluster: "all" }],
    [
      "instance.Placement.Tenancy + spot.Type",
      { instance: new Set(["Placement"]), spot: new Set(["Type"]) },
    ],
    ["has(instanceType.GpuInfo)", { instanceType: new Set(["GpuInfo"]) }],
    ['"a" in tags ? tags.b : tags["c"]', { tags: new Set(["a", "b", "c"]) }],
    ['tags[node.labels["key"]]', { tags: "all", labels: new Set(["key"]) }],
    ['tags.exists(key, key == "a")', { tags: "all" }],
    ["[1].exists(tags, tags == 1)", {}],
    ["[node][0].labels.a", { labels: "all", annotations: "all", nodeInfo: "all", nodeName: "all" }],
    ['tags[?"a"].or(node.?labels.b)', { tags: new Set(["a"]), labels: new Set(["b"]) }],
    [
      "subnet.tags.a + node.info.osImage",
      { subnet: new Set(["tags"]), nodeInfo: new Set(["osImage"]) },
    ],
    ["(true ? instance : spot).Type", { instance: "all", spot: "all" }],
  ])("knows what %s reads", (source, reads) => {
    expect(compiled(source).reads).toEqual(reads);
  });
});

describe("the bound on cost", () => {
  const nest = (times: number, seed: string, wrap: (inner: string) => string): string =>
    times === 0 ? seed : wrap(nest(times - 1, seed, wrap));
  const thousand = `"${"a".repeat(1000)}".split("")`;
  const doubled = (seed: string, twice: string) => `[${seed}]${`.map(x, ${twice})`.repeat(40)}`;

  it.each([
    ["loops in loops", nest(12, "true", (body) => `[1,2,3,4,5,6,7,8].all(x, ${body})`)],
    ["a loop whose error is swallowed", `${thousand}.all(x, ${thousand}.all(y, true)) || true`],
    ["a long body", `${thousand}.all(x, ${Array(90).fill("tags.a").join("||")} || true)`],
    ["loops left early", `[${thousand}].all(l, l.all(x, l.exists(y, true)))`],
    ["doubled text", `${doubled('"a"', "x + x")}[0]`],
    ["doubled bytes", `size(${doubled('b"a"', "x + x")}[0])`],
    ["a doubled list", `size(${doubled("[1]", "x + x")}[0])`],
    ["a shared tree", `${doubled("1", "[x, x]")}.all(x, x == x)`],
    [
      "a long key in a shared map",
      `size([{"${"k".repeat(3000)}": 1}]${".map(x, [x, x])".repeat(8)})`,
    ],
    ["a tree of optionals", `${doubled("1", "optional.of([x, x])")}.all(x, x == x)`],
    ["a tree built by optMap", `optional.of(1)${".optMap(x, [x, x])".repeat(20)}.hasValue()`],
    ["a shared map", `"%s".format(${doubled("1", "{1: x, 2: x}")})`],
    ["quotes in quotes", nest(40, '"a"', (text) => `strings.quote(${text})`)],
    ["replacements", nest(10, '"aaaa"', (text) => `${text}.replace("a", "aaaaaaaaaaaaaaaa")`)],
    ["a wide join", `${thousand}.join("${"b".repeat(2000)}")`],
    ["searches of a list", `[${thousand}].all(l, l.all(x, !("b" in l)))`],
    ["time zones", `${thousand}.all(x, instance.LaunchTime.getHours("Asia/Tokyo") > 0)`],
    ["number formats", `${thousand}.all(x, "%.9f".format([1.0]) != "")`],
    ["a wide pattern", `"${"a".repeat(3000)}".matches("(a?){100}b")`],
  ])("stops %s", (_, source) => {
    expect(outcomeOf(source)).toMatchObject({
      reason: "expression-error",
      message: expect.stringContaining("limit of"),
    });
    expect(outcomeOf("1 + 1")).toEqual({ kind: "value", value: "2" });
  });

  it("evaluates each link of a chain of fallbacks once", () => {
    expect(outcomeOf(`tags.?a${".or(tags.?b)".repeat(80)}.orValue("x")`)).toEqual({
      kind: "value",
      value: "x",
    });
  });

  it("leaves room for loops over as many tags as EC2 allows", () => {
    const tags = Object.fromEntries(
      Array.from({ length: 50 }, (_, index) => [`example.com/key-${index}`, "v".repeat(256)]),
    );
    const source =
      'size(tags.filter(k, k.matches("^example.*[0-9]$")).map(k, tags[k].upperAscii()))';
    expect(compiled(source).evaluate({ ...scope, tags })).toEqual({ kind: "value", value: "50" });
  });
});

describe("the manual", () => {
  const manual = readFileSync(new URL("../../../docs/cel.md", import.meta.url), "utf8");
  const rowsAfter = (header: string) => {
    const [table] = manual.slice(manual.search(new RegExp(`^\\| ${header} `, "m"))).split("\n\n");
    const rows = table.split("\n").slice(2);
    return rows.map((row) =>
      row
        .split(/ *\| */)
        .slice(1, 3)
        .map((cell) => cell.replaceAll("`", "")),
    );
  };

  it.each(rowsAfter("To get"))("has a sound expression for: %s", (_, source) => {
    expect(compiled(source).warnings).toEqual([]);
  });

  it.each(rowsAfter("Expression"))("gives the message for %s", (source, message) => {
    expect(compileExpression(source, "expr")).toEqual([expect.stringContaining(message)]);
  });
});
