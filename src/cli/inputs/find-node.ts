/** Finds the node that someone means, by its name or by its instance's id. */
import { instance as instanceSource } from "../../facts/sources/instance.ts";
import { viewNode, type NodeView } from "../../model/node.ts";
import type { Sources } from "./survey.ts";

// A providerID ends in the id, so it can be pasted too.
const INSTANCE_ID = /(?:^|\/)(i-[0-9a-f]+)$/;

export async function findNode(sources: Sources, typed: string): Promise<NodeView> {
  // `kubectl get nodes -o name` prints a prefix.
  const name = typed
    .trim()
    .toLowerCase()
    .replace(/^nodes?\//, "");
  const id = INSTANCE_ID.exec(name)?.[1];
  const named = name === "" ? undefined : await sources.cluster.node(id ?? name);
  const node = named
    ? viewNode(named)
    : id && ((await askEc2(sources, id)) ?? (await search(sources, id)));
  if (node) return node;
  throw new Error(id ? `no node has the instance ${id}` : `there is no node named ${name}`);
}

/** The API cannot select nodes by providerID, but most are named after the instance's host name. */
async function askEc2({ cluster, lookups }: Sources, id: string): Promise<NodeView | undefined> {
  const [sample] = (await cluster.pages({ pageSize: 1 }).next()).value ?? [];
  const other = sample && viewNode(sample).instance;
  const subject = {
    id,
    zone: "",
    region: typeof other === "object" ? other.region : undefined,
    urgent: true,
  };
  // This is only a shortcut. If AWS fails, the search still finds the node, and its facts say why.
  const described = await lookups.get(instanceSource, id, subject).catch(() => undefined);
  const found = described?.PrivateDnsName
    ? await cluster.node(described.PrivateDnsName)
    : undefined;
  return found && [viewNode(found)].find((node) => runsOn(node, id));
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
