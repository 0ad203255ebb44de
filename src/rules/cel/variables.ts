/** The variables of an expression. Those that AWS fills in follow from the table of sources. */
import { own } from "../../base/maps.ts";
import { VARIABLE_SHAPES } from "../../facts/sources/index.ts";
import type { Reads, Scope } from "../../model/policy.ts";
import { fieldsOf, NODE_INFO_SHAPE, type Data, type FieldType } from "../../model/shapes.ts";

/** A variable's name, then the keys and list positions that lead into it. */
export type Path = readonly [string, ...(string | number)[]];

interface Variable {
  type: FieldType;
  valueIn(scope: Scope): Data | undefined;
  /** What to fetch for the keys that lead into the variable. With no key, all of it is read. */
  reads(...keys: (string | undefined)[]): Reads;
}

const NODE = "node";
const NODE_FIELDS: Record<string, FieldType> = {
  name: "string",
  labels: "map",
  annotations: "map",
  info: NODE_INFO_SHAPE,
};
const NODE_READS = {
  name: "nodeName",
  labels: "labels",
  annotations: "annotations",
  info: "nodeInfo",
};

function keyOf(source: string, key: string | undefined): Reads {
  return { [source]: key === undefined ? "all" : new Set([key]) };
}

function nodeReads(field?: string, key?: string): Reads {
  const parts = Object.entries(NODE_READS).filter(([name]) => (field ?? name) === name);
  return Object.assign({}, ...parts.map(([, source]) => keyOf(source, key)));
}

export const VARIABLES: Readonly<Record<string, Variable>> = {
  ...Object.fromEntries(
    Object.entries(VARIABLE_SHAPES).map(([name, type]): [string, Variable] => [
      name,
      { type, valueIn: ({ sources }) => sources[name] ?? {}, reads: (key) => keyOf(name, key) },
    ]),
  ),
  tags: { type: "map", valueIn: ({ tags }) => tags, reads: (key) => keyOf("tags", key) },
  node: { type: NODE, valueIn: ({ node }) => node, reads: nodeReads },
  capacityType: {
    type: "string",
    valueIn: ({ capacityType }) => capacityType,
    reads: () => ({ instance: new Set() }),
  },
  cluster: { type: "string", valueIn: ({ cluster }) => cluster, reads: () => ({ cluster: "all" }) },
};

export function fieldsOfShape(shape: FieldType): Readonly<Record<string, FieldType>> | undefined {
  return shape === NODE ? NODE_FIELDS : fieldsOf(shape);
}

export function readsOf([name, ...steps]: Path): Reads {
  return own(VARIABLES, name)?.reads(...steps.map(String)) ?? {};
}
