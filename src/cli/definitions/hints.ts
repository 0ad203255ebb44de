import { Option, type Command } from "commander";
import { offline } from "./options.ts";

export function addHintsCommand(program: Command): void {
  offline(program.command("hints"))
    .description("show what autoscalers must be told about the keys that rules add")
    .addOption(
      new Option("-o, --output <format>", "output format")
        .choices(["table", "json", "terraform"])
        .default("table"),
    )
    .action(async (_, command: Command) =>
      (await import("../commands/hints.ts")).hints(command.optsWithGlobals()),
    );
}
