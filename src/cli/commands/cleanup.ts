import { once } from "node:events";
import { createInterface } from "node:readline/promises";
import { AwsFailure } from "../../aws/failures.ts";
import { Aws } from "../../aws/lookups.ts";
import { backoffMs } from "../../base/backoff.ts";
import { pause } from "../../base/clock.ts";
import { messageOf } from "../../base/errors.ts";
import { isTransient } from "../../base/retry.ts";
import type { KubeClient } from "../../kube/client.ts";
import { getNode, patchNode } from "../../kube/nodes.ts";
import { isGated } from "../../model/node-state.ts";
import { viewNode } from "../../model/node.ts";
import type { Policy } from "../../model/policy.ts";
import { otherRecords, planCleanup, planNodeCleanup, type Removal } from "../../plan/cleanup.ts";
import type { GlobalOptions, OutputOptions } from "../definitions/options.ts";
import { loadPolicy } from "../inputs/config.ts";
import { openLiveCluster } from "../inputs/live-cluster.ts";
import { failIfIncomplete, survey } from "../inputs/survey.ts";
import { editsAsJson, hasEdits, renderDiff, summarize } from "../output/diff.ts";
import { count, printJson, printLines, printNotice, section, someOf } from "../output/terminal.ts";

const CONCURRENCY = 32;
const ATTEMPTS = 6;
const SHOWN = 10;

interface CleanupOptions extends GlobalOptions, OutputOptions {
  yes?: boolean;
  dryRun?: boolean;
}

export async function cleanup(options: CleanupOptions): Promise<void> {
  const loaded = await loadPolicy(options, true);
  // The records say what to remove, so the rules' own facts are not read.
  const policy: Policy = { ...loaded, needs: { ...loaded.needs, reads: {} } };
  const [cluster, aws] = [await openLiveCluster(options), new Aws()];
  const { nodes, errors } = await survey(policy, { cluster, lookups: aws }, () => true);
  const removals = nodes.map(({ node, facts }) => planCleanup(policy, node, facts));
  const wanted = removals.filter(hasEdits);

  if (options.output === "json") printJson({ nodes: wanted.map(editsAsJson) });
  else
    printLines(
      wanted.length > 0
        ? [...section("To remove", renderDiff(wanted)), summarize(removals)]
        : ["Nothing to remove."],
    );
  noteWhatStays(policy, removals);

  if (wanted.length > 0 && (options.dryRun || !(options.yes || (await confirm())))) {
    printNotice(
      options.dryRun ? "Nothing was removed." : "Nothing was removed. Pass --yes to remove it.",
    );
    process.exitCode = 1;
  } else if (wanted.length > 0) {
    await removeAll(policy, cluster.client, aws, wanted);
    printNotice("Removed.");
  }
  failIfIncomplete(errors);
  const obstacles = removals.flatMap(({ node, obstacles: all }) =>
    all.map((obstacle) => `${node.name}: ${obstacle}`),
  );
  if (obstacles.length > 0) throw listError("keys of ours may remain", obstacles);
}

function noteWhatStays(policy: Policy, removals: readonly Removal[]): void {
  const nodes = removals.map(({ node }) => node);
  const gated = nodes.filter((node) => isGated(policy, node)).length;
  if (gated > 0)
    printNotice(
      `The gate taint ${policy.gate.taint} is on ${count(gated, "node")}. It came from user data, so it stays.`,
    );
  const others = otherRecords(nodes, policy.owner);
  if (others.length > 0)
    printNotice(
      `Another install's keys stay, under ${someOf(others)}. To remove them, pass a config with that owner.`,
    );
}

function listError(title: string, lines: readonly string[]): Error {
  const more = lines.length > SHOWN ? [`and ${lines.length - SHOWN} more`] : [];
  return new Error([title, ...lines.slice(0, SHOWN), ...more].join("\n"));
}

async function confirm(): Promise<boolean> {
  if (!process.stdin.isTTY) return false;
  const terminal = createInterface({ input: process.stdin, output: process.stderr });
  const question = "Stop the controller first, or it will put all this back. Remove it? [y/N] ";
  // Ctrl-C and Ctrl-D close the terminal, and may leave the question unanswered.
  const closed = once(terminal, "close").then(() => "");
  const answer = await Promise.race([terminal.question(question).catch(() => ""), closed]);
  terminal.close();
  return /^y(es)?$/i.test(answer.trim());
}

async function removeAll(
  policy: Policy,
  client: KubeClient,
  aws: Aws,
  removals: readonly Removal[],
): Promise<void> {
  const failures: string[] = [];
  const fail = (removal: Removal, error: unknown): void => {
    failures.push(`${removal.node.name}: ${messageOf(error)}`);
    removal.mustKeepRecord = true;
  };
  // Tags go first, so that a second run still finds whatever this one could not remove.
  await Promise.all(
    removals.flatMap((removal) =>
      removal.tags.map(async (plan) => {
        const { instance } = removal.node;
        if (typeof instance === "string") return;
        await withRetries(() =>
          aws.tagWriter(instance.region).write(plan, () => {}, instance.zone),
        ).catch((error: unknown) => fail(removal, error));
      }),
    ),
  );
  const waiting = removals.filter(({ mustKeepRecord }) => !mustKeepRecord).values();
  const work = async (): Promise<void> => {
    for (const removal of waiting)
      await cleanNode(policy, client, removal).catch((error: unknown) => fail(removal, error));
  };
  await Promise.all(Array.from({ length: CONCURRENCY }, work));
  if (failures.length > 0)
    throw listError(`${count(failures.length, "removal")} failed; run cleanup again`, failures);
}

async function cleanNode(policy: Policy, client: KubeClient, removal: Removal): Promise<void> {
  let { node } = removal;
  await withRetries(async () => {
    const changes = planNodeCleanup(node, policy.owner, policy.gate.taint);
    if (changes.length === 0 || (await patchNode(client, node, changes))) return;
    const fresh = await getNode(client, node.name);
    if (fresh?.metadata.uid !== node.uid) return;
    node = viewNode(fresh);
    throw new Error("the node keeps changing");
  });
}

async function withRetries(attempt: () => Promise<void>): Promise<void> {
  for (let failures = 1; ; failures++) {
    try {
      return await attempt();
    } catch (error) {
      const mayPass =
        error instanceof AwsFailure
          ? error.kind === "throttled" || error.kind === "error"
          : isTransient(error);
      if (!mayPass || failures === ATTEMPTS) throw error;
      await pause(backoffMs(failures - 1));
    }
  }
}
