import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { bundle } from "../../scripts/bundle.ts";

/** Scenarios get a build of their own, so that editing or rebuilding cannot disturb a run. */
export default async function buildOnce(): Promise<() => Promise<void>> {
  const directory = await mkdtemp(join(tmpdir(), "eks-node-labeler-build-"));
  process.env.LABELER_BIN = await bundle(directory);
  // A Node.js that is asked for by name runs the program exactly as it ships.
  if (!process.env.LABELER_NODE)
    process.env.LABELER_PRELOAD = fileURLToPath(new URL("code-cache.cjs", import.meta.url));
  return () => rm(directory, { recursive: true, force: true });
}
