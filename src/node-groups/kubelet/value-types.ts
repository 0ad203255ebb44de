/** The types that kubelet settings have, and the checks that a kubelet makes of each. */
import { parseDuration } from "../../base/duration.ts";
import { parsePercentage, parseQuantity } from "../quantity.ts";

export type Value =
  string | number | boolean | readonly Value[] | { readonly [key: string]: Value };

export type ValueType =
  | { kind: "boolean" | "number" | "duration" | "quantity" | "threshold" | "cpus" }
  | { kind: "integer"; min: number; max: number }
  | { kind: "text"; options?: readonly string[] }
  | { kind: "list"; of: ValueType }
  /** `sign` joins a key to its value in a flag. */
  | { kind: "map"; of: ValueType; keys?: readonly string[]; sign?: "<" }
  | { kind: "record"; fields: Readonly<Record<string, ValueType>> };

const GO_DURATION = /^(0|[-+]?((\d+(\.\d*)?|\.\d+)(ns|us|µs|ms|s|m|h))+)$/;
const MAX_CPUS = 4096;

export function isMap(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** Whether a kubelet accepts `value`, as JSON, for a field of this type. */
export function fits(type: ValueType, value: unknown): value is Value {
  switch (type.kind) {
    case "boolean":
    case "number":
      return typeof value === type.kind;
    case "integer":
      return Number.isInteger(value) && Number(value) >= type.min && Number(value) <= type.max;
    case "list":
      return Array.isArray(value) && value.every((item) => fits(type.of, item));
    case "map":
      return (
        isMap(value) &&
        Object.entries(value).every(
          ([key, item]) => (type.keys?.includes(key) ?? true) && fits(type.of, item),
        )
      );
    case "record":
      return (
        isMap(value) &&
        Object.entries(type.fields).every(([key, of]) => !(key in value) || fits(of, value[key]))
      );
    default:
      return typeof value === "string" && fitsText(type, value);
  }
}

function fitsText(type: ValueType, text: string): boolean {
  if (type.kind === "text") return text === "" || (type.options?.includes(text) ?? true);
  if (type.kind === "duration") return GO_DURATION.test(text);
  if (type.kind === "cpus") return text === "" || countCpus(text) !== undefined;
  if (type.kind === "threshold" && text.endsWith("%")) return parsePercentage(text) !== undefined;
  return parseQuantity("memory", text) !== undefined;
}

export function describeType(type: ValueType): string {
  switch (type.kind) {
    case "boolean":
      return "true or false";
    case "number":
      return "a number";
    case "integer":
      return `a whole number from ${type.min} to ${type.max}`;
    case "duration":
      return "a duration with a unit, such as 90s";
    case "quantity":
      return 'a quantity as text, such as "500m" or "1Gi"';
    case "threshold":
      return 'a quantity or a percentage as text, such as "200Mi" or "10%"';
    case "cpus":
      return "a list of CPUs as text, such as 0-1,4";
    case "text":
      return type.options ? `one of ${type.options.join(", ")}` : "text";
    case "list":
      return `a list, with each item ${describeType(type.of)}`;
    case "map":
      return `a map from ${type.keys?.join(", ") ?? "names"} to ${describeType(type.of)}`;
    case "record":
      return `a map of ${Object.keys(type.fields).join(" and ")}`;
  }
}

/** Whether two spellings mean the same to a kubelet, such as 1Gi and 1024Mi. */
export function sameValue(type: ValueType, a: Value | undefined, b: Value | undefined): boolean {
  if (JSON.stringify(a) === JSON.stringify(b)) return true;
  if (typeof a !== "string" || typeof b !== "string") return false;
  if (type.kind === "duration") return (parseDuration(a) ?? NaN) === parseDuration(b);
  const isAmount = type.kind === "quantity" || type.kind === "threshold";
  // Reading both as CPU compares them in thousandths, which suits every resource.
  return isAmount && (parseQuantity("cpu", a) ?? NaN) === parseQuantity("cpu", b);
}

/** How many CPUs a list such as `0-1,4` names. */
export function countCpus(list: string): number | undefined {
  const cpus = new Set<number>();
  for (const range of list.split(",")) {
    const [, first, last = first] = /^(\d+)(?:-(\d+))?$/.exec(range) ?? [];
    if (!(Number(first) <= Number(last) && Number(last) < MAX_CPUS)) return undefined;
    for (let cpu = Number(first); cpu <= Number(last); cpu++) cpus.add(cpu);
  }
  return cpus.size;
}
