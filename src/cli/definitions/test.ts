import type { Command } from "commander";
import { outputOption } from "./options.ts";

export function addTestCommand(program: Command): void {
  program
    .command("test")
    .description("run rule tests against the config, offline")
    .argument("<file...>", "test files, or directories that hold *.test.yaml")
    .addOption(outputOption().choices(["table", "json", "junit"]))
    .action(async (paths: string[], _, command: Command) =>
      (await import("../commands/test.ts")).test(paths, command.optsWithGlobals()),
    );
}
