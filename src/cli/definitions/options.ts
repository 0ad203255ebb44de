import { InvalidArgumentError, Option, type Command } from "commander";

export interface GlobalOptions {
  config?: string;
  kubeconfig?: string;
  context?: string;
}

export interface OutputOptions {
  output: "table" | "json";
}

/** Commander would keep only the last `-c`, and the others would pass for checked. */
export function configOption(): Option {
  let isGiven = false;
  return new Option("-c, --config <file>", "the config file")
    .env("CONFIG_FILE")
    .argParser((file) => {
      if (isGiven)
        throw new InvalidArgumentError("A command reads one config, so run it once for each.");
      isGiven = true;
      return file;
    });
}

/** The first format is the default. */
export function outputOption(formats: readonly string[] = ["table", "json"]): Option {
  return new Option("-o, --output <format>", "output format").choices(formats).default(formats[0]);
}

export function nodesOption(): Option {
  return new Option(
    "--nodes <file>",
    "read nodes offline, from `kubectl get nodes -o json` (or yaml)",
  );
}

/** Adds the flags that read nodes and AWS from files. */
export function offline(command: Command): Command {
  const description =
    "read AWS offline, from `aws ec2 describe-instances`; repeat for other Describe results";
  return command
    .addOption(nodesOption())
    .option("--instances <file>", description, (file: string, files?: string[]) => [
      ...(files ?? []),
      file,
    ]);
}

export interface Address {
  /** Absent: every address. */
  host: string | undefined;
  port: number;
}
