import * as z from "zod";
import { ruleTestsSchema } from "../src/cli/inputs/rule-test-schema.ts";
import { configSchema } from "../src/config/schema.ts";

/** The parts of JSON Schema that the reference page reads. */
export interface JsonSchema {
  type?: string | string[];
  description?: string;
  default?: unknown;
  enum?: string[];
  minimum?: number;
  maximum?: number;
  items?: JsonSchema;
  properties?: Record<string, JsonSchema>;
  required?: string[];
}

export function configJsonSchema(): JsonSchema {
  return editorSchema(configSchema, "eks-node-labeler config");
}

export function ruleTestsJsonSchema(): JsonSchema {
  return editorSchema(ruleTestsSchema, "eks-node-labeler rule tests");
}

/** A schema for editors, in the draft that they all read. */
function editorSchema(schema: z.ZodType, title: string): JsonSchema {
  return z.toJSONSchema(schema.meta({ title }), {
    io: "input",
    target: "draft-7",
    override({ zodSchema, jsonSchema }) {
      // Zod leaves out the default of a field that it converts, and takes its input for optional.
      const { def } = zodSchema._zod;
      if (def.type === "default") jsonSchema.default = def.defaultValue;
      if (def.type !== "object") return;
      const required = Object.entries(def.shape).flatMap(([name, field]) =>
        z.safeParse(field, undefined).success ? [] : [name],
      );
      if (required.length > 0) jsonSchema.required = required;
    },
  }) as JsonSchema;
}
