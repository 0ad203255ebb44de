import { chmod, readdir, readFile, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { build } from "rolldown";
import { LAUNCHER } from "./launch.ts";
import { trimLibraries } from "./trim-libraries.ts";

const root = fileURLToPath(new URL("..", import.meta.url));

/** Bundles the program into `directory` and returns the path of its entry point. */
export async function bundle(directory: string): Promise<string> {
  await rm(directory, { recursive: true, force: true });
  const modules: string[] = [];
  await build({
    cwd: root,
    input: { "eks-node-labeler": "src/main.ts" },
    platform: "node",
    transform: { target: "node26" },
    // The AWS SDK's CommonJS build cannot be tree-shaken.
    resolve: { mainFields: ["module", "main"] },
    plugins: [
      trimLibraries(),
      { name: "list-modules", moduleParsed: ({ id }) => void modules.push(id) },
    ],
    output: {
      dir: directory,
      // Node.js loads CommonJS sooner than ES modules, and in less memory.
      format: "cjs",
      strict: true,
      // Each command loads only the chunks that it imports, and does so with `require`.
      dynamicImportInCjs: false,
      minify: true,
      comments: false,
      // With one character beyond Latin-1, V8 would hold a whole chunk in two bytes for each.
      charset: "ascii",
    },
  });
  await writeFile(join(directory, "package.json"), '{ "type": "commonjs" }\n');
  await writeFile(join(directory, "THIRD_PARTY_LICENSES.txt"), await licences(modules));
  const entry = join(directory, "eks-node-labeler.js");
  await writeFile(entry, LAUNCHER + (await readFile(entry, "utf8")).replace(/^#!.*\n/, ""));
  await chmod(entry, 0o755);
  return entry;
}

async function licences(modules: readonly string[]): Promise<string> {
  const packages = new Set(
    modules.flatMap((path) => /^.*node_modules\/(?:@[^/]+\/)?[^/]+/.exec(path)?.[0] ?? []),
  );
  const notices = [...packages].sort().map(async (path) => {
    const read = (file: string): Promise<string> => readFile(join(path, file), "utf8");
    const { name, version, license } = JSON.parse(await read("package.json"));
    const files = (await readdir(path)).filter((file) => /^(licen|notice)/i.test(file));
    return [`${name} ${version} (${license})`, ...(await Promise.all(files.map(read)))].join(
      "\n\n",
    );
  });
  return (await Promise.all(notices)).join("\n\n----\n\n");
}
