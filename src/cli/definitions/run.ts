import { isatty } from "node:tty";
import { InvalidArgumentError, Option, type Command } from "commander";
import { suggestion } from "../../base/suggest.ts";
import type { Address } from "./options.ts";

export function addRunCommand(program: Command): void {
  program
    .command("run", { isDefault: true })
    .description("run the controller (the default where there is no terminal)")
    .addOption(
      new Option("--once", "make one pass and exit").conflicts(["leaderElect", "webhookAddress"]),
    )
    .option("--dry-run", "log the changes and make none")
    .option("--leader-elect", "write only while holding a Lease")
    .option("--metrics-address <host:port>", "serve /metrics, /healthz and /readyz", parseAddress)
    .option(
      "--webhook-address <host:port>",
      "serve the admission webhook; off loopback it needs WEBHOOK_TOKEN",
      parseAddress,
    )
    .option("--webhook-cert-dir <dir>", "where the webhook's tls.crt and tls.key are")
    .allowExcessArguments()
    .hook("preAction", (run) => {
      refuseUnknownCommand(program, run);
      refuseBareCommandAtTerminal(program, run);
    })
    .action(async (_, command: Command) =>
      (await import("../commands/run.ts")).run(command.optsWithGlobals()),
    );
}

/** A misspelt command would otherwise be taken for an argument of the default one. */
function refuseUnknownCommand(program: Command, { args: [word] }: Command): void {
  if (word === undefined) return;
  const commands = program.commands.map((command) => command.name());
  throw new Error(`unknown command "${word}"${suggestion(word, commands)}`);
}

/**
 * aws-node-labeler's pod gives no arguments, so none must mean `run`. A person who types none
 * expects help, and would instead start a controller with an administrator's rights.
 */
function refuseBareCommandAtTerminal(program: Command, run: Command): void {
  const isBare = program.args[0] !== "run" && Object.keys(run.opts()).length === 0;
  if (isBare && [0, 1, 2].some((descriptor) => isatty(descriptor))) program.help({ error: true });
}

function parseAddress(text: string): Address {
  const [, bracketed, plain, port] = /^(?:\[([^\]]+)\]|([^:]*)):(\d{1,5})$/.exec(text.trim()) ?? [];
  if (port === undefined || Number(port) > 65535) {
    throw new InvalidArgumentError(
      "Expected HOST:PORT, such as 127.0.0.1:8080, or :8080 for every address.",
    );
  }
  return { host: bracketed ?? (plain || undefined), port: Number(port) };
}
