/** The config, for commands that read it once. */
import { compileConfig } from "../../config/compile.ts";
import { loadConfig, readConfig, type Loaded } from "../../config/load.ts";
import { formatProblem } from "../../config/problems.ts";
import type { DeployedConfig } from "../../kube/deployed-config.ts";
import type { Policy } from "../../model/policy.ts";
import type { GlobalOptions } from "../definitions/options.ts";
import { printNotice } from "../output/terminal.ts";
import type { NodeOptions } from "./cluster.ts";
import { configIn } from "./helm-values.ts";

export interface ConfigText {
  text: string;
  /** Where it came from, for people. Absent where there is no config. */
  source?: string;
  /** Present for a config that is deployed. */
  namespace?: string;
}

export type FoundConfig = Loaded & Pick<ConfigText, "source">;

/** `likeRun` is for commands that describe `run`, and so must forgive the typos that it forgives. */
export async function openConfig({ config }: GlobalOptions, likeRun = false): Promise<FoundConfig> {
  return load(await readNamed(config), likeRun);
}

export async function loadPolicy(options: GlobalOptions, likeRun = false): Promise<Policy> {
  return (await openConfig(options, likeRun)).policy;
}

/** Loads what `findConfigText` finds, and says on stderr which deployed config that is. */
export async function findConfig(options: NodeOptions, likeRun = false): Promise<FoundConfig> {
  const found = await findConfigText(options);
  const isDeployed = found.namespace !== undefined;
  if (isDeployed) printNotice(`Using the deployed config, from the ${found.source}.`);
  // The controller runs a deployed config in spite of its typos, so they must not stop a command.
  return load(found, likeRun || isDeployed);
}

/** The config that `--config` names, or else the deployed one, or else none. `--nodes` asks no cluster. */
export async function findConfigText(options: NodeOptions): Promise<ConfigText> {
  if (options.config || options.nodes !== undefined) return readNamed(options.config);
  const found = await readDeployed(options);
  const [deployed, ...others] = found === "denied" ? [] : found;
  if (!deployed) {
    const why = found === "denied" ? "you may not list ConfigMaps" : "none is deployed";
    printNotice(`Using no config: --config names none, and ${why}.`);
    return { text: "" };
  }
  if (others.length > 0) throw tooMany(deployed, others);
  return {
    text: deployed.text,
    source: `ConfigMap ${nameOf(deployed)}`,
    namespace: deployed.namespace,
  };
}

/** The deployed config that shares the ownership record of `policy`, where one can be read. */
export async function findRivalPolicy(
  options: GlobalOptions,
  { owner }: Policy,
): Promise<Policy | undefined> {
  const found = await readDeployed(options);
  if (found === "denied") {
    printNotice("warning: you may not list ConfigMaps, so the deployed config was not checked");
    return undefined;
  }
  const compiled = await Promise.all(found.map(({ text }) => compileConfig(text)));
  return compiled.find(({ policy }) => policy && policy.owner === owner)?.policy;
}

async function readNamed(path: string | undefined): Promise<ConfigText> {
  if (!path) return { text: "" };
  const { text, problems } = configIn(path, await readConfig(path));
  if (problems.length === 0) return { text, source: path };
  const lines = problems.map((problem) => formatProblem(path, problem, "error"));
  throw new Error(["the config is not valid", ...lines].join("\n"));
}

async function readDeployed(options: GlobalOptions): Promise<DeployedConfig[] | "denied"> {
  const { connect } = await import("./live-cluster.ts");
  const { findDeployedConfigs } = await import("../../kube/deployed-config.ts");
  return findDeployedConfigs(await connect(options));
}

async function load({ text, source }: ConfigText, likeRun: boolean): Promise<FoundConfig> {
  const loaded = await loadConfig(source, text, likeRun);
  for (const warning of loaded.warnings) printNotice(warning);
  return { ...loaded, source };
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
