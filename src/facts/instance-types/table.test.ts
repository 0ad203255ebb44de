import { execFileSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { describedType, parseLimitsGo } from "./sources.ts";
import { instanceTypeLimits } from "./table.ts";

const entry = (name, hypervisor, metal, cards) => `	"${name}": {
		Interface:               ${cards.reduce((sum, count) => sum + count)},
		IPv4PerInterface:        50,
		IsTrunkingCompatible:    ${hypervisor !== "xen"},
		BranchInterface:         120,
		DefaultNetworkCardIndex: ${cards.length - 1},
		NetworkCards: []NetworkCard{
${cards.map((count, index) => `\t\t\t{\n\t\t\t\tMaximumNetworkInterfaces: ${count},\n\t\t\t\tNetworkCardIndex:         ${index},\n\t\t\t},\n`).join("\n")}		},
		Hypervisor:  "${hypervisor}",
		IsBareMetal: ${metal},
	},
`;

const LIMITS_GO = `package vpc\n\nvar Limits = map[string]*VPCLimits{\n${entry("z1.cards", "nitro", false, [4, 2])}${entry("z1.metal", "", true, [15])}${entry("y1.old", "xen", false, [8])}}\n`;

test("looks up whole names only", () => {
  expect(instanceTypeLimits("m5.large")).toEqual({
    interfaces: 3,
    addressesPerInterface: 10,
    vcpus: 2,
    memoryMiB: 8192,
    prefixes: true,
    trunking: true,
  });
  expect(instanceTypeLimits("m9g.large")).toEqual({
    interfaces: 3,
    addressesPerInterface: 20,
    prefixes: true,
  });
  expect(instanceTypeLimits("t3.medium").trunking).toBe(false);
  for (const name of ["", "5.large", "m5.larg", "m5.large 3", "constructor"]) {
    expect(instanceTypeLimits(name)).toBeUndefined();
  }
});

test("the refresh script joins limits.go with sizes, counting only the default card", () => {
  const directory = mkdtempSync(join(tmpdir(), "instance-types-"));
  onTestFinished(() => rmSync(directory, { recursive: true }));
  const [limits, info, sizes, out] = ["limits.go", "info.jsonl", "sizes.json", "out.ts"].map(
    (name) => join(directory, name),
  );
  writeFileSync(limits, LIMITS_GO);
  const infoOf = (instanceType) =>
    JSON.stringify({ instanceType, defaultMaxENIs: 3, ipv4AddressesPerInterface: 20 });
  writeFileSync(info, `${infoOf("z2.new")}\n${infoOf("y1.old")}\n`);
  const InstanceTypes = [
    { InstanceType: "z1.cards", VCpuInfo: { DefaultVCpus: 4 }, MemoryInfo: { SizeInMiB: 512 } },
  ];
  writeFileSync(sizes, JSON.stringify({ InstanceTypes }));
  const script = ["scripts/refresh-instance-types.ts"];
  execFileSync(
    process.execPath,
    [...script, "--limits", limits, "--info", info, "--sizes", sizes, "--out", out],
    {
      stdio: "pipe",
    },
  );
  expect(readFileSync(out, "utf8")).toContain(
    "`\ny1.old 8 50 - - -\nz1.cards 2 50 4 512 pt\nz1.metal 15 50 - - pt\nz2.new 3 20 - - p?\n`",
  );
});

test("a change of upstream's format is an error, not a wrong table", () => {
  expect(() => parseLimitsGo("404: Not Found")).toThrow(/no instance types/);
  expect(() => parseLimitsGo(LIMITS_GO.replace("IPv4PerInterface", "Addresses"))).toThrow(
    /z1.cards has no IPv4PerInterface/,
  );
});

test("DescribeInstanceTypes is read by the same rules", () => {
  const NetworkCards = [{ NetworkCardIndex: 0, MaximumNetworkInterfaces: 2 }];
  const NetworkInfo = { MaximumNetworkInterfaces: 64, Ipv4AddressesPerInterface: 50, NetworkCards };
  const info = {
    InstanceType: "z1.metal",
    BareMetal: true,
    NetworkInfo,
    VCpuInfo: { DefaultVCpus: 4 },
    MemoryInfo: { SizeInMiB: 512 },
  };
  expect(describedType(info)).toMatchObject({ interfaces: 2, prefixes: true });
  expect(describedType({ ...info, NetworkInfo: {} })).toBeUndefined();
});
