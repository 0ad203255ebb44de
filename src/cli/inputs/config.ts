/** The config, for commands that read it once. */
import { loadConfig, readConfig, type Loaded } from "../../config/load.ts";
import { formatProblem } from "../../config/problems.ts";
import type { DeployedConfig } from "../../kube/deployed-config.ts";
import type { Policy } from "../../model/policy.ts";
import type { GlobalOptions } from "../definitions/options.ts";
import { printNotice } from "../output/terminal.ts";
import type { NodeOptions } from "./cluster.ts";
import { configIn } from "./helm-values.ts";

export interface FoundConfig extends Loaded {
  /** Where the config came from, for people. Absent where there is no config. */
  source?: string;
}

/** `likeRun` is for commands that describe `run`, and so must forgive the typos that it forgives. */
export async function openConfig({ config }: GlobalOptions, likeRun = false): Promise<Loaded> {
  if (!config) return load(undefined, "", likeRun);
  const { text, problems } = configIn(config, await readConfig(config));
  if (problems.length > 0) {
    const lines = problems.map((problem) => formatProblem(config, problem, "error"));
    throw new Error(["the config is not valid", ...lines].join("\n"));
  }
  return load(config, text, likeRun);
}

export async function loadPolicy(options: GlobalOptions, likeRun = false): Promise<Policy> {
  return (await openConfig(options, likeRun)).policy;
}

/**
 * The config that `--config` names, or else the one deployed in the cluster, or else none. In the
 * last two cases it says which on stderr. With `--nodes`, the cluster is not asked.
 */
export async function findConfig(options: NodeOptions, likeRun = false): Promise<FoundConfig> {
  if (options.config || options.nodes !== undefined)
    return { ...(await openConfig(options, likeRun)), source: options.config || undefined };

  const { connect } = await import("./live-cluster.ts");
  const { findDeployedConfigs } = await import("../../kube/deployed-config.ts");
  const found = await findDeployedConfigs(await connect(options));
  const [deployed, ...others] = found === "denied" ? [] : found;
  if (!deployed) {
    const why = found === "denied" ? "you may not list ConfigMaps" : "none is deployed";
    printNotice(`Using no config: --config names none, and ${why}.`);
    return openConfig(options);
  }
  if (others.length > 0) throw tooMany(deployed, others);
  const source = `ConfigMap ${nameOf(deployed)}`;
  printNotice(`Using the deployed config, from the ${source}.`);
  // The controller runs this text in spite of its typos, so they must not stop a command either.
  return { ...(await load(source, deployed.text, true)), source };
}

async function load(name: string | undefined, text: string, likeRun: boolean): Promise<Loaded> {
  const loaded = await loadConfig(name, text, likeRun);
  for (const warning of loaded.warnings) printNotice(warning);
  return loaded;
}

function tooMany(first: DeployedConfig, others: readonly DeployedConfig[]): Error {
  const names = [first, ...others].map(nameOf).join(", ");
  return new Error(
    `several configs are deployed (${names}), so name one with --config. To save one:\n` +
      `  kubectl -n ${first.namespace} get configmap ${first.name} -o jsonpath='{.data.config\\.yaml}' > config.yaml`,
  );
}

function nameOf({ namespace, name }: DeployedConfig): string {
  return `${namespace}/${name}`;
}
