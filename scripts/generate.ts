/** Writes the files that are derived from the source. With `--check`, fails where one is stale. */
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { fileURLToPath } from "node:url";
import { parseArgs } from "node:util";
import { format, resolveConfig } from "prettier";
import { configJsonSchema, ruleTestsJsonSchema } from "./config-schema.ts";
import { renderReference } from "./reference.ts";
import { renderShapes } from "./shapes.ts";

const { values } = parseArgs({ options: { check: { type: "boolean" } } });
const pathOf = (file: string): string => fileURLToPath(new URL(`../${file}`, import.meta.url));

const schema = configJsonSchema();
const reference = "docs/reference.md";
const files = {
  "src/model/shapes.generated.ts": renderShapes(),
  "schema/config.schema.json": `${JSON.stringify(schema, null, 2)}\n`,
  "schema/tests.schema.json": `${JSON.stringify(ruleTestsJsonSchema(), null, 2)}\n`,
  [reference]: await format(renderReference(schema), {
    ...(await resolveConfig(pathOf(reference))),
    parser: "markdown",
  }),
};

for (const [file, content] of Object.entries(files)) {
  const path = pathOf(file);
  if (existsSync(path) && readFileSync(path, "utf8") === content) continue;
  if (values.check) {
    console.error(`${file} is stale: run \`npm run generate\``);
    process.exitCode = 1;
  } else {
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, content);
    console.log(`wrote ${file}`);
  }
}
