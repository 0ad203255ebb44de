/** Finds, for each label that was set by hand, a rule that gives the nodes the values they have. */
import { compareText } from "../../base/compare-text.ts";
import { own, type StringMap } from "../../base/maps.ts";
import { capacityTypeOf, type InstanceFacts } from "../../facts/facts.ts";
import { cleanLabelValue } from "../../model/keys.ts";
import type { NodeView } from "../../model/node.ts";
import type { Policy } from "../../model/policy.ts";
import { groupOf } from "../../node-groups/verify/node-facts.ts";
import { isPlatformLabel, recordsOn } from "../../plan/adopt.ts";
import { count } from "../output/terminal.ts";

const INSTANCE_FIELDS = ["Architecture", "ImageId", "SubnetId"];
const MAX_LABELS = 60;
const MAX_ENTRIES_OF_A_LABEL = 12;
const MAX_SUGGESTED_TAGS = 10;
const MAX_VALUES_OF_A_SUGGESTED_TAG = 20;
const PLATFORM_TAG =
  /^(Name$|aws:|eks:|aws\.eks\.node\/|eks-node-labeler:)|(kubernetes\.io|k8s\.io|karpenter\.sh|k8s\.aws|eksctl\.io)\//;

export interface Machine {
  node: NodeView;
  instance: InstanceFacts;
}

export interface Suggestion {
  comment: string;
  /** Entries of `labels`. */
  entries: StringMap[];
  /** False where the entries would change a node in a way that nothing shows to be wanted. */
  isActive: boolean;
}

interface Origin {
  /** For people: `the tag "Team"`. */
  what: string;
  /** The tag's key or the field's name, to compare with the label's. */
  name: string;
  source: StringMap;
  valueOn(instance: InstanceFacts): string | undefined;
}

const path = (name: string, valueOn: Origin["valueOn"]): Origin => ({
  what: `the instance's ${name}`,
  name,
  source: { value: `instance.${name}` },
  valueOn,
});
const PATHS: readonly Origin[] = [
  path("InstanceId", ({ id }) => id),
  path("InstanceType", ({ type }) => type),
  path("Placement.AvailabilityZone", ({ zone }) => zone),
  ...INSTANCE_FIELDS.map((name) => path(name, ({ fields }) => fields[name] as string | undefined)),
];

/** The same policy, but reading the facts that labels are compared with. */
export function readingForStarter(policy: Policy): Policy {
  const reads = { instance: new Set(INSTANCE_FIELDS), tags: "all" } as const;
  return { ...policy, needs: { ...policy.needs, reads } };
}

export function suggestLabels(machines: readonly Machine[]): Suggestion[] {
  const tagKeys = [
    ...countsOf(machines, ({ instance }) => Object.keys(instance.tags)).keys(),
  ].sort();
  const origins = [
    ...tagKeys.flatMap((key) =>
      withLowerCase(`the tag ${JSON.stringify(key)}`, key, tagExpression(key), ({ tags }) =>
        own(tags, key),
      ),
    ),
    ...withLowerCase("the capacity type", "capacityType", "capacityType", capacityTypeOf),
    ...PATHS,
  ];
  const keys = handSetKeys(machines);
  const kept = keys
    .slice(0, MAX_LABELS)
    .sort()
    .map((key) => suggestionFor(key, machines, origins));
  const isUsed = (key: string): boolean =>
    kept.some(({ entries }) => entries.some(({ expr }) => expr?.startsWith(tagExpression(key))));
  const left = keys.length - kept.length;
  return [
    ...kept,
    ...(left > 0
      ? [{ comment: `${count(left, "rarer label")} were left out.`, entries: [], isActive: false }]
      : []),
    ...tagKeys
      .filter((key) => !PLATFORM_TAG.test(key) && !isUsed(key))
      .flatMap((key) => suggestionFromTag(key, machines) ?? [])
      .slice(0, MAX_SUGGESTED_TAGS),
  ];
}

/** The commonest first. */
function handSetKeys(machines: readonly Machine[]): string[] {
  const owned = countsOf(machines, ({ node }) =>
    recordsOn(node).flatMap(({ labels, pins }) => [...labels, ...pins]),
  );
  return [...countsOf(machines, ({ node }) => Object.keys(node.labels))]
    .filter(([key]) => !isPlatformLabel(key) && !owned.has(key))
    .sort(([a, ofA], [b, ofB]) => ofB - ofA || compareText(a, b))
    .map(([key]) => key);
}

/** How many machines have each key. */
function countsOf(
  machines: readonly Machine[],
  keysOf: (machine: Machine) => string[],
): Map<string, number> {
  const counts = new Map<string, number>();
  for (const machine of machines)
    for (const key of keysOf(machine)) counts.set(key, (counts.get(key) ?? 0) + 1);
  return counts;
}

function suggestionFor(
  name: string,
  machines: readonly Machine[],
  origins: readonly Origin[],
): Suggestion {
  const labelled = machines.filter(({ node }) => Object.hasOwn(node.labels, name));
  const on = `On ${count(labelled.length, "node")}`;
  const isVaried = new Set(labelled.map(({ node }) => node.labels[name])).size > 1;
  // Anything that is the same everywhere agrees with a label of one value, so a name must match too.
  const fits = origins
    .filter((origin) => isVaried || isNamedAlike(name, origin))
    .map((origin) => fitOf(name, origin, machines))
    .filter(({ agreeing }) => agreeing * 2 > labelled.length)
    .sort(
      (a, b) =>
        b.agreeing - a.agreeing ||
        Number(isNamedAlike(name, b.origin)) - Number(isNamedAlike(name, a.origin)) ||
        a.added - b.added,
    );
  const [best] = fits;
  if (best && best.differing.length === 0) {
    const adds = best.added > 0 ? ` This adds it to ${best.added} more.` : "";
    const unexplained = labelled.length - best.agreeing;
    const stays =
      unexplained > 0 ? ` On ${unexplained} that lack it, the label stays as it is.` : "";
    const comment = `${on}, it follows ${best.origin.what}.${stays}${adds}`;
    return { comment, entries: [{ name, ...best.origin.source }], isActive: true };
  }
  const byGroup = entriesByGroup(name, machines);
  if (best && byGroup.covered < labelled.length) {
    const { origin, differing } = best;
    const comment = `${on}, it mostly follows ${origin.what}, but this would change it on ${differing.length}, such as ${differing[0]}.`;
    return { comment, entries: [{ name, ...origin.source }], isActive: false };
  }
  if (byGroup.entries.length > 0) {
    const rest = labelled.length - byGroup.covered;
    const stays = rest > 0 ? ` On ${rest} others, the label stays as it is.` : "";
    const how = byGroup.entries.some(({ when }) => when)
      ? "follows the node group"
      : "has one value";
    return { comment: `${on}, it ${how}.${stays}`, entries: byGroup.entries, isActive: true };
  }
  const pin = isVaried ? "" : " If it marks a few chosen nodes, make it a pin.";
  const comment = `${name} is on ${count(labelled.length, "node")}, and follows no tag, field or group.${pin}`;
  return { comment, entries: [], isActive: false };
}

function fitOf(
  name: string,
  origin: Origin,
  machines: readonly Machine[],
): { origin: Origin; agreeing: number; added: number; differing: string[] } {
  const fit = { origin, agreeing: 0, added: 0, differing: [] as string[] };
  for (const { node, instance } of machines) {
    const [given, present] = [origin.valueOn(instance), own(node.labels, name)];
    if (given === undefined) continue;
    if (present === undefined) fit.added++;
    else if (given === present || cleanLabelValue(given) === present) fit.agreeing++;
    else fit.differing.push(node.name);
    // It can no longer agree with most nodes.
    if (fit.differing.length * 2 > machines.length) break;
  }
  return fit;
}

/** Entries for the groups in which every node has the same value, and how many nodes they cover. */
function entriesByGroup(
  name: string,
  machines: readonly Machine[],
): { entries: StringMap[]; covered: number } {
  const valueOf = (members: readonly Machine[]): string | undefined => {
    const [value, ...others] = new Set(members.map(({ node }) => own(node.labels, name)));
    return others.length === 0 ? value : undefined;
  };
  const everywhere = valueOf(machines);
  if (everywhere !== undefined)
    return { entries: [{ name, ...literal(everywhere) }], covered: machines.length };

  const groups = [
    ...Map.groupBy(machines, ({ node }) => JSON.stringify(groupOf(node.labels))).values(),
  ].flatMap((members) => {
    const [group, value] = [groupOf(members[0]?.node.labels ?? {}), valueOf(members)];
    return group && value !== undefined ? [{ ...group, value, size: members.length }] : [];
  });
  const alike = [...Map.groupBy(groups, ({ label, value }) => `${value} ${label}`)].sort(
    ([a], [b]) => compareText(a, b),
  );
  if (alike.length > MAX_ENTRIES_OF_A_LABEL) return { entries: [], covered: 0 };
  const entries = alike.map(([, same]) => {
    const [{ label, value }] = same as [(typeof groups)[number]];
    const names = same.map((group) => JSON.stringify(group.name)).sort();
    const test = names.length === 1 ? `== ${names[0]}` : `in [${names.join(", ")}]`;
    return { name, ...literal(value), when: `node.labels[${JSON.stringify(label)}] ${test}` };
  });
  return { entries, covered: groups.reduce((sum, { size }) => sum + size, 0) };
}

function suggestionFromTag(key: string, machines: readonly Machine[]): Suggestion | undefined {
  const values = machines.flatMap(({ instance }) => own(instance.tags, key) ?? []);
  const distinct = new Set(values).size;
  const name = cleanLabelValue(key.toLowerCase()).slice(0, 63);
  if (!name || distinct > MAX_VALUES_OF_A_SUGGESTED_TAG) return undefined;
  return {
    comment: `The tag ${JSON.stringify(key)} is on ${count(values.length, "instance")}, with ${count(distinct, "value")}.`,
    entries: [{ name: `example.com/${name}`, expr: tagExpression(key) }],
    isActive: false,
  };
}

function withLowerCase(
  what: string,
  name: string,
  expr: string,
  valueOn: Origin["valueOn"],
): Origin[] {
  const lowered: Origin["valueOn"] = (instance) =>
    valueOn(instance)?.replace(/[A-Z]+/g, (letters) => letters.toLowerCase());
  return [
    { what, name, source: { expr }, valueOn },
    {
      what: `${what}, in lower case`,
      name,
      source: { expr: `${expr}.lowerAscii()` },
      valueOn: lowered,
    },
  ];
}

function isNamedAlike(label: string, { name }: Origin): boolean {
  const fold = (text: string): string =>
    text
      .replace(/^.*\//s, "")
      .replace(/[^a-z0-9]/gi, "")
      .toLowerCase();
  return fold(name) !== "" && fold(name).endsWith(fold(label));
}

function tagExpression(key: string): string {
  return `tags[${JSON.stringify(key)}]`;
}

/** Under `value`, text that starts like a path would be read as one. */
function literal(value: string): StringMap {
  return /^instance\./i.test(value) ? { expr: JSON.stringify(value) } : { value };
}
