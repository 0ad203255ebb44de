/** Finds the node that someone means, by its name or by its instance's id. */
import { instance as instanceSource } from "../../facts/sources/instance.ts";
import { viewNode, type NodeView } from "../../model/node.ts";
import type { Sources } from "./survey.ts";

// A providerID ends in the id, so it can be pasted too.
const INSTANCE_ID = /(?:^|\/)(i-[0-9a-f]+)$/;

/** The node's name or the instance's id in what someone typed. */
export function nameOrId(typed: string): string {
  // `kubectl get nodes -o name` prints a prefix.
  const name = typed
    .trim()
    .toLowerCase()
    .replace(/^nodes?\//, "");
  return INSTANCE_ID.exec(name)?.[1] ?? name;
}

/** `name` is what `nameOrId` gives. */
export async function findNode(sources: Sources, name: string): Promise<NodeView> {
  const id = INSTANCE_ID.exec(name)?.[1];
  const named = name === "" ? undefined : await sources.cluster.node(name);
  const node = named
    ? viewNode(named)
    : id && ((await askEc2(sources, id)) ?? (await search(sources, id)));
  if (node) return node;
  throw new Error(id ? `no node has the instance ${id}` : `there is no node named ${name}`);
}

/** The API cannot select nodes by providerID, but most are named after the instance's host name. */
async function askEc2({ cluster, lookups }: Sources, id: string): Promise<NodeView | undefined> {
  for await (const region of cluster.regions()) {
    const subject = { id, zone: "", region, urgent: true };
    // This is only a shortcut. If AWS fails, the search still finds the node, and its facts say why.
    const hostName = await lookups
      .get(instanceSource, id, subject, ({ PrivateDnsName }) => PrivateDnsName ?? "")
      .catch(() => "");
    if (hostName === undefined) continue;
    const found = hostName ? await cluster.node(hostName) : undefined;
    return found && [viewNode(found)].find((node) => runsOn(node, id));
  }
  return undefined;
}

async function search({ cluster }: Sources, id: string): Promise<NodeView | undefined> {
  for await (const page of cluster.pages()) {
    const found = page.map(viewNode).find((node) => runsOn(node, id));
    if (found) return found;
  }
  return undefined;
}

function runsOn({ instance }: NodeView, id: string): boolean {
  return typeof instance === "object" && instance.id === id;
}
