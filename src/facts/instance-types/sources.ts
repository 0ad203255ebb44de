/** Reads instance type limits from the three forms in which AWS publishes them. */
import type { InstanceTypeInfo } from "@aws-sdk/client-ec2";
import { INSTANCE_TYPE_NAME } from "./name.ts";
import type { InstanceType, InstanceTypeLimits } from "./table.ts";

const GO_ENTRY = /^\t"([^"]+)": \{$([^]*?)^\t\},$/gm;
/** Every other type that limits.go lacks is built on Nitro. */
const RETIRED_XEN_TYPE = /^(cr1|hs1)\./;
const GO_CARD = /MaximumNetworkInterfaces:\s*(\d+),\s*NetworkCardIndex:\s*(\d+)/g;

/** Parses limits.go of aws/amazon-vpc-resource-controller-k8s, which gives no sizes. */
export function parseLimitsGo(source: string): Map<string, InstanceTypeLimits> {
  const types = new Map<string, InstanceTypeLimits>();
  for (const [, name = "", body = ""] of source.matchAll(GO_ENTRY)) {
    const field = (key: string): string => {
      const value = new RegExp(String.raw`\b${key}:\s*"?([\w-]*)"?,`).exec(body)?.[1];
      if (value === undefined) throw new Error(`limits.go: ${name} has no ${key}`);
      return value;
    };
    if (!INSTANCE_TYPE_NAME.test(name)) throw new Error(`limits.go: bad type name "${name}"`);
    const defaultCard = field("DefaultNetworkCardIndex");
    const card = [...body.matchAll(GO_CARD)].find(([, , index]) => index === defaultCard);
    types.set(name, {
      interfaces: Number(card?.[1] ?? field("Interface")),
      addressesPerInterface: Number(field("IPv4PerInterface")),
      prefixes: field("Hypervisor") === "nitro" || field("IsBareMetal") === "true",
      trunking: field("IsTrunkingCompatible") === "true",
    });
  }
  if (types.size === 0) throw new Error("limits.go: found no instance types");
  return types;
}

/** Parses nodeadm's instance-info.jsonl, which is the newest list but has only network figures. */
export function parseInstanceInfo(source: string): Map<string, InstanceTypeLimits> {
  const types = new Map<string, InstanceTypeLimits>();
  for (const line of source.split("\n").filter((each) => each.trim())) {
    const { instanceType: name, defaultMaxENIs, ipv4AddressesPerInterface } = JSON.parse(line);
    if (!INSTANCE_TYPE_NAME.test(name) || !(defaultMaxENIs > 0 && ipv4AddressesPerInterface > 0)) {
      throw new Error(`instance-info.jsonl: cannot read ${line}`);
    }
    types.set(name, {
      interfaces: defaultMaxENIs,
      addressesPerInterface: ipv4AddressesPerInterface,
      prefixes: !RETIRED_XEN_TYPE.test(name),
    });
  }
  return types;
}

/** Reads one item of DescribeInstanceTypes. */
export function describedType(info: InstanceTypeInfo): InstanceType | undefined {
  const network = info.NetworkInfo;
  const card = network?.NetworkCards?.find(
    ({ NetworkCardIndex }) => NetworkCardIndex === (network.DefaultNetworkCardIndex ?? 0),
  );
  const name = info.InstanceType;
  const interfaces = card?.MaximumNetworkInterfaces ?? network?.MaximumNetworkInterfaces;
  const addressesPerInterface = network?.Ipv4AddressesPerInterface;
  const vcpus = info.VCpuInfo?.DefaultVCpus;
  const memoryMiB = info.MemoryInfo?.SizeInMiB;
  if (!name || !interfaces || !addressesPerInterface || !vcpus || !memoryMiB) return undefined;
  const prefixes = info.Hypervisor === "nitro" || info.BareMetal === true;
  return { name, interfaces, addressesPerInterface, vcpus, memoryMiB, prefixes };
}
