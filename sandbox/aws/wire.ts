import * as autoScaling from "@aws-sdk/client-auto-scaling";
import * as ec2 from "@aws-sdk/client-ec2";
import { NormalizedSchema } from "@smithy/core/schema";
import type { StaticOperationSchema } from "@smithy/types";

/** The services that speak the Query protocol: a form in, and XML out. */
export type Service = "ec2" | "autoscaling";

export class AwsError extends Error {
  readonly code: string;
  readonly status: number;

  constructor(code: string, message: string, status = 400) {
    super(message);
    this.code = code;
    this.status = status;
  }
}

const SDKS: Record<Service, Record<string, unknown>> = { ec2, autoscaling: autoScaling };

const NAMESPACES: Record<Service, string> = {
  ec2: "http://ec2.amazonaws.com/doc/2016-11-15/",
  autoscaling: "http://autoscaling.amazonaws.com/doc/2011-01-01/",
};

const REQUEST_ID = "00000000-0000-4000-8000-000000000000";

/** A query string as a tree: `Filter.1.Name=x` is `{ Filter: { 1: { Name: "x" } } }`. */
type Query = { [key: string]: Query | string };

/** Turns a form body into the input that the SDK was given. */
export function decodeRequest(service: Service, form: URLSearchParams): object {
  const root: Query = Object.create(null);
  for (const [path, value] of form) {
    const keys = path.split(".");
    const last = keys.pop() ?? "";
    keys.reduce((tree, key) => (tree[key] ??= Object.create(null)) as Query, root)[last] = value;
  }
  return decode(service, shapes(service, form.get("Action") ?? "").input, root) as object;
}

export function encodeResponse(service: Service, action: string, output: object): string {
  const members = encode(shapes(service, action).output, output);
  const content =
    service === "ec2"
      ? element("requestId", REQUEST_ID) + members
      : element(`${action}Result`, members) +
        element("ResponseMetadata", element("RequestId", REQUEST_ID));
  return `<${action}Response xmlns="${NAMESPACES[service]}">${content}</${action}Response>`;
}

export function encodeError(service: Service, { code, message }: AwsError): string {
  const error = element("Error", element("Code", code) + element("Message", escape(message)));
  return service === "ec2"
    ? element("Response", element("Errors", error) + element("RequestID", REQUEST_ID))
    : element("ErrorResponse", error + element("RequestId", REQUEST_ID));
}

function shapes(service: Service, action: string): Record<"input" | "output", NormalizedSchema> {
  const operation = SDKS[service][`${action}$`] as StaticOperationSchema | undefined;
  if (!operation) throw new AwsError("InvalidAction", `The action ${action} is not valid.`);
  return { input: NormalizedSchema.of(operation[4]), output: NormalizedSchema.of(operation[5]) };
}

function decode(service: Service, schema: NormalizedSchema, value: Query | string): unknown {
  if (schema.isListSchema()) {
    const items = typeof value === "string" ? {} : service === "ec2" ? value : (value.member ?? {});
    return Object.values(items).map((item) => decode(service, schema.getValueSchema(), item));
  }
  if (typeof value === "string") {
    if (schema.isBooleanSchema()) return value === "true";
    return schema.isNumericSchema() ? Number(value) : value;
  }
  const input: Record<string, unknown> = {};
  for (const [name, member] of schema.structIterator()) {
    const { ec2QueryName, xmlName = name } = member.getMergedTraits();
    const key =
      (ec2QueryName as string | undefined) ?? xmlName.replace(/^./, (c) => c.toUpperCase());
    if (value[key] !== undefined) input[name] = decode(service, member, value[key]);
  }
  return input;
}

function encode(schema: NormalizedSchema, value: unknown): string {
  if (Array.isArray(value)) {
    const item = schema.getValueSchema();
    const name = item.getMergedTraits().xmlName ?? "member";
    return value.reduce<string>((xml, entry) => xml + element(name, encode(item, entry)), "");
  }
  if (value instanceof Date) return value.toISOString();
  if (value instanceof Uint8Array) return Buffer.from(value).toString("base64");
  if (typeof value !== "object" || value === null) return escape(String(value));
  return schema.getName() === "Instance"
    ? encodeCached(schema, value)
    : encodeStruct(schema, value);
}

function encodeStruct(schema: NormalizedSchema, struct: object): string {
  let xml = "";
  for (const [name, member] of schema.structIterator()) {
    const value = (struct as Record<string, unknown>)[name];
    if (value === undefined || value === null) continue;
    xml += element(member.getMergedTraits().xmlName ?? name, encode(member, value));
  }
  return xml;
}

const rendered = new WeakMap<object, { json: string; xml: string }>();

/** Comparing JSON costs a fraction of rendering, and lets tests edit instances in place. */
function encodeCached(schema: NormalizedSchema, struct: object): string {
  const json = JSON.stringify(struct);
  let entry = rendered.get(struct);
  if (entry?.json !== json) {
    // The round trip flattens thousands of concatenated pieces into one string.
    entry = { json, xml: Buffer.from(encodeStruct(schema, struct)).toString() };
    rendered.set(struct, entry);
  }
  return entry.xml;
}

function element(name: string, content: string): string {
  return `<${name}>${content}</${name}>`;
}

const ENTITIES: Record<string, string> = {
  "&": "&amp;",
  "<": "&lt;",
  ">": "&gt;",
  '"': "&quot;",
  "\r": "&#xD;",
};

function escape(text: string): string {
  return text.replace(/[&<>"\r]/g, (character) => ENTITIES[character] ?? character);
}
