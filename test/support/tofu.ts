import { cpSync, mkdirSync, readdirSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { awsEnvironment, Child, freePort, FRUGAL_GO, tool } from "../../sandbox/index.ts";
import { outputOf } from "./commands.ts";

export interface Tofu {
  (...args: string[]): Promise<string>;
  stop: () => Promise<unknown>;
}

const PROVIDER = "registry.opentofu.org/hashicorp/aws";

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
  const release = join(plugins, PROVIDER, version);
  mkdirSync(release, { recursive: true });
  symlinkSync(join(installed, version, platform), join(release, platform));

  const env = {
    HOME: scratch,
    TMPDIR: scratch,
    PATH: process.env.PATH,
    ...FRUGAL_GO,
    ...awsEnvironment(awsEndpoint ?? `http://127.0.0.1:${await freePort()}`),
  };
  await outputOf(binary, ["init", `-plugin-dir=${plugins}`], { cwd, env });

  // Left to itself, OpenTofu hashes the provider's gigabyte for each command, and starts it for each run.
  rmSync(join(cwd, ".terraform.lock.hcl"));
  const executable = join(release, platform, `terraform-provider-aws_v${version}`);
  const provider = new Child(executable, ["-debug"], { env });
  const address = await provider.until("it gave its address", () =>
    /TF_REATTACH_PROVIDERS='\{"[^"]+":(.+)\}'/.exec(provider.stdout)?.at(1),
  );
  const attached = { ...env, TF_REATTACH_PROVIDERS: `{"${PROVIDER}":${address}}` };
  return Object.assign(
    (...args: string[]) => outputOf(binary, [...args, "-no-color"], { cwd, env: attached }),
    { stop: () => provider.stop("SIGKILL") },
  );
}
