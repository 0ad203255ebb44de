/** Writes the files that are derived from the source. With `--check`, fails where one is stale. */
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { fileURLToPath } from "node:url";
import { parseArgs } from "node:util";
import { format, resolveConfig } from "prettier";
import { renderShapes } from "./shapes.ts";

const { values } = parseArgs({ options: { check: { type: "boolean" } } });
const pathOf = (file: string): string => fileURLToPath(new URL(`../${file}`, import.meta.url));

write("src/model/shapes.generated.ts", renderShapes());

// These modules read the shapes, so they are loaded only once those are up to date.
const { configJsonSchema, ruleTestsJsonSchema } = await import("./config-schema.ts");
const { renderReference } = await import("./reference.ts");
const schema = configJsonSchema();
write("schema/config.schema.json", `${JSON.stringify(schema, null, 2)}\n`);
write("schema/tests.schema.json", `${JSON.stringify(ruleTestsJsonSchema(), null, 2)}\n`);
const reference = "docs/reference.md";
const style = { ...(await resolveConfig(pathOf(reference))), parser: "markdown" };
write(reference, await format(renderReference(schema), style));

function write(file: string, content: string): void {
  const path = pathOf(file);
  if (existsSync(path) && readFileSync(path, "utf8") === content) return;
  if (values.check) {
    console.error(`${file} is stale: run \`npm run generate\``);
    process.exitCode = 1;
  } else {
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, content);
    console.log(`wrote ${file}`);
  }
}
