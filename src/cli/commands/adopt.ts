import { compareText } from "../../base/compare-text.ts";
import { messageOf } from "../../base/errors.ts";
import { CallError, retry } from "../../base/retry.ts";
import type { KubeClient } from "../../kube/client.ts";
import { getNode, patchNode } from "../../kube/nodes.ts";
import { splitTaintId } from "../../model/changes.ts";
import { isManaged } from "../../model/node-state.ts";
import { viewNode, type NodeView } from "../../model/node.ts";
import type { Policy } from "../../model/policy.ts";
import { matchesSelector, parseSelector } from "../../model/selector.ts";
import { adoptionChange, foreignKeys, type ForeignKey } from "../../plan/adopt.ts";
import type { Surveyed } from "../../plan/fleet.ts";
import type { GlobalOptions, OutputOptions } from "../definitions/options.ts";
import { findConfig, findRivalPolicy } from "../inputs/config.ts";
import { confirm } from "../inputs/confirm.ts";
import { connect } from "../inputs/live-cluster.ts";
import { failIfIncomplete, openSources, survey } from "../inputs/survey.ts";
import {
  count,
  paint,
  printable,
  streamJson,
  printLines,
  printNotice,
  section,
  someOf,
} from "../output/terminal.ts";

const CONCURRENCY = 32;

interface AdoptOptions extends GlobalOptions, OutputOptions {
  selector?: string;
  yes?: boolean;
}

interface Adoption extends Surveyed {
  keys: ForeignKey[];
  /** The node's value is not the rule's. */
  differing: ForeignKey[];
  /** The deployed config has no rule for these, so its controller would remove them once adopted. */
  undeployed: ForeignKey[];
}

export async function adopt(names: readonly string[], options: AdoptOptions): Promise<void> {
  const selector = parseSelector(options.selector ?? "");
  const { policy, source } = await findConfig(options);
  if (source === undefined)
    throw new Error("there is no config whose keys to adopt: pass --config");
  const deployed = options.config ? await findRivalPolicy(options, policy) : undefined;
  const isWanted = (node: NodeView): boolean =>
    isManaged(policy, node) && matchesSelector(selector, node.labels);
  const sources = await openSources(options);
  const [mine, theirs] = await Promise.all([
    survey(policy, sources, isWanted),
    deployed && survey(deployed, sources, isWanted),
  ]);
  failIfIncomplete([...mine.errors, ...(theirs?.errors ?? [])]);

  const deployedFacts = new Map(theirs?.nodes.map(({ node, facts }) => [node.name, facts]));
  const isNamed = (key: ForeignKey): boolean =>
    names.length === 0 || names.some((name) => isCalled(key, name));
  const assess = ({ node, facts }: Surveyed): Adoption => {
    const found = foreignKeys(policy, node, facts, Date.now()).filter(isNamed);
    const kept =
      deployed && foreignKeys(deployed, node, deployedFacts.get(node.name) ?? {}, Date.now());
    const isDeployed = ({ target, key }: ForeignKey): boolean =>
      kept?.some((other) => other.target === target && other.key === key) ?? true;
    const agreeing = found.filter(({ agrees }) => agrees);
    return {
      node,
      facts,
      keys: agreeing.filter(isDeployed),
      differing: found.filter(({ agrees }) => !agrees),
      undeployed: agreeing.filter((key) => !isDeployed(key)),
    };
  };
  const all = mine.nodes.filter(({ node }) => isWanted(node)).map(assess);
  const adoptions = all.filter(({ keys }) => keys.length > 0);
  await show(all, adoptions.length, options);
  for (const name of names) {
    if (
      all.some(({ keys, differing, undeployed }) =>
        [...keys, ...differing, ...undeployed].some((key) => isCalled(key, name)),
      )
    )
      continue;
    printNotice(`warning: no node has a key ${name} that a rule sets and that nobody owns`);
  }
  if (adoptions.length === 0) return;

  if (
    !options.yes &&
    !(await confirm("Once adopted, a key is removed when no rule sets it. Adopt these?"))
  ) {
    printNotice("Nothing was adopted. Pass --yes to adopt it.");
    process.exitCode = 1;
    return;
  }
  await adoptAll(await connect(options), policy, adoptions, assess);
  printNotice("Adopted.");
}

function isCalled({ target, key }: ForeignKey, name: string): boolean {
  return key === name || (target === "taint" && splitTaintId(key).key === name);
}

async function show(
  all: readonly Adoption[],
  adopting: number,
  { output }: OutputOptions,
): Promise<void> {
  if (output === "json") {
    const nodes = all
      .filter(
        ({ keys, differing, undeployed }) => keys.length + differing.length + undeployed.length > 0,
      )
      .map(({ node, keys, differing, undeployed }) => ({
        name: node.name,
        keys,
        differing,
        undeployed,
      }));
    return streamJson({ nodes });
  }
  printLines([
    ...section("To adopt", rows(all.flatMap(({ keys }) => keys))),
    ...section(
      "Not yet, because the rule gives another value",
      rows(all.flatMap(({ differing }) => differing)),
    ),
    ...section(
      "Not yet, because the deployed config has no rule for it and would remove it",
      rows(all.flatMap(({ undeployed }) => undeployed)),
    ),
    adopting > 0
      ? `${adopting.toLocaleString("en-US")} of ${count(all.length, "node")} have keys to adopt. No value changes.`
      : "Nothing to adopt.",
  ]);
}

function rows(keys: readonly ForeignKey[]): string[] {
  const groups = [...Map.groupBy(keys, ({ target, key }) => `${target} ${key}`)].sort(([a], [b]) =>
    compareText(a, b),
  );
  const width = Math.max(0, ...groups.map(([, same]) => count(same.length, "node").length));
  return groups.map(([name, same]) => {
    const rules = someOf([...new Set(same.map(({ rule }) => rule))], 2);
    return `${count(same.length, "node").padStart(width)}  ${printable(name)}  ${paint("dim", `# ${rules}`)}`;
  });
}

async function adoptAll(
  client: KubeClient,
  policy: Policy,
  adoptions: readonly Adoption[],
  assess: (node: Surveyed) => Adoption,
): Promise<void> {
  const adoptOn = (shown: Adoption): Promise<void> => {
    let { node, keys } = shown;
    return retry(async () => {
      const preconditions = keys.map(({ target, key, value }) => ({ target, key, before: value }));
      const changes = adoptionChange(node, policy.owner, keys);
      if (keys.length === 0 || (await patchNode(client, node, changes, { preconditions }))) return;
      const fresh = await getNode(client, node.name);
      if (fresh?.metadata.uid !== node.uid) return;
      node = viewNode(fresh);
      // Only what was shown is adopted, and only while it still qualifies.
      keys = assess({ ...shown, node }).keys.filter(({ target, key }) =>
        shown.keys.some((other) => other.target === target && other.key === key),
      );
      throw new CallError("the node keeps changing", { isTransient: true });
    });
  };
  const failures: string[] = [];
  const waiting = adoptions.values();
  const work = async (): Promise<void> => {
    for (const adoption of waiting)
      await adoptOn(adoption).catch((error: unknown) =>
        failures.push(`${adoption.node.name}: ${messageOf(error)}`),
      );
  };
  await Promise.all(Array.from({ length: CONCURRENCY }, work));
  if (failures.length > 0)
    throw new Error(
      `${count(failures.length, "node")} could not be updated, so run adopt again. The first was ${failures[0]}`,
    );
}
