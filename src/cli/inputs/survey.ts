/** Reads nodes and their facts once, live or offline, for `plan`, `explain` and `cleanup`. */
import { backoffMs } from "../../base/backoff.ts";
import { pause } from "../../base/clock.ts";
import { compareText } from "../../base/compare-text.ts";
import { messageOf } from "../../base/errors.ts";
import type { Facts } from "../../facts/facts.ts";
import { attachedKinds, gatherAttached, gatherFacts, type Lookups } from "../../facts/gather.ts";
import { viewNode, type NodeView } from "../../model/node.ts";
import type { Policy } from "../../model/policy.ts";
import type { Surveyed } from "../../plan/fleet.ts";
import type { ClaimZones } from "../../plan/pins.ts";
import { count, showProgress } from "../output/terminal.ts";
import { openCluster, type Cluster, type NodeOptions, type Wanted } from "./cluster.ts";

const ATTEMPTS = 4;

export interface SourceOptions extends NodeOptions {
  instances?: string[];
}

export interface Sources {
  cluster: Cluster;
  lookups: Lookups;
}

export interface Reading {
  facts: Facts;
  /** Why AWS could not be read in full. */
  error?: string;
}

export async function openSources(options: SourceOptions, wanted?: Wanted): Promise<Sources> {
  if (options.nodes !== undefined && !options.instances) {
    throw new Error("--nodes needs --instances, the output of `aws ec2 describe-instances`");
  }
  const cluster = await openCluster(options, wanted);
  const lookups = options.instances
    ? await (await import("./aws-snapshot.ts")).readAwsSnapshot(options.instances)
    : new (await import("../../aws/lookups.ts")).Aws();
  return { cluster, lookups };
}

/** Every node, by name, with facts for those that are `wanted`. */
export async function survey(
  policy: Policy,
  { cluster, lookups }: Sources,
  wanted: (node: NodeView) => boolean,
): Promise<{ nodes: Surveyed[]; errors: string[] }> {
  const nodes: (Surveyed & Reading)[] = [];
  let done = 0;
  const read = async (entry: Surveyed & Reading): Promise<void> => {
    Object.assign(entry, { error: undefined }, await readFacts(policy, lookups, entry.node));
    if (++done % 100 === 0)
      showProgress(
        `Reading EC2: ${Math.min(done, nodes.length)} of ${count(nodes.length, "node")}`,
      );
  };
  try {
    const readings: Promise<void>[] = [];
    for await (const page of cluster.pages()) {
      const entries = page.map((raw) => ({ node: viewNode(raw), facts: {} }));
      for (const entry of entries) {
        nodes.push(entry);
        if (wanted(entry.node)) readings.push(read(entry));
      }
      showProgress(`Listing nodes: ${nodes.length}`);
    }
    await Promise.all(readings);
    for (let attempt = 1; attempt < ATTEMPTS && nodes.some(({ error }) => error); attempt++) {
      await pause(backoffMs(attempt));
      await Promise.all(nodes.filter(({ error }) => error).map(read));
    }
  } finally {
    showProgress("");
  }
  nodes.sort((a, b) => compareText(a.node.name, b.node.name));
  return { nodes, errors: [...new Set(nodes.flatMap(({ error }) => error ?? []))] };
}

export async function readFacts(
  policy: Policy,
  lookups: Lookups,
  node: NodeView,
): Promise<Reading> {
  if (typeof node.instance === "string") return { facts: {} };
  const request = {
    policy,
    lookups,
    subject: { ...node.instance, urgent: false },
    attached: attachedKinds(policy, node),
  };
  const facts = await gatherFacts(request);
  if (facts.gap?.reason === "lookup-failed") return { facts, error: facts.gap.message };
  if (!facts.instance || request.attached.length === 0) return { facts };
  const { attached, error } = await gatherAttached(request, facts.instance);
  return {
    facts: { ...facts, attached },
    error: error === undefined ? undefined : messageOf(error),
  };
}

export async function readClaims(
  policy: Policy,
  cluster: Cluster,
): Promise<Map<string, ClaimZones>> {
  const claims = [...new Set(policy.pins.flatMap(({ claim }) => claim ?? []))];
  return new Map(
    await Promise.all(
      claims.map(async (claim) => [claim, await cluster.claimZones(claim)] as const),
    ),
  );
}

/** Results that rest on a failed read are shown, but must not pass for the whole truth. */
export function failIfIncomplete([first]: readonly string[]): void {
  if (first !== undefined)
    throw new Error(`AWS could not be read in full, so this is incomplete: ${first}`);
}
