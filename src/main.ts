#!/usr/bin/env node
import { CommanderError } from "commander";
import { messageOf } from "./base/errors.ts";
import { printNotice } from "./cli/output/terminal.ts";
import { createProgram } from "./cli/program.ts";

const ERROR = 2;
const MIN_NODE = 26;

// npm only warns about `engines`, and an older Node.js would fail halfway through a command.
if (parseInt(process.versions.node) < MIN_NODE) {
  printNotice(
    `error: Node.js ${MIN_NODE} or later is needed, and this is ${process.versions.node}`,
  );
  process.exit(ERROR);
}

// `plan | head` closes the pipe early, which is no fault.
process.stdout.on("error", (error: NodeJS.ErrnoException) => {
  if (error.code !== "EPIPE") throw error;
});
// Node's own code for a crash is 1, which here means "something differs".
process.on("uncaughtException", (error) => {
  printNotice(error.stack ?? messageOf(error));
  process.exit(ERROR);
});
// A command ends by exiting. If it only runs out of things to wait for, Node would report success.
process.once("beforeExit", () => {
  printNotice("error: the command stopped before it had finished");
  process.exit(ERROR);
});

void createProgram()
  .parseAsync()
  .catch((error: unknown) => {
    if (!(error instanceof CommanderError)) printNotice(`error: ${messageOf(error)}`);
    process.exitCode = error instanceof CommanderError && error.exitCode === 0 ? 0 : ERROR;
  })
  // Timers and idle connections must not keep a finished command alive, nor exiting cut its output.
  .then(() => process.stdout.write("", () => process.stderr.write("", () => process.exit())));
