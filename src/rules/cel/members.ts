/** The type of a field, a map's value or a list's item. */
import { own } from "../../base/maps.ts";
import { suggestion } from "../../base/suggest.ts";
import { fieldsOf, whyNoField } from "../../model/shapes.ts";
import { mismatchOf } from "./calls.ts";
import { ANY, mayBe, nounOf, OPTIONAL_NAME, optionalOf, typeOfField, type Type } from "./types.ts";
import { fieldsOfShape, VARIABLES } from "./variables.ts";

/** Gives the type, or else why `owner` has no such member. `key` is given where it is a literal. */
export function memberOf(
  owner: Type,
  key: string | number | undefined,
  keyType: Type,
): Type | string {
  const { name, item = ANY, shape } = owner;
  const step = typeof key === "string" ? `"${key}"` : "an index";
  if (name === "dyn") return ANY;
  if (name === OPTIONAL_NAME) {
    const member = memberOf(item, key, keyType);
    return typeof member === "string" ? member : optionalOf(member);
  }
  if (name === "list") {
    const isPosition = mayBe(keyType, "int", "uint", "double");
    return isPosition ? item : `${step} follows a list, which takes a position such as 0`;
  }
  if (name.startsWith("google.protobuf.") && (key === "seconds" || key === "nanos")) return ANY;
  if (name !== "map") return `${step} follows a single value, which has no fields`;
  if (shape && typeof key === "string") return fieldOf(shape, key);
  const { key: wanted = ANY } = owner;
  return mismatchOf(wanted, keyType)
    ? `this map takes ${nounOf(wanted)} as its key, not ${nounOf(keyType)}`
    : item;
}

function fieldOf(shape: string, key: string): Type | string {
  const fields = fieldsOfShape(shape) ?? {};
  const field = own(fields, key);
  if (field) return typeOfField(field);
  if (shape === VARIABLES.instance?.type && key === "spot")
    return "in CEL, the spot request is spot, not instance.spot";
  if (fieldsOf(shape)) return whyNoField(shape, key);
  return `${shape} has no field "${key}"${suggestion(key, Object.keys(fields))}`;
}
