import { loadConfig } from "../../config/load.ts";
import type { KubeNode } from "../../model/node.ts";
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
      nodes.push(...page.map(trim));
      yield page;
    }
  }
  const fleet = await survey(policy, { ...sources, cluster: { ...cluster, pages } }, () => true);
  // A rule that was checked against only some of the nodes could change the others.
  failIfIncomplete(fleet.errors);

  const machines = fleet.nodes.flatMap(({ node, facts: { instance } }) =>
    instance ? [{ node, instance }] : [],
  );
  const lines = starterConfig(nodes, machines);
  await loadConfig("the starter config", lines.join("\n"), false);
  printLines(lines);
}

/** Most of a Node is its images and field managers. */
function trim({ metadata: { name, labels, annotations }, spec, status }: KubeNode): KubeNode {
  const { capacity, allocatable, nodeInfo } = status ?? {};
  return {
    metadata: { name, labels, annotations },
    spec,
    status: { capacity, allocatable, nodeInfo: { osImage: nodeInfo?.osImage } },
  };
}
