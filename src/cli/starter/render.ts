/** Writes the starter config. Text from tags and labels stays inside its comment or its quotes. */
import { stringify } from "yaml";
import type { KubeNode } from "../../model/node.ts";
import { recordAnnotation } from "../../model/record.ts";
import { AUTOSCALER_TEMPLATE, listTagTarget } from "../../model/tag-lists.ts";
import type { Surveyed } from "../../plan/fleet.ts";
import { count, printable } from "../output/terminal.ts";
import { suggestGroups } from "./groups.ts";
import { suggestLabels, type Machine } from "./labels.ts";

const COMMENT_WIDTH = 94;
// The config allows 65,536 characters of CEL. The rest is room for the user's own rules.
const MAX_EXPRESSION_CHARACTERS = 40_000;

/** `nodes` and `fleet` are the same nodes: with their capacity, and with their facts. */
export function starterConfig(nodes: readonly KubeNode[], fleet: readonly Surveyed[]): string[] {
  const machines = fleet.flatMap(({ node, facts: { instance } }) =>
    instance ? [{ node, instance }] : [],
  );
  const [cluster, ...otherClusters] = new Set(
    machines.flatMap(({ instance }) => instance.cluster ?? []),
  );
  const owner = freeOwner(fleet);
  const sections = [
    comment(
      `A starter config, made from ${count(nodes.length, "node")}. As it stands, it changes and removes nothing that they have. ` +
        "Check it with `plan`, and then hand the existing labels over with `adopt`.",
    ),
    cluster !== undefined && otherClusters.length === 0 ? yaml({ cluster_name: cluster }) : [],
    owner !== undefined
      ? [
          ...comment(
            "Another config already owns keys on these nodes. Without an owner of its own, this one would remove them.",
          ),
          ...yaml({ owner }),
        ]
      : [],
    [
      ...comment(
        "A change that would disturb more running nodes than this waits for an approval. These are the defaults.",
      ),
      ...yaml({ safety: { max_disrupted: "20%", max_evicted: 2 } }),
    ],
    labelsSection(machines),
    fromTagsSection(machines),
    groupsSection(nodes),
  ];
  return sections
    .filter(({ length }) => length > 0)
    .flatMap((lines) => [...lines, ""])
    .slice(0, -1);
}

function labelsSection(machines: readonly Machine[]): string[] {
  let room = MAX_EXPRESSION_CHARACTERS;
  const lines = suggestLabels(machines).flatMap(({ comment: text, entries, isActive }) => {
    if (isActive)
      room -= entries.reduce((sum, { expr = "", when = "" }) => sum + expr.length + when.length, 0);
    const written = entries.length > 0 ? yaml(entries) : [];
    return [...comment(text), ...(isActive && room >= 0 ? written : commentedOut(written))];
  });
  return lines.length > 0 ? ["labels:", ...indented(lines)] : [];
}

function fromTagsSection(machines: readonly Machine[]): string[] {
  const hasTag = (test: (key: string) => unknown): true | undefined =>
    machines.some(({ instance }) => Object.keys(instance.tags).some(test)) || undefined;
  const from_tags = {
    lists: hasTag(listTagTarget),
    cluster_autoscaler: hasTag((key) => key.startsWith(AUTOSCALER_TEMPLATE)),
  };
  if (!from_tags.lists && !from_tags.cluster_autoscaler) return [];
  return [
    ...comment(
      "Some instances have tags that spell labels or taints. This would apply them, so run `plan` first.",
    ),
    ...commentedOut(yaml({ from_tags })),
  ];
}

function groupsSection(nodes: readonly KubeNode[]): string[] {
  const lines = suggestGroups(nodes).flatMap(({ comment: text, entry }) => [
    ...comment(text),
    ...(entry ? yaml([entry]) : []),
  ]);
  if (lines.length === 0) return [];
  return [
    ...comment(
      "For `user-data`, `lint` and `verify`; the controller does not act on these. A group with no nodes is not listed. " +
        "Where a managed group's launch template names an AMI, change its kind to custom_ami.",
    ),
    "node_groups:",
    ...indented(lines),
  ];
}

/** An owner under which no node has a record. Nothing where the default one will do. */
function freeOwner(fleet: readonly Surveyed[]): string | undefined {
  const isTaken = (owner?: string): boolean =>
    fleet.some(({ node }) => Object.hasOwn(node.annotations, recordAnnotation(owner)));
  let owner: string | undefined;
  for (let number = 1; isTaken(owner); number++)
    owner = number === 1 ? "starter" : `starter-${number}`;
  return owner;
}

/** Quoted for YAML 1.1, so that Helm reads the same. */
function yaml(value: object): string[] {
  // Inside double quotes, the escapes that `printable` makes are YAML's too.
  const text = stringify(value, {
    version: "1.1",
    lineWidth: 0,
    blockQuote: false,
    aliasDuplicateObjects: false,
  });
  return text.trimEnd().split("\n").map(printable);
}

function comment(text: string): string[] {
  const lines = printable(text).match(
    new RegExp(String.raw`\S.{0,${COMMENT_WIDTH}}(?=\s|$)|\S+`, "g"),
  );
  return commentedOut(lines ?? []);
}

function commentedOut(lines: readonly string[]): string[] {
  return lines.map((line) => `# ${line}`);
}

function indented(lines: readonly string[]): string[] {
  return lines.map((line) => `  ${line}`);
}
