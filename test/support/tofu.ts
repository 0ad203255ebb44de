import { cpSync, mkdirSync, readdirSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { awsEnvironment, freePort, FRUGAL_GO, tool } from "../../sandbox/index.ts";
import { outputOf } from "./commands.ts";

export type Tofu = (...args: string[]) => Promise<string>;

/**
 * Initializes a copy of a module, or of nothing, with more files, in `scratch`, and gives OpenTofu
 * for it. By default its AWS is a loopback port on which nothing listens.
 */
export async function tofuFor(
  module: string | undefined,
  scratch: string,
  files: Record<string, string>,
  awsEndpoint?: string,
): Promise<Tofu> {
  const cwd = join(scratch, "module");
  if (module === undefined) mkdirSync(cwd);
  else
    cpSync(new URL(`../../terraform/modules/${module}`, import.meta.url), cwd, { recursive: true });
  for (const [name, text] of Object.entries(files)) writeFileSync(join(cwd, name), text);

  // conda-forge files the provider under Terraform's registry, and OpenTofu looks under its own.
  const binary = await tool("tofu");
  const installed = join(dirname(binary), "../plugins/registry.terraform.io/hashicorp/aws");
  const [version = ""] = readdirSync(installed);
  const [platform = ""] = readdirSync(join(installed, version));
  const plugins = join(scratch, "plugins");
  const release = join(plugins, "registry.opentofu.org/hashicorp/aws", version);
  mkdirSync(release, { recursive: true });
  symlinkSync(join(installed, version, platform), join(release, platform));

  const env = {
    HOME: scratch,
    PATH: process.env.PATH,
    ...FRUGAL_GO,
    ...awsEnvironment(awsEndpoint ?? `http://127.0.0.1:${await freePort()}`),
  };
  const tofu: Tofu = (...args) => outputOf(binary, [...args, "-no-color"], { cwd, env });
  await tofu("init", `-plugin-dir=${plugins}`);
  return tofu;
}
