/** Whether user data carries the settings that a node failed to show. */
import { messageOf } from "../../base/errors.ts";
import { EVICTION_SIGNALS, RESERVABLE } from "../allocatable.ts";
import { parseQuantity } from "../quantity.ts";
import type { NodeGroup } from "../schema.ts";
import { flatten, requestedSettings, type Settings } from "../group-settings.ts";
import { inspect, parseUserData, type Inspection, type UserData } from "../userdata/inspect.ts";
import type { Check } from "./expectations.ts";

/** The settings that decide the checks that failed. */
export function settingsBehind(
  differing: readonly Check[],
  group: NodeGroup,
  settings: Settings,
): Map<string, string> {
  const names = new Set(
    differing.flatMap(({ name }) => {
      const resource = RESERVABLE.find((candidate) => candidate === name);
      if (!resource) return name === "pods" ? "max_pods" : name;
      const signal = EVICTION_SIGNALS[resource];
      return [`kube_reserved.${name}`, `system_reserved.${name}`, `eviction_hard.${signal}`];
    }),
  );
  // A completed default is the OS's own and need not be written, but for memory that follows max_pods.
  const asked = flatten(requestedSettings(group));
  const mustBeWritten = (name: string): boolean =>
    asked.has(name) || (name === "kube_reserved.memory" && asked.has("max_pods"));
  return new Map([...flatten(settings)].filter(([name]) => names.has(name) && mustBeWritten(name)));
}

/** The names of the wanted settings that appear nowhere in the user data. */
export function lacks(
  { configured, flagged }: Inspection,
  wanted: ReadonlyMap<string, string>,
): string[] {
  const layers = [...configured, ...flagged].map(flatten);
  return [...wanted]
    .filter(([name, value]) => !layers.some((layer) => sameValue(name, layer.get(name), value)))
    .map(([name]) => name);
}

function sameValue(name: string, found: string | undefined, wanted: string): boolean {
  if (found === undefined || found === wanted || name.includes(" ")) return found === wanted;
  const resource = name.endsWith(".cpu") ? "cpu" : "memory";
  return (parseQuantity(resource, found) ?? NaN) === parseQuantity(resource, wanted);
}

/** Unreadable user data is a finding, not a failure. */
export function readDelivered(text: string): {
  data: UserData;
  found: Inspection;
  problem?: string;
} {
  try {
    const data = parseUserData(text);
    return { data, found: inspect(data) };
  } catch (error) {
    const data = { parts: [] };
    return { data, found: inspect(data), problem: `cannot be read (${messageOf(error)})` };
  }
}
