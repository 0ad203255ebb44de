/** A scope as CEL values. Each variable is converted once, when a rule first needs it. */
import { celList, celMap, type CelInput } from "@bufbuild/cel";
import { timestampFromDate } from "@bufbuild/protobuf/wkt";
import { compareText } from "../../base/compare-text.ts";
import { own } from "../../base/maps.ts";
import type { Scope } from "../../model/policy.ts";
import { elementType, type Data, type Fields, type FieldType } from "../../model/shapes.ts";
import type { Bindings } from "./program.ts";
import { fieldsOfShape, VARIABLES } from "./variables.ts";

// Rules are evaluated node by node, so remembering the last scope is enough.
let last: { scope: Scope; bindings: Bindings } | undefined;

export function bindingsOf(scope: Scope, names: readonly string[]): Bindings {
  if (last?.scope !== scope) last = { scope, bindings: {} };
  const { bindings } = last;
  for (const name of names) {
    const variable = Object.hasOwn(bindings, name) ? undefined : VARIABLES[name];
    const data = variable?.valueIn(scope);
    if (variable && data !== undefined) bindings[name] = toCel(data, variable.type);
  }
  return bindings;
}

function toCel(data: Data, type: FieldType): CelInput {
  if (type === "int") return BigInt(Math.trunc(data as number));
  if (type === "time") return timestampFromDate(new Date(data as string));
  if (typeof data !== "object") return data;
  const element = elementType(type);
  if (element) return celList((data as Data[]).map((item) => toCel(item, element)));
  const fields = fieldsOfShape(type) ?? {};
  const converted = new Map<string, CelInput>();
  // A loop over a map must see its keys in the same order each time, or its result would not settle.
  for (const key of Object.keys(data).sort(compareText)) {
    const value = (data as Fields)[key];
    if (value !== undefined) converted.set(key, toCel(value, own(fields, key) ?? "string"));
  }
  return celMap(converted);
}
