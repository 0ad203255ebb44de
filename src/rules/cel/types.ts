/** What is known of a value's type before an expression runs. */
import type { CelType } from "@bufbuild/cel";
import { own } from "../../base/maps.ts";
import { elementType, type FieldType } from "../../model/shapes.ts";

export interface Type {
  /** CEL's name for the type, or `dyn` where it is not known. */
  name: string;
  /** A list's items, a map's values or an optional's content. */
  item?: Type;
  key?: Type;
  /** For a map that stands for an AWS or Kubernetes object, the name of its table of fields. */
  shape?: FieldType;
}

export const ANY: Type = { name: "dyn" };
/** The item of an empty list, which takes the type of whatever is added. */
export const NOTHING: Type = { name: "dyn" };
export const BOOLEAN: Type = { name: "bool" };
export const TEXT: Type = { name: "string" };
export const TIME: Type = { name: "google.protobuf.Timestamp" };
export const OPTIONAL_NAME = "optional_type";

export const listOf = (item: Type): Type => ({ name: "list", item });
export const optionalOf = (item: Type): Type => ({ name: OPTIONAL_NAME, item });

const FIELD_TYPES: Record<FieldType, Type> = {
  string: TEXT,
  enum: TEXT,
  boolean: BOOLEAN,
  int: { name: "int" },
  double: { name: "double" },
  time: TIME,
  map: { name: "map", key: TEXT, item: TEXT },
};

export function typeOfField(field: FieldType): Type {
  const element = elementType(field);
  if (element) return listOf(typeOfField(element));
  return own(FIELD_TYPES, field) ?? { name: "map", key: TEXT, shape: field };
}

export function typeOfDeclared(declared: CelType): Type {
  return declared.kind === "list"
    ? listOf(typeOfDeclared(declared.element))
    : { name: declared.name };
}

/** The type of a value that has one of `types`. */
export function either(...types: Type[]): Type {
  return types.reduce((a, b) => {
    if (a === NOTHING || b === NOTHING) return a === NOTHING ? b : a;
    if (a.name !== b.name) return ANY;
    return {
      name: a.name,
      item: a.item && b.item && either(a.item, b.item),
      key: a.key && b.key && either(a.key, b.key),
      shape: a.shape === b.shape ? a.shape : undefined,
    };
  }, NOTHING);
}

/** Whether a value of `type` might be of one of the types in `names`. */
export function mayBe(type: Type, ...names: string[]): boolean {
  return type.name === "dyn" || names.includes(type.name);
}

const NOUNS: Record<string, string> = {
  string: "text",
  int: "a number",
  uint: "a number",
  double: "a number",
  bool: "a boolean",
  bytes: "bytes",
  null_type: "null",
  [OPTIONAL_NAME]: "an optional",
};

/** A type in plain words. Two values can be equal only where these words are. */
export function nounOf({ name }: Type): string {
  return own(NOUNS, name) ?? `a ${shortName(name)}`;
}

function shortName(name: string): string {
  return name === OPTIONAL_NAME ? "optional" : name.replace("google.protobuf.", "").toLowerCase();
}

/** A call as its author would write it, with types for operands: `int > string`, `list.trim()`. */
export function describeCall(name: string, typeNames: string[], isMethod: boolean): string {
  const [first, ...rest] = typeNames.map(shortName);
  if (isMethod) return `${first}.${name}(${rest.join(", ")})`;
  if (/^[a-z]/.test(name)) return `${name}(${typeNames.map(shortName).join(", ")})`;
  const symbol = name.replace(/[_@]/g, "");
  return rest.length === 0 ? `${symbol}${first}` : `${first} ${symbol} ${rest.join(", ")}`;
}
