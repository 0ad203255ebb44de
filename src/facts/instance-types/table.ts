import { INSTANCE_TYPE_NAME } from "./name.ts";
import { ROWS } from "./table.generated.ts";

export interface InstanceTypeLimits {
  /** Network interfaces on the default network card, the only one that pods use. */
  interfaces: number;
  addressesPerInterface: number;
  /** Absent where the table's sources give no size. */
  vcpus?: number;
  memoryMiB?: number;
  /** Whether interfaces can hold /28 prefixes: Nitro and bare-metal types. */
  prefixes: boolean;
  /** Whether it can attach a trunk interface, which security groups for pods need. Absent if not known. */
  trunking?: boolean;
}

/** All that pod limits and reservations depend on. */
export interface InstanceType extends InstanceTypeLimits {
  name: string;
}

/** Searches the table's text in place, so that importing it builds no objects. */
export function instanceTypeLimits(name: string): InstanceTypeLimits | undefined {
  const start = INSTANCE_TYPE_NAME.test(name) ? ROWS.indexOf(`\n${name} `) : -1;
  if (start < 0) return undefined;
  const row = ROWS.slice(start + 1, ROWS.indexOf("\n", start + 1));
  const [, interfaces, addresses, vcpus, memoryMiB, features = ""] = row.split(" ");
  return {
    interfaces: Number(interfaces),
    addressesPerInterface: Number(addresses),
    vcpus: Number(vcpus) || undefined,
    memoryMiB: Number(memoryMiB) || undefined,
    prefixes: features.includes("p"),
    trunking: features.includes("?") ? undefined : features.includes("t"),
  };
}

export function builtInType(name: string): InstanceType | undefined {
  const limits = instanceTypeLimits(name);
  return limits && { ...limits, name };
}

/** The inverse of `instanceTypeLimits`, for the script that writes the table. */
export function formatRow(name: string, limits: InstanceTypeLimits): string {
  const trunking = limits.trunking === undefined ? "?" : limits.trunking ? "t" : "";
  const features = `${limits.prefixes ? "p" : ""}${trunking}` || "-";
  const { interfaces, addressesPerInterface, vcpus = "-", memoryMiB = "-" } = limits;
  return [name, interfaces, addressesPerInterface, vcpus, memoryMiB, features].join(" ");
}
