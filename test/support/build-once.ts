import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { bundle } from "../../scripts/bundle.ts";

/** Scenarios get a build of their own, so that editing or rebuilding cannot disturb a run. */
export default async function buildOnce(): Promise<() => Promise<void>> {
  const directory = await mkdtemp(join(tmpdir(), "eks-node-labeler-build-"));
  process.env.LABELER_BIN = await bundle(directory);
  process.env.LABELER_PRELOAD = join(import.meta.dirname, "code-cache.cjs");
  return () => rm(directory, { recursive: true, force: true });
}
