import { Option, type Command } from "commander";
import { nodesOption, outputOption } from "./options.ts";

const REGION_HELP = "the AWS region, for what is not built in or given";

export function addNodeGroupCommands(program: Command): void {
  withNetworking(program.command("user-data"))
    .description("print the user data for a node group")
    .argument("<group>", "the name of an entry in node_groups")
    .option("--base64", "encode the result, as a launch template takes it")
    .option("--merge <file>", "add the settings to this user data (- for standard input)")
    .option("--cluster-name <name>", "for custom_ami and self_managed (default: cluster_name)")
    .option("--cluster-endpoint <url>", "the API server (default: from DescribeCluster)")
    .option("--cluster-ca <base64>", "its certificate authority (default: from DescribeCluster)")
    .option("--service-cidr <cidr>", "the service range (default: from DescribeCluster)")
    .option("--region <region>", REGION_HELP)
    .addOption(outputOption())
    .action(async (group: string, _options, command: Command) => {
      const { userData } = await import("../commands/user-data.ts");
      await userData(group, command.optsWithGlobals());
    });

  withNetworking(program.command("lint"))
    .description("say what nodes will run with, and what will be lost, before an apply")
    .argument(
      "<files...>",
      "plans or launch template versions as JSON, or user data (- for standard input)",
    )
    .addOption(
      new Option("--os <os>", "the OS, where a file does not name it").choices([
        "al2023",
        "al2",
        "bottlerocket",
      ]),
    )
    .option("--group <name>", "the entry of node_groups that a launch template or user data is for")
    .addOption(outputOption())
    .action(async (files: string[], _options, command: Command) => {
      const { lint } = await import("../commands/lint.ts");
      await lint(files, command.optsWithGlobals());
    });

  program
    .command("verify")
    .description("check that nodes got their group's settings, and say why not")
    .argument(
      "[groups...]",
      "entries of node_groups, or with none configured, the cluster's groups (default: all)",
    )
    .addOption(nodesOption())
    .option("--aws", "ask AWS for causes (the default, unless --nodes is given)")
    .option("--no-aws", "judge from the Node objects alone")
    .addOption(outputOption())
    .action(async (groups: string[], _options, command: Command) => {
      const { verify } = await import("../commands/verify.ts");
      await verify(groups, command.optsWithGlobals());
    });

  withNetworking(program.command("max-pods"))
    .description("print pod limits and default reservations for instance types")
    .argument("<types...>", "instance types, such as m6i.2xlarge")
    .option("--region <region>", REGION_HELP)
    .addOption(outputOption())
    .action(async (types: string[], _options, command: Command) => {
      const { printMaxPods } = await import("../commands/max-pods.ts");
      await printMaxPods(types, command.optsWithGlobals());
    });
}

function withNetworking(command: Command): Command {
  return command
    .option("--prefix-delegation", "the VPC CNI assigns /28 prefixes")
    .option("--custom-networking", "the VPC CNI keeps pods off the first interface")
    .option("--trunk-interface", "security groups for pods are on, which takes one interface")
    .option("--ipv6", "pods get IPv6 addresses");
}
