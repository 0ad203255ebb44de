/** Every command and flag. Each handler is imported only when it runs, so that `--help` is quick. */
import { Command } from "commander";
import { VERSION } from "../base/version.ts";
import { addFleetCommands } from "./definitions/fleet.ts";
import { addHintsCommand } from "./definitions/hints.ts";
import { addNodeGroupCommands } from "./definitions/node-groups.ts";
import { configOption } from "./definitions/options.ts";
import { addRunCommand } from "./definitions/run.ts";
import { addTestCommand } from "./definitions/test.ts";

export function createProgram(): Command {
  const program = new Command("eks-node-labeler")
    .description(
      "Keeps the labels, taints, EC2 tags and kubelet settings of Amazon EKS nodes right.",
    )
    .version(VERSION)
    .addOption(configOption())
    .option(
      "--kubeconfig <file>",
      "the kubeconfig (default: KUBECONFIG, ~/.kube/config, the pod's account)",
    )
    .option("--context <name>", "the kubeconfig's context")
    .configureHelp({ showGlobalOptions: true })
    .addHelpText("after", "\nExit codes: 0 nothing differs, 1 something differs, 2 error.")
    .exitOverride();

  addRunCommand(program);
  addFleetCommands(program);
  addHintsCommand(program);
  addTestCommand(program);
  addNodeGroupCommands(program);
  return program;
}
