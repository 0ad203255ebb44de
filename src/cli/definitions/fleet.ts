import type { Command } from "commander";
import { offline, outputOption } from "./options.ts";

export function addFleetCommands(program: Command): void {
  offline(program.command("plan"))
    .description("show what run would change")
    .option("-l, --selector <selector>", "show only these nodes")
    .addOption(outputOption())
    .action(async (_, command: Command) =>
      (await import("../commands/plan.ts")).plan(command.optsWithGlobals()),
    );

  offline(program.command("explain"))
    .description("show a node's facts, and why each key is or is not set")
    .argument("<node>", "the node's name")
    .addOption(outputOption())
    .action(async (name: string, _, command: Command) =>
      (await import("../commands/explain.ts")).explain(name, command.optsWithGlobals()),
    );

  program
    .command("validate")
    .description("check a config or the chart's values, offline")
    .addOption(outputOption())
    .action(async (_, command: Command) =>
      (await import("../commands/validate.ts")).validate(command.optsWithGlobals()),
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
    .addOption(outputOption(["json", "yaml", "table"]))
    .action(async (_, command: Command) =>
      (await import("../commands/permissions.ts")).iam(command.optsWithGlobals()),
    );
  permissions
    .command("rbac")
    .description("print the roles and their bindings")
    .option("--leader-elect", "include the Lease")
    .option("-n, --namespace <name>", "the controller's namespace", "kube-system")
    .option("--service-account <name>", "the controller's service account", "eks-node-labeler")
    .addOption(outputOption(["yaml", "json", "table"]))
    .action(async (_, command: Command) =>
      (await import("../commands/permissions.ts")).rbac(command.optsWithGlobals()),
    );

  program
    .command("cleanup")
    .description("remove what the ownership records list, after showing it")
    .option("-y, --yes", "do not ask")
    .option("--dry-run", "only show it")
    .addOption(outputOption())
    .action(async (_, command: Command) =>
      (await import("../commands/cleanup.ts")).cleanup(command.optsWithGlobals()),
    );
}
