/** From a config's text to a policy, with every problem found on the way. */
import { autoScalingGroup } from "../facts/sources/auto-scaling-group.ts";
import { CAPACITY_TYPE_LABEL } from "../model/keys.ts";
import type { Target } from "../model/outcome.ts";
import {
  mergeReads,
  type FromTags,
  type Keys,
  type NodeTarget,
  type Policy,
  type Rule,
  type TagPrefix,
} from "../model/policy.ts";
import { AUTOSCALER_TEMPLATE } from "../model/tag-lists.ts";
import { taintId } from "../model/taints.ts";
import type { NodeGroup } from "../node-groups/schema.ts";
import { HAS_NODE_GROUP } from "../rules/ec2-tags.ts";
import { readsFromTags } from "../rules/from-tags.ts";
import { checkConflicts } from "./conflicts.ts";
import { keysOf } from "./ec2-tags.ts";
import { parseConfig, usesOnlyOriginalFeatures } from "./parse.ts";
import { compilePin } from "./pins.ts";
import { arrange, type Path, type Problem } from "./problems.ts";
import { CEL_KEYS, compileEntry, sourceSchema, type Report, type Source } from "./rules.ts";
import { compileSafety, expiredApprovals, writtenApprovals } from "./safety.ts";
import type { Config } from "./schema.ts";
import { isRecord, readYaml } from "./yaml.ts";

export interface Compiled {
  /** Absent where a problem rules out running at all. */
  policy?: Policy;
  nodeGroups?: readonly NodeGroup[];
  problems: Problem[];
}

type Keyless = Omit<Rule, "key">;

const MAX_CEL_CHARACTERS = 65_536;
const SECTIONS = {
  label: "labels",
  annotation: "annotations",
  taint: "taints",
  tag: "ec2_tags",
} as const;

export async function compileConfig(text: string, now = Date.now()): Promise<Compiled> {
  const source = readYaml(text);
  if (source.problems.some(({ severity }) => severity === "error"))
    return { problems: arrange(source.problems) };
  const { config, root, problems } = parseConfig(source);
  problems.push(...source.problems);
  const report: Report = (severity, path, message) =>
    problems.push({ severity, message, ...source.locate(root, path) });

  const written = writtenEntries(source.data);
  const expressions = written
    .flatMap(({ entry }) => CEL_KEYS.map((key) => entry[key]))
    .filter((each) => typeof each === "string");
  const isTooMuch = expressions.reduce((sum, { length }) => sum + length, 0) > MAX_CEL_CHARACTERS;
  if (isTooMuch)
    report("error", [], `all expressions together are limited to ${MAX_CEL_CHARACTERS} characters`);
  const usesCel = expressions.length > 0 && !isTooMuch;
  const compileCel = usesCel
    ? (await import("../rules/cel/compile.ts")).compileExpression
    : undefined;
  const kept = new Set(writtenEntries(root).map(({ entry }) => entry));
  for (const { target, entry } of written) {
    const reportHere: Report = (severity, path, message) =>
      problems.push({ severity, message, ...source.locate(entry, path) });
    // If a blank condition counted as absent, it would apply its entry to every node.
    for (const key of CEL_KEYS.filter((name) => source.isBlank(entry, name)))
      reportHere("error", [key], `${key} is empty`);
    const rest = kept.has(entry) ? undefined : sourceSchema.safeParse(entry).data;
    if (rest) compileEntry(target, rest, reportHere, compileCel);
  }

  function compile(target: Target, entries: readonly Source[], index: number): Keyless[] {
    const at = (position: number): Path => [SECTIONS[target], position];
    const reportHere: Report = (severity, path, message) =>
      report(severity, [...at(index), ...path], message);
    const evaluator = compileEntry(target, entries[index] ?? {}, reportHere, compileCel);
    if (!evaluator) return [];
    for (const key of hiddenReads(config, target, evaluator))
      reportHere("advice", [], `this entry never sees ${key}, because the config writes it`);
    const lineOf = (position: number): number | undefined =>
      entries[position] && source.locate(root, at(position)).line;
    const sharesLine = [index - 1, index + 1].map(lineOf).includes(lineOf(index));
    const name = `line ${lineOf(index)}${sharesLine ? `, entry ${index + 1}` : ""}`;
    return [{ ...evaluator, name }];
  }
  const rules = (target: NodeTarget): Rule[] =>
    config[SECTIONS[target]].flatMap((entry, index, all) => {
      const key =
        "effect" in entry ? taintId({ key: entry.name, effect: entry.effect }) : entry.name;
      return compile(target, all, index).map((rule) => ({ ...rule, key }));
    });
  const compiled = {
    labels: rules("label"),
    annotations: rules("annotation"),
    taints: rules("taint"),
    ec2Tags: config.ec2_tags.flatMap((entry, index, all) => {
      const { resources, overwrite, from_node_group: isCopy } = entry;
      return compile("tag", all, index).flatMap((rule) =>
        keysOf(entry).map((key) => ({
          ...rule,
          ...(isCopy && HAS_NODE_GROUP),
          ...key,
          resources,
          overwrite,
        })),
      );
    }),
  };
  checkConflicts(config, report);
  await checkMaxPodsExpressions(config, report);
  for (const entry of writtenApprovals(source.data)) {
    // Taken for absent, a blank time would make the approval stand for good.
    if (source.isBlank(entry, "until"))
      problems.push({
        severity: "error",
        message: "until is empty",
        ...source.locate(entry, ["until"]),
      });
  }
  for (const { path, message } of expiredApprovals(config.safety, now))
    report("advice", path, message);

  if (!usesOnlyOriginalFeatures(source.data)) {
    for (const problem of problems) if (problem.severity === "typo") problem.severity = "error";
  }
  if (problems.some(({ severity }) => severity === "error")) return { problems: arrange(problems) };

  const sections = isRecord(source.data) ? Object.keys(source.data) : [];
  const hasTypos = problems.some(({ severity }) => severity === "typo");
  return {
    policy: assemble(config, compiled, sections, hasTypos),
    nodeGroups: config.node_groups,
    problems: arrange(problems),
  };
}

/** CEL is loaded only if a group has such an expression. */
async function checkMaxPodsExpressions(config: Config, report: Report): Promise<void> {
  for (const [index, { settings }] of config.node_groups.entries()) {
    if (settings.maxPodsExpression === undefined) continue;
    const { expressionProblem } = await import("../node-groups/max-pods-expression.ts");
    const problem = expressionProblem(settings.maxPodsExpression);
    if (problem) report("error", ["node_groups", index, "kubelet", "max_pods_expression"], problem);
  }
}

function writtenEntries(data: unknown): { target: Target; entry: Record<string, unknown> }[] {
  return (Object.keys(SECTIONS) as Target[]).flatMap((target) => {
    const list: unknown = isRecord(data) && data[SECTIONS[target]];
    return Array.isArray(list) ? list.filter(isRecord).map((entry) => ({ target, entry })) : [];
  });
}

type Rules = Pick<Policy, "labels" | "annotations" | "taints" | "ec2Tags">;

function assemble(
  config: Config,
  rules: Rules,
  sections: readonly string[],
  hasTypos: boolean,
): Policy {
  const { eni_config: eni, gate } = config;
  const fromTags = compileFromTags(config.from_tags);
  const reads = mergeReads([
    ...Object.values(rules).flatMap((list) => list.map((rule) => rule.reads)),
    eni ? { labels: new Set([eni.suffix_label]) } : {},
    readsFromTags(fromTags) ? { tags: new Set() } : {},
  ]);
  if (config.from_tags.group_tags && reads.tags) reads[autoScalingGroup.name] = new Set(["tags"]);
  return {
    ...rules,
    eniConfig: eni && { annotation: eni.annotation, suffixLabel: eni.suffix_label },
    fromTags,
    gate: {
      taint: gate.taint,
      openAfterMs: gate.open_after,
      configured: sections.includes("gate") || config.node_groups.some((group) => group.gate),
    },
    pins: config.pins.map(compilePin),
    clusterName: config.cluster_name,
    owner: config.owner,
    nodeSelector: config.node_selector,
    resyncMs: config.resync_interval,
    needs: {
      reads,
      attached: (["volumes", "network_interfaces"] as const).filter((kind) =>
        rules.ec2Tags.some(({ resources }) => resources.includes(kind)),
      ),
    },
    prunes: sections.length > 0 && !hasTypos,
    hasTypos,
    isEmpty: sections.length === 0 && !hasTypos,
    safety: compileSafety(config.safety),
  };
}

function compileFromTags({
  lists,
  cluster_autoscaler,
  prefixes,
  allow,
  evict,
}: Config["from_tags"]): FromTags {
  const autoscaler = (["label", "taint"] as const).map((target): TagPrefix => ({
    tag: `${AUTOSCALER_TEMPLATE}${target}/`,
    target,
    key: "",
  }));
  const custom = prefixes.flatMap((prefix) =>
    (["label", "annotation", "taint"] as const).flatMap((target): TagPrefix[] => {
      const key = prefix[target];
      return key === undefined ? [] : [{ tag: prefix.tag, target, key }];
    }),
  );
  return { lists, prefixes: [...(cluster_autoscaler ? autoscaler : []), ...custom], allow, evict };
}

/** The keys that an entry names but cannot see, since it would otherwise never settle. */
function hiddenReads(config: Config, target: Target, { reads }: Pick<Rule, "reads">): string[] {
  const named = (
    keys: Keys | undefined,
    hidden: readonly { name?: string; name_suffix?: string }[],
  ): string[] =>
    keys === undefined || keys === "all"
      ? []
      : [...keys].filter((key) =>
          hidden.some(({ name, name_suffix }) =>
            name_suffix === undefined ? name === key : key.startsWith(name ?? ""),
          ),
        );
  const labels = target === "label" ? [{ name: CAPACITY_TYPE_LABEL }, ...config.labels] : [];
  return [
    ...named(reads.labels, [...labels, ...config.pins]),
    ...named(reads.annotations, config.annotations),
    ...named(
      reads.tags,
      config.ec2_tags.filter(({ resources }) => resources.includes("instance")),
    ),
  ];
}
