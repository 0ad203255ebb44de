/** Reads nodes and their facts once, live or offline, for the commands that plan. */
import { setFlagsFromString } from "node:v8";
import { pause } from "../../base/clock.ts";
import { compareText } from "../../base/compare-text.ts";
import { messageOf } from "../../base/errors.ts";
import { deniedSources, type Lookups } from "../../facts/gather.ts";
import { readFacts } from "../../facts/read.ts";
import { instance } from "../../facts/sources/instance.ts";
import { viewNode, type NodeView } from "../../model/node.ts";
import type { Policy } from "../../model/policy.ts";
import { lacksFacts } from "../../plan/brake.ts";
import type { Surveyed } from "../../plan/fleet.ts";
import type { ClaimZones } from "../../plan/pins.ts";
import { count, showProgress, someOf } from "../output/terminal.ts";
import { openCluster, type Cluster, type NodeOptions, type Wanted } from "./cluster.ts";

const OFFLINE_READINGS = 20;

export interface SourceOptions extends NodeOptions {
  instances?: string[];
}

export interface Sources {
  cluster: Cluster;
  lookups: Lookups;
  /** Whether `lookups` answers from files. */
  isOffline?: boolean;
}

export interface Survey {
  /** Sorted by name. */
  nodes: Surveyed[];
  /** Why the facts are incomplete. */
  errors: string[];
}

export async function openSources(options: SourceOptions, wanted?: Wanted): Promise<Sources> {
  if (options.nodes !== undefined && !options.instances)
    throw new Error(`--nodes needs --instances, the output of \`${instance.command}\``);
  const cluster = await openCluster(options, wanted);
  if (options.instances) {
    // What is allocated during an incremental collection outlives it, and reading files allocates fast.
    setFlagsFromString("--no-incremental-marking");
    const { readAwsSnapshot, searchAwsSnapshot } = await import("./aws-snapshot.ts");
    const open = wanted?.searchFor ? searchAwsSnapshot : readAwsSnapshot;
    return { cluster, lookups: await open(options.instances), isOffline: true };
  }
  const { Aws, withRetries } = await import("../../aws/lookups.ts");
  return { cluster, lookups: withRetries(new Aws()) };
}

/** Every node, with facts for those that are `wanted`. Only a page of whole nodes is held at a time. */
export async function survey(
  policy: Policy,
  sources: Sources,
  wanted: (node: NodeView) => boolean,
): Promise<Survey> {
  const nodes: Surveyed[] = [];
  const readings: Promise<void>[] = [];
  let done = 0;
  const onRead = (): void => {
    if (++done % 100 === 0) showProgress(`Reading EC2: ${done} of ${count(nodes.length, "node")}`);
  };
  try {
    for await (const page of sources.cluster.pages()) {
      const entries = page.map((raw) => ({ node: viewNode(raw), facts: {} }));
      nodes.push(...entries);
      showProgress(`Listing nodes: ${nodes.length}`);
      const reading = addFacts(
        policy,
        sources,
        entries.filter(({ node }) => wanted(node)),
        onRead,
      );
      // AWS is asked while the next page is listed. Files leave nothing to wait for.
      if (sources.isOffline) await reading;
      else readings.push(reading);
    }
    await Promise.all(readings);
  } finally {
    showProgress("");
  }
  nodes.sort((a, b) => compareText(a.node.name, b.node.name));
  return { nodes, errors: await errorsIn(nodes, sources) };
}

/** Reads the facts of these nodes into their entries. */
export async function addFacts(
  policy: Policy,
  { lookups, isOffline }: Sources,
  entries: readonly Surveyed[],
  onRead?: () => void,
): Promise<void> {
  const read = async (entry: Surveyed): Promise<void> => {
    entry.facts = await readFacts(policy, lookups, entry.node);
    onRead?.();
  };
  // Files answer at once, and Node.js cleans up after their answers only in a pause.
  const size = isOffline ? OFFLINE_READINGS : entries.length;
  for (let start = 0; start < entries.length; start += size) {
    await Promise.all(entries.slice(start, start + size).map(read));
    await pause(0);
  }
}

/** Why the facts of these nodes are not the whole truth. A node that was not read gives no error. */
export async function errorsIn(
  nodes: readonly Surveyed[],
  { isOffline }: Sources,
): Promise<string[]> {
  const failures = nodes.flatMap(({ facts }) => [
    ...(facts.error === undefined ? [] : [messageOf(facts.error)]),
    ...deniedSources(facts).map(({ message }) => message),
  ]);
  const missing = nodes.filter(({ facts }) => facts.gap?.reason === "not-found");
  // A node that is not Ready may simply have lost its instance, unless every node has.
  const isAnyFound = nodes.some(
    ({ facts }) => facts.instance || facts.gap?.reason === "instance-gone",
  );
  const unexplained = missing.filter(({ node, facts }) => !isAnyFound || lacksFacts(node, facts));
  const [first] = unexplained;
  if (!first) return [...new Set(failures)];
  const names = someOf(
    unexplained.map(({ node }) => node.name),
    1,
  );
  const remedy = isOffline
    ? `give --instances the output of \`${instance.command}\`, for the nodes' account and each of their regions`
    : `the credentials from ${await (await import("../../aws/credentials.ts")).describeCredentials()} may be for another AWS account`;
  return [...new Set(failures), `${first.facts.gap?.message} for ${names}; ${remedy}`];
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
