/** Finds the node groups and instance types that a command was given by name. */
import { messageOf } from "../../base/errors.ts";
import { suggestion } from "../../base/suggest.ts";
import { INSTANCE_TYPE_NAME } from "../../facts/instance-types/name.ts";
import { builtInType, type InstanceType } from "../../facts/instance-types/table.ts";
import type { NodeGroup } from "../../node-groups/schema.ts";

const MAX_DESCRIBED_TYPES = 50;

export function requireGroups(groups: readonly NodeGroup[]): readonly NodeGroup[] {
  if (groups.length === 0) {
    throw new Error("the config has no node_groups; name one that does with --config");
  }
  const twin = groups.find(
    ({ name }, index) => groups.findIndex((group) => group.name === name) < index,
  );
  if (twin) throw new Error(`the config has two node groups named ${twin.name}`);
  return groups;
}

export function findGroup(groups: readonly NodeGroup[], name: string): NodeGroup {
  const group = requireGroups(groups).find((candidate) => candidate.name === name);
  if (group) return group;
  const names = groups.map((candidate) => candidate.name);
  const hint = suggestion(name, names) || `; it has ${names.join(", ")}`;
  throw new Error(`the config has no node group ${JSON.stringify(name)}${hint}`);
}

/** The built-in table's answer, and EC2's for what that lacks. A name unknown to both is left out. */
export async function lookUpTypes(
  names: readonly string[],
  region: string | undefined,
): Promise<InstanceType[]> {
  const unknown = names.filter((name) => !builtInType(name) && INSTANCE_TYPE_NAME.test(name));
  const known = names.flatMap((name) => builtInType(name) ?? []);
  if (unknown.length === 0) return known;
  if (unknown.length > MAX_DESCRIBED_TYPES) {
    throw new Error(
      `${unknown.length} instance types are not built in; at most ${MAX_DESCRIBED_TYPES} are looked up`,
    );
  }
  try {
    const { describeTypes } = await import("../../aws/describe-types.ts");
    return [...known, ...(await describeTypes(unknown, region))];
  } catch (error) {
    throw new Error(`the built-in table lacks ${unknown.join(", ")}, and ${messageOf(error)}`, {
      cause: error,
    });
  }
}

/** Each of `names` once, in order. */
export async function requireTypes(
  names: readonly string[],
  region: string | undefined,
): Promise<InstanceType[]> {
  const distinct = [...new Set(names)];
  const found = await lookUpTypes(distinct, region);
  return distinct.map((name) => {
    const type = found.find((candidate) => candidate.name === name);
    if (!type) throw new Error(`unknown instance type ${JSON.stringify(name)}`);
    return type;
  });
}
