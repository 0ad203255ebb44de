import { describe, expect, it } from "vitest";
import type { Scope } from "../../model/policy.ts";
import { compileExpression, type Role } from "./compile.ts";

const scope: Scope = {
  sources: {
    instance: {
      InstanceType: "g5.xlarge",
      LaunchTime: "2026-01-15T08:30:00Z",
      Placement: { AvailabilityZone: "us-east-1a" },
      SecurityGroups: [{ GroupId: "sg-1" }, { GroupId: "sg-2" }],
    },
    instanceType: {
      MemoryInfo: { SizeInMiB: 16384 },
      ProcessorInfo: { SustainedClockSpeedInGhz: 3.5 },
      GpuInfo: { Gpus: [{ Name: "A10G", Count: 1 }] },
    },
  },
  tags: { Team: "Data", Zero: "0", ["__proto__"]: "odd" },
  node: { name: "node-1", labels: { pool: "a" }, annotations: {}, info: {} },
  capacityType: "SPOT",
  cluster: undefined,
  machine: { type: "g5.xlarge", isWindows: false },
};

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
  ])("%s lacks a key, and so sets nothing", (source) => {
    expect(outcomeOf(source).kind).toBe("unset");
  });

  it.each([
    'int(tags["Team"])',
    '1 / int(tags["Zero"])',
    'tags["Team"] + 1',
    'tags["Team"].substring(10)',
    'tags["Cost"] == "x" || int(tags["Team"]) > 0',
    '(tags["Cost"] == "x" || int(tags["Team"]) > 0) && tags["Other"] == "y"',
    'tags["Team"].split("a")',
  ])("%s is an error", (source) => {
    expect(outcomeOf(source)).toMatchObject({ kind: "invalid", reason: "expression-error" });
  });

  it("takes only true or false from a condition", () => {
    expect(outcomeOf('capacityType == "SPOT"', "when").kind).toBe("value");
    expect(outcomeOf('capacityType != "SPOT"', "when").kind).toBe("unset");
    expect(outcomeOf('tags["Team"].trim()', "when").kind).toBe("invalid");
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
    ["1 +", "of the expression"],
    [`"${"a".repeat(5000)}"`, "4096 characters"],
    [`${"[".repeat(2000)}${"]".repeat(2000)}`, "nest"],
    [`1${"+1".repeat(200)}`, "nest"],
    [`${"(".repeat(40)}1 +`, "of the expression"],
    [`${"size([{1:".repeat(15)}1 +`, "of the expression"],
  ])("refuses case %#", (source, message) => {
    expect(compileExpression(source, "expr")).toEqual([expect.stringContaining(message)]);
  });

  it("reports every problem of an expression", () => {
    expect(compileExpression("instance.Imageid + spot.Price", "expr")).toHaveLength(2);
  });

  it.each([
    ['"text"', {}],
    ["node.name", {}],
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
    ["[node][0].labels.a", { labels: "all", annotations: "all", nodeInfo: "all" }],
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

  it("leaves room for loops over as many tags as EC2 allows", () => {
    const tags = Object.fromEntries(
      Array.from({ length: 50 }, (_, index) => [`example.com/key-${index}`, "v".repeat(256)]),
    );
    const source =
      'size(tags.filter(k, k.matches("^example.*[0-9]$")).map(k, tags[k].upperAscii()))';
    expect(compiled(source).evaluate({ ...scope, tags })).toEqual({ kind: "value", value: "50" });
  });
});
