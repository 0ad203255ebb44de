import { chmod, readdir, readFile, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { build, type Metafile } from "esbuild";
import { LAUNCHER } from "./launch.ts";
import { lazyBuiltins, trimLibraries } from "./trim-libraries.ts";

const root = fileURLToPath(new URL("..", import.meta.url));

/** Bundles the program into `directory` and returns the path of its entry point. */
export async function bundle(directory: string): Promise<string> {
  await rm(directory, { recursive: true, force: true });
  const { metafile } = await build({
    absWorkingDir: root,
    entryPoints: { "eks-node-labeler": "src/main.ts" },
    outdir: directory,
    bundle: true,
    // Each command loads only the chunks that it imports.
    splitting: true,
    minify: true,
    format: "esm",
    platform: "node",
    target: "node20",
    // The AWS SDK's CommonJS build cannot be tree-shaken.
    mainFields: ["module", "main"],
    // CommonJS libraries may call `require` on a name that is not known until they run.
    banner: {
      js: 'const require=process.getBuiltinModule("module").createRequire(import.meta.url);',
    },
    plugins: [trimLibraries(), lazyBuiltins],
    legalComments: "none",
    metafile: true,
    logLevel: "warning",
  });
  await writeFile(join(directory, "package.json"), '{ "type": "module" }\n');
  await writeFile(join(directory, "THIRD_PARTY_LICENSES.txt"), await licences(metafile));
  const entry = join(directory, "eks-node-labeler.js");
  await writeFile(entry, LAUNCHER + (await readFile(entry, "utf8")).replace(/^#!.*\n/, ""));
  await chmod(entry, 0o755);
  return entry;
}

async function licences(metafile: Metafile): Promise<string> {
  const packages = new Set(
    Object.keys(metafile.inputs).flatMap(
      (input) => /^.*node_modules\/(?:@[^/]+\/)?[^/]+/.exec(input)?.[0] ?? [],
    ),
  );
  const notices = [...packages].sort().map(async (path) => {
    const read = (file: string): Promise<string> => readFile(join(root, path, file), "utf8");
    const { name, version, license } = JSON.parse(await read("package.json"));
    const files = (await readdir(join(root, path))).filter((file) => /^(licen|notice)/i.test(file));
    return [`${name} ${version} (${license})`, ...(await Promise.all(files.map(read)))].join(
      "\n\n",
    );
  });
  return (await Promise.all(notices)).join("\n\n----\n\n");
}
