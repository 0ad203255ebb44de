/** The config, for commands that read it once. */
import { loadConfig, readConfig, type Loaded } from "../../config/load.ts";
import type { Policy } from "../../model/policy.ts";
import type { GlobalOptions } from "../definitions/options.ts";
import { printNotice } from "../output/terminal.ts";

/** `likeRun` is for commands that describe `run`, and so must forgive the typos that it forgives. */
export async function openConfig({ config }: GlobalOptions, likeRun = false): Promise<Loaded> {
  const path = config || undefined;
  const loaded = await loadConfig(path, await readConfig(path), likeRun);
  for (const warning of loaded.warnings) printNotice(warning);
  return loaded;
}

export async function loadPolicy(options: GlobalOptions, likeRun = false): Promise<Policy> {
  return (await openConfig(options, likeRun)).policy;
}
