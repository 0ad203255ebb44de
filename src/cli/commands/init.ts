import { loadConfig } from "../../config/load.ts";
import type { KubeNode } from "../../model/node.ts";
import { trimNode } from "../../node-groups/verify/node-facts.ts";
import { failIfIncomplete, openSources, survey, type SourceOptions } from "../inputs/survey.ts";
import { printLines } from "../output/terminal.ts";
import { readingForStarter } from "../starter/labels.ts";
import { starterConfig } from "../starter/render.ts";

export async function init(options: SourceOptions): Promise<void> {
  const policy = readingForStarter((await loadConfig(undefined, "", false)).policy);
  const { cluster, ...sources } = await openSources(options);

  const nodes: KubeNode[] = [];
  async function* pages(): AsyncGenerator<KubeNode[]> {
    for await (const page of cluster.pages()) {
      nodes.push(...page.map(trimNode));
      yield page;
    }
  }
  const fleet = await survey(policy, { ...sources, cluster: { ...cluster, pages } }, () => true);
  // A rule that was checked against only some of the nodes could change the others.
  failIfIncomplete(fleet.errors);

  const lines = starterConfig(nodes, fleet.nodes);
  await loadConfig("the starter config", lines.join("\n"), false);
  printLines(lines);
}
