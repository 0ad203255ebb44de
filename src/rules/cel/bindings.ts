/** A scope as CEL values, converted once for all the rules that share it. */
import { celList, celMap, type CelInput } from "@bufbuild/cel";
import { timestampFromDate } from "@bufbuild/protobuf/wkt";
import type { StringMap } from "../../base/maps.ts";
import { VARIABLE_SHAPES } from "../../facts/sources/index.ts";
import type { Scope } from "../../model/policy.ts";
import {
  elementType,
  fieldsOf,
  NODE_INFO_SHAPE,
  type Data,
  type Fields,
  type FieldType,
} from "../../model/shapes.ts";

export type Bindings = Record<string, CelInput>;

// Rules are evaluated node by node, so remembering the last scope is enough.
let last: { scope: Scope; bindings: Bindings } | undefined;

export function bindingsOf(scope: Scope): Bindings {
  if (last?.scope !== scope) last = { scope, bindings: bind(scope) };
  return last.bindings;
}

function bind(scope: Scope): Bindings {
  const { name, labels, annotations } = scope.node;
  return {
    ...Object.fromEntries(
      Object.entries(VARIABLE_SHAPES).map(([variable, shape]) => [
        variable,
        toCel(scope.sources[variable] ?? {}, shape),
      ]),
    ),
    tags: mapOf(scope.tags),
    node: mapOf({
      name,
      labels: mapOf(labels),
      annotations: mapOf(annotations),
      info: toCel(scope.node.info, NODE_INFO_SHAPE),
    }),
    capacityType: scope.capacityType,
    ...(scope.cluster === undefined ? {} : { cluster: scope.cluster }),
  };
}

function mapOf(map: StringMap | Bindings): CelInput {
  return celMap(new Map(Object.entries(map)));
}

function toCel(data: Data, type: FieldType): CelInput {
  if (type === "int") return BigInt(Math.trunc(data as number));
  if (type === "time") return timestampFromDate(new Date(data as string));
  if (type === "map") return mapOf(data as StringMap);
  const element = elementType(type);
  if (element) return celList((data as Data[]).map((item) => toCel(item, element)));
  const fields = fieldsOf(type);
  if (!fields) return data as CelInput;
  const converted = new Map<string, CelInput>();
  for (const [field, value] of Object.entries(data as Fields)) {
    if (value !== undefined) converted.set(field, toCel(value, fields[field] ?? "string"));
  }
  return celMap(converted);
}
