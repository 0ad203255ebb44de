import { readText } from "../base/read-text.ts";
import type { Policy } from "../model/policy.ts";
import type { NodeGroup } from "../node-groups/schema.ts";
import { compileConfig } from "./compile.ts";
import { formatProblem, type Problem } from "./problems.ts";
import { MAX_CONFIG_BYTES } from "./yaml.ts";

export interface Loaded {
  policy: Policy;
  nodeGroups: readonly NodeGroup[];
  warnings: string[];
}

export async function readConfig(path: string | undefined): Promise<string> {
  return path === undefined ? "" : readText(path, MAX_CONFIG_BYTES);
}

/** Throws one error that lists every problem. `forgiving` is the allowance for typos that `run` makes. */
export async function loadConfig(
  path: string | undefined,
  text: string,
  forgiving: boolean,
): Promise<Loaded> {
  const { policy, nodeGroups = [], problems } = await compileConfig(text);
  const isFatal = ({ severity }: Problem): boolean =>
    severity === "error" || (severity === "typo" && !forgiving);
  const lines = problems.map((problem) =>
    formatProblem(path ?? "", problem, isFatal(problem) ? "error" : "warning"),
  );
  if (!policy || problems.some(isFatal))
    throw new Error(["the config is not valid", ...lines].join("\n"));
  if (policy.hasTypos)
    lines.push("until these warnings are fixed, nothing is removed and no gate is lifted");
  return { policy, nodeGroups, warnings: lines };
}
