import { Aws, withRetries } from "../../aws/lookups.ts";
import { systemClock } from "../../base/clock.ts";
import { messageOf } from "../../base/errors.ts";
import { silentLogger } from "../../base/log.ts";
import { retryBriefly } from "../../base/retry.ts";
import { Controller, UNREAD } from "../../controller/controller.ts";
import type { KubeClient } from "../../kube/client.ts";
import { isGated } from "../../model/node-state.ts";
import type { Policy } from "../../model/policy.ts";
import { nextCleanupStep, otherRecords, planCleanup, type Removal } from "../../plan/cleanup.ts";
import { PlanCompactor } from "../../plan/compact.ts";
import type { GlobalOptions, OutputOptions } from "../definitions/options.ts";
import { loadPolicy } from "../inputs/config.ts";
import { confirm } from "../inputs/confirm.ts";
import { openLiveCluster } from "../inputs/live-cluster.ts";
import { failIfIncomplete, survey, type Sources } from "../inputs/survey.ts";
import { editsAsJson, hasEdits, renderDiff, summarize } from "../output/diff.ts";
import { count, printLines, printNotice, section, someOf, streamJson } from "../output/terminal.ts";

const SHOWN = 10;

interface CleanupOptions extends GlobalOptions, OutputOptions {
  yes?: boolean;
  dryRun?: boolean;
}

/** What outlasts the preview. The removal reads the nodes afresh, so they are not kept twice. */
interface Shown {
  /** Of the nodes that have something to remove. */
  uids: ReadonlySet<string | undefined>;
  /** The names of those whose facts could not be read. */
  unread: ReadonlySet<string>;
  errors: string[];
  obstacles: string[];
}

export async function cleanup(options: CleanupOptions): Promise<void> {
  const loaded = await loadPolicy(options, true);
  // The records say what to remove, on every node, so the rules' own facts are not read.
  const policy: Policy = {
    ...loaded,
    pins: [],
    nodeSelector: [],
    isEmpty: false,
    needs: { ...loaded.needs, reads: {} },
  };
  const [cluster, aws] = [await openLiveCluster(options), new Aws()];
  const shown = await showRemovals(policy, { cluster, lookups: withRetries(aws) }, options);

  if (
    shown.uids.size > 0 &&
    (options.dryRun ||
      !(
        options.yes ||
        (await confirm("Stop the controller first, or it will put all this back. Remove it?"))
      ))
  ) {
    printNotice(
      options.dryRun ? "Nothing was removed." : "Nothing was removed. Pass --yes to remove it.",
    );
    process.exitCode = 1;
  } else if (shown.uids.size > 0) {
    await removeAll(policy, cluster.client, aws, shown);
    printNotice("Removed.");
  }
  failIfIncomplete(shown.errors);
  if (shown.obstacles.length > 0) throw listError("keys of ours may remain", shown.obstacles);
}

async function showRemovals(
  policy: Policy,
  sources: Sources,
  { output }: OutputOptions,
): Promise<Shown> {
  const { nodes, errors } = await survey(policy, sources, () => true);
  const compactor = new PlanCompactor();
  const removals = nodes.map(({ node, facts }) => {
    const removal = planCleanup(policy, node, facts);
    return { ...removal, changes: removal.changes.map((change) => compactor.shared(change)) };
  });
  const wanted = removals.filter(hasEdits);

  if (output === "json") await streamJson({ nodes: wanted.map(editsAsJson) });
  else
    printLines(
      wanted.length > 0
        ? [...section("To remove", renderDiff(wanted)), summarize(removals)]
        : ["Nothing to remove."],
    );
  noteWhatStays(policy, removals);
  return {
    uids: new Set(wanted.map(({ node }) => node.uid)),
    unread: new Set(wanted.filter(({ isUnread }) => isUnread).map(({ node }) => node.name)),
    errors,
    obstacles: removals.flatMap(({ node, obstacles }) =>
      obstacles.map((obstacle) => `${node.name}: ${obstacle}`),
    ),
  };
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

/** One pass of the controller, with a plan that removes what the records list. */
async function removeAll(
  policy: Policy,
  kube: KubeClient,
  aws: Aws,
  { uids, unread }: Shown,
): Promise<void> {
  const log = silentLogger();
  const context = { policy, kube, aws, log, clock: systemClock, retries: retryBriefly };
  const controller = new Controller(
    { ...context, leadership: { isLeader: true }, meter: undefined, dryRun: false },
    {
      concerns: (uid) => uids.has(uid),
      plan: ({ node, facts = {} }) => nextCleanupStep(policy, node, facts),
    },
  );
  const undone = await controller.runOnce(new AbortController().signal);
  // A reading that failed before the removals were shown has been reported with them.
  const failures = undone
    .filter(({ what, subject }) => what !== UNREAD || !unread.has(subject))
    .map(({ subject, error }) => `${subject}: ${messageOf(error)}`);
  if (failures.length > 0)
    throw listError(`${count(failures.length, "removal")} failed; run cleanup again`, failures);
}
