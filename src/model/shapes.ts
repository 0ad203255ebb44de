/** The fields of AWS's Describe results, and values of those shapes in one canonical form. */
import { compareText } from "../base/compare-text.ts";
import { own } from "../base/maps.ts";
import { suggestion } from "../base/suggest.ts";
import { SHAPES as AWS_SHAPES } from "./shapes.generated.ts";
import { WITHHELD_FIELDS } from "./withheld-fields.ts";

export type Data = string | number | boolean | readonly Data[] | Fields;
export interface Fields {
  readonly [field: string]: Data | undefined;
}

/**
 * `string`, `enum`, `int`, `double`, `boolean`, `time`, `map` (from text to text), a shape's name,
 * or one of those followed by `[]`.
 */
export type FieldType = string;

export const NODE_INFO_SHAPE = "NodeSystemInfo";

const SHAPES: typeof AWS_SHAPES = {
  ...AWS_SHAPES,
  [NODE_INFO_SHAPE]: {
    architecture: "string",
    bootID: "string",
    containerRuntimeVersion: "string",
    kernelVersion: "string",
    kubeProxyVersion: "string",
    kubeletVersion: "string",
    machineID: "string",
    operatingSystem: "string",
    osImage: "string",
    swap: "NodeSwapStatus",
    systemUUID: "string",
  },
  NodeSwapStatus: { capacity: "int" },
};

export function elementType(type: FieldType): FieldType | undefined {
  return type.endsWith("[]") ? type.slice(0, -2) : undefined;
}

export function fieldsOf(type: FieldType): Readonly<Record<string, FieldType>> | undefined {
  return own(SHAPES, type);
}

export function isScalar(type: FieldType): boolean {
  return type !== "map" && !elementType(type) && !fieldsOf(type);
}

/** The type one step into `type`. Throws, with the likely spelling, where there is no such step. */
export function stepInto(type: FieldType, step: string): FieldType {
  const element = elementType(type);
  if (element) {
    if (/^\d+$/.test(step)) return element;
    throw new Error(`"${step}" follows a list, which takes a position such as 0`);
  }
  if (type === "map") return "string";
  const fields = fieldsOf(type);
  if (!fields) throw new Error(`"${step}" follows a single value, which has no fields`);
  const field = own(fields, step);
  if (!field) throw new Error(whyNoField(type, step));
  return field;
}

export function whyNoField(shape: FieldType, field: string): string {
  const withheld = own(WITHHELD_FIELDS, `${shape}.${field}`);
  if (withheld) return `${field} cannot be read: ${withheld}`;
  return `${shape} has no field "${field}"${suggestion(field, Object.keys(fieldsOf(shape) ?? {}))}`;
}

/**
 * Brings a value from the SDK or the AWS CLI to one form. EC2 varies the order of lists between
 * calls, and a label that followed that order would never settle.
 */
export function canonical(value: unknown, type: FieldType): Data | undefined {
  if (value === undefined || value === null) return undefined;
  const element = elementType(type);
  if (element) {
    return (Array.isArray(value) ? value : [])
      .flatMap((item) => canonical(item, element) ?? [])
      .map((item) => ({ item, rank: rank(item, element) }))
      .sort((a, b) => compareText(a.rank, b.rank))
      .map(({ item }) => item);
  }
  if (type === "map")
    return Object.fromEntries(Object.entries(value).sort(([a], [b]) => compareText(a, b)));
  if (fieldsOf(type)) return pickFields(value, type, "all");
  return type === "time" ? formatTime(new Date(value as Date | string)) : (value as Data);
}

export function pickFields(
  value: object,
  shape: FieldType,
  wanted: ReadonlySet<string> | "all",
): Fields {
  const types = fieldsOf(shape) ?? {};
  const picked: Record<string, Data> = {};
  for (const field of wanted === "all" ? Object.keys(types) : wanted) {
    const data = canonical((value as Fields)[field], types[field] ?? "string");
    if (data !== undefined) picked[field] = data;
  }
  return picked;
}

export function formatTime(time: Date): string {
  return time.toISOString().replace(/\.\d+Z$/, "Z");
}

function rank(item: Data, type: FieldType): string {
  const fields = item as Fields;
  const pad = (index: Data | undefined): string => JSON.stringify(index ?? 0).padStart(6, "0");
  if (type === "InstanceNetworkInterface") {
    const attachment = fields.Attachment as Fields | undefined;
    return pad(attachment?.NetworkCardIndex) + pad(attachment?.DeviceIndex);
  }
  if (type === "InstancePrivateIpAddress")
    return JSON.stringify([!fields.Primary, fields.PrivateIpAddress]);
  if (type === "Tag") return fields.Key as string;
  // Fields are in alphabetical order, so an identifying one such as DeviceName or GroupId comes first.
  return typeof item === "number" ? pad(item) : JSON.stringify(item);
}
