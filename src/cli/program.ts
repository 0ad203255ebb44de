/** Every command and flag. Each handler is imported only when it runs, so that `--help` is quick. */
import { Command, InvalidArgumentError, Option } from "commander";
import { suggestion } from "../base/suggest.ts";
import { VERSION } from "../base/version.ts";
import { addNodeGroupCommands } from "./definitions/node-groups.ts";
import { nodesOption, outputOption, type Address } from "./definitions/options.ts";

export function createProgram(): Command {
  const program = new Command("eks-node-labeler")
    .description(
      "Keeps the labels, taints, EC2 tags and kubelet settings of Amazon EKS nodes right.",
    )
    .version(VERSION)
    .addOption(new Option("-c, --config <file>", "the config file").env("CONFIG_FILE"))
    .option(
      "--kubeconfig <file>",
      "the kubeconfig (default: KUBECONFIG, ~/.kube/config, the pod's account)",
    )
    .option("--context <name>", "the kubeconfig's context")
    .configureHelp({ showGlobalOptions: true })
    .addHelpText("after", "\nExit codes: 0 nothing differs, 1 something differs, 2 error.")
    .exitOverride();

  program
    .command("run", { isDefault: true })
    .description("run the controller (the default)")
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
    .hook("preAction", (run) => refuseUnknownCommand(program, run))
    .action(async (_, command: Command) =>
      (await import("./commands/run.ts")).run(command.optsWithGlobals()),
    );

  offline(program.command("plan"))
    .description("show what run would change")
    .option("-l, --selector <selector>", "show only these nodes")
    .addOption(outputOption())
    .action(async (_, command: Command) =>
      (await import("./commands/plan.ts")).plan(command.optsWithGlobals()),
    );

  offline(program.command("explain"))
    .description("show a node's facts, and why each key is or is not set")
    .argument("<node>", "the node's name")
    .addOption(outputOption())
    .action(async (name: string, _, command: Command) =>
      (await import("./commands/explain.ts")).explain(name, command.optsWithGlobals()),
    );

  program
    .command("validate")
    .description("check the config, offline")
    .addOption(outputOption())
    .action(async (_, command: Command) =>
      (await import("./commands/validate.ts")).validate(command.optsWithGlobals()),
    );

  const permissions = program
    .command("permissions")
    .description("print the least rights that the config needs");
  permissions
    .command("iam")
    .description("print the IAM policy")
    .option(
      "--cluster-name <name>",
      "the cluster that tag writes are limited to (default: cluster_name)",
    )
    .addOption(outputOption())
    .action(async (_, command: Command) =>
      (await import("./commands/permissions.ts")).iam(command.optsWithGlobals()),
    );
  permissions
    .command("rbac")
    .description("print the roles and their bindings")
    .option("--leader-elect", "include the Lease")
    .option("-n, --namespace <name>", "the controller's namespace", "kube-system")
    .option("--service-account <name>", "the controller's service account", "eks-node-labeler")
    .addOption(outputOption())
    .action(async (_, command: Command) =>
      (await import("./commands/permissions.ts")).rbac(command.optsWithGlobals()),
    );

  program
    .command("cleanup")
    .description("remove what the ownership records list, after showing it")
    .option("-y, --yes", "do not ask")
    .option("--dry-run", "only show it")
    .addOption(outputOption())
    .action(async (_, command: Command) =>
      (await import("./commands/cleanup.ts")).cleanup(command.optsWithGlobals()),
    );

  addNodeGroupCommands(program);
  return program;
}

function offline(command: Command): Command {
  const description =
    "read AWS offline, from `aws ec2 describe-instances`; repeat for other Describe results";
  return command
    .addOption(nodesOption())
    .option("--instances <file>", description, (file: string, files?: string[]) => [
      ...(files ?? []),
      file,
    ]);
}

/** A misspelt command would otherwise be taken for an argument of the default one. */
function refuseUnknownCommand(program: Command, { args: [word] }: Command): void {
  if (word === undefined) return;
  const commands = program.commands.map((command) => command.name());
  throw new Error(`unknown command "${word}"${suggestion(word, commands)}`);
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
