import { InvalidArgumentError, type Command } from "commander";
import { suggestion } from "../../base/suggest.ts";
import { offline, outputOption } from "./options.ts";

const FAIL_ON = ["held", "removals", "evictions", "skips"] as const;
export type FailOn = (typeof FAIL_ON)[number];

export function addFleetCommands(program: Command): void {
  offline(program.command("init"))
    .description("print a starter config for the cluster as it is")
    .action(async (_, command: Command) =>
      (await import("../commands/init.ts")).init(command.optsWithGlobals()),
    );

  offline(program.command("plan"))
    .description("show what run would change")
    .option("-l, --selector <selector>", "show only these nodes")
    .option("--fail-on <list>", `exit 1 only for these: ${FAIL_ON.join(", ")}`, parseFailOn)
    .addOption(outputOption())
    .action(async (_, command: Command) =>
      (await import("../commands/plan.ts")).plan(command.optsWithGlobals()),
    );

  offline(program.command("explain"))
    .description("say how one node stands, and why each key is or is not set")
    .argument("<node>", "the node's name, or its instance's id")
    .option("--facts", "also list the facts that rules can use")
    .addOption(outputOption())
    .action(async (name: string, _, command: Command) =>
      (await import("../commands/explain.ts")).explain(name, command.optsWithGlobals()),
    );

  program
    .command("status")
    .description("show the leader, the config, the nodes and whatever needs attention")
    .addOption(outputOption())
    .action(async (_, command: Command) =>
      (await import("../commands/status.ts")).status(command.optsWithGlobals()),
    );

  program
    .command("adopt")
    .description("take ownership of existing keys that rules set, after showing them")
    .argument("[key...]", "adopt only these keys")
    .option("-l, --selector <selector>", "adopt only on these nodes")
    .option("-y, --yes", "do not ask")
    .addOption(outputOption())
    .action(async (keys: string[], _, command: Command) =>
      (await import("../commands/adopt.ts")).adopt(keys, command.optsWithGlobals()),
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

function parseFailOn(list: string, earlier: readonly FailOn[] = []): FailOn[] {
  const words = list
    .toLowerCase()
    .split(/[\s,]+/)
    .filter(Boolean);
  const kinds = (words.length > 0 ? words : [""]).map((word) => {
    const kind = FAIL_ON.find((known) => known === word);
    if (kind) return kind;
    throw new InvalidArgumentError(
      `Expected some of ${FAIL_ON.join(", ")}${suggestion(word, FAIL_ON) || "."}`,
    );
  });
  return [...new Set([...earlier, ...kinds])];
}
