import { readdirSync, readFileSync } from "node:fs";
import { VARIABLE_SHAPES, SOURCES } from "../src/facts/sources/index.ts";
import type { Service } from "../src/facts/sources/source.ts";
import { WITHHELD_FIELDS } from "../src/model/withheld-fields.ts";

const PACKAGES: Record<Service, string> = { ec2: "ec2", autoscaling: "auto-scaling", eks: "eks" };
// TypeScript has one number type. These are the fields that EC2 documents as Double.
const DOUBLE_FIELD = /InGhz$|InGbps$|InMBps$|^GpuPartitionSize$/;

/** The source of the field table: every shape that a variable can reach. */
export function renderShapes(): string {
  const lines = Object.keys(PACKAGES).flatMap((service) => shapesOf(service as Service));
  return [
    "// Generated from the AWS SDK's declarations by `npm run generate`.",
    "export const SHAPES: Readonly<Record<string, Readonly<Record<string, string>>>> = {",
    ...lines.sort(),
    "};\n",
  ].join("\n");
}

function shapesOf(service: Service): string[] {
  const sources = SOURCES.filter(({ action }) => action.startsWith(`${service}:`));
  const roots = sources.flatMap(({ name }) => VARIABLE_SHAPES[name] ?? []);
  const tagged = sources
    .filter((source) => "tagsOf" in source)
    .map(({ name }) => VARIABLE_SHAPES[name]);
  const bodies = roots.length > 0 ? interfacesOf(service) : new Map<string, string>();
  // Two services can have different shapes of one name.
  const nameOf = (shape: string): string =>
    service === "ec2" || roots.includes(shape) ? shape : service.toUpperCase() + shape;

  const reached = new Set(roots);
  const typeOf = (field: string, declared: string): string => {
    if (declared.endsWith("[]")) return `${typeOf(field, declared.slice(0, -2))}[]`;
    if (declared === "number") return DOUBLE_FIELD.test(field) ? "double" : "int";
    if (declared === "Date") return "time";
    if (declared === "Record") return "map";
    if (declared === "string" || declared === "boolean") return declared;
    if (!bodies.has(declared)) return "enum";
    reached.add(declared);
    return nameOf(declared);
  };
  const lines: string[] = [];
  for (const name of reached) {
    const fields = [...(bodies.get(name) ?? "").matchAll(/^ {4}(\w+)\??: ([\w[\]]+)/gm)]
      .filter(([, field]) => !(`${name}.${field}` in WITHHELD_FIELDS))
      .map(([, field = "", declared = ""]) => `${field}: "${typeOf(field, declared)}"`);
    if (fields.length === 0) throw new Error(`the SDK declares no fields for ${name}`);
    if (tagged.includes(name)) fields.push('tags: "map"');
    lines.push(`  ${nameOf(name)}: { ${[...new Set(fields)].sort().join(", ")} },`);
  }
  return lines;
}

function interfacesOf(service: Service): Map<string, string> {
  const path = `../node_modules/@aws-sdk/client-${PACKAGES[service]}/dist-types/models/`;
  const models = new URL(path, import.meta.url);
  const declarations = readdirSync(models)
    .map((file) => readFileSync(new URL(file, models), "utf8"))
    .join("\n");
  return new Map(
    [...declarations.matchAll(/^export interface (\w+) \{\n(.*?)^\}/gms)].map(
      ([, name = "", body = ""]) => [name, body],
    ),
  );
}
