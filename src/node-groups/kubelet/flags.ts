/** Settings to and from kubelet flags. */
import type { StringMap } from "../../base/maps.ts";
import { keyProblem, labelValueProblem } from "../../model/keys.ts";
import { EFFECTS, formatTaint, type Taint } from "../../model/taints.ts";
import { MAPS, type Settings } from "../group-settings.ts";

export const TAINTS_FLAG = "--register-with-taints";

const FLAG = /--([a-z-]{1,40})(?:=|[ \t]+(?!-))\\?["']?([^\s"'\\]+)/g;
const LITERAL = /^[\w./%+-]*$/;

export function kubeletFlags(settings: Settings): string[] {
  const values = [
    ["--max-pods", settings.max_pods],
    ...MAPS.map(({ field, flag, sign }) => [`--${flag}`, formatPairs(settings[field], sign)]),
    ["--node-labels", formatPairs(settings.labels, "=")],
    [TAINTS_FLAG, settings.taints?.map(formatTaint).join(",")],
  ];
  return values.filter(([, value]) => value !== undefined).map((pair) => pair.join("="));
}

export function formatPairs(map: StringMap | undefined, sign: string): string | undefined {
  return (
    map &&
    Object.entries(map)
      .map((entry) => entry.join(sign))
      .join(",")
  );
}

/** One layer for each flag in `text`. A value that a shell would work out at boot is left out. */
export function readFlags(text: string): Settings[] {
  return [...text.matchAll(FLAG)].flatMap(([, name, value = ""]): Settings[] => {
    const items = value.replaceAll("%%", "%").split(",");
    const pairs = (sign: string): StringMap =>
      literalMap(
        Object.fromEntries(items.map((item) => [item.split(sign)[0], item.split(sign)[1]])),
      );
    if (name === "max-pods") return /^\d+$/.test(value) ? [{ max_pods: Number(value) }] : [];
    if (name === "node-labels") return [{ labels: pairs("=") }];
    if (`--${name}` === TAINTS_FLAG) return [{ taints: items.flatMap(readTaint) }];
    const map = MAPS.find(({ flag }) => flag === name);
    return map ? [{ [map.field]: pairs(map.sign) }] : [];
  });
}

/** `KEY[=VALUE]:EFFECT`, if a kubelet would accept it. */
export function readTaint(text: string): Taint[] {
  const [, key = "", value = "", spelling] = /^([^=:]+)(?:=([^:]*))?:(\w+)$/.exec(text) ?? [];
  const effect = EFFECTS.find((name) => name === spelling);
  return effect && !keyProblem(key) && !labelValueProblem(value) ? [{ key, value, effect }] : [];
}

/** The entries of a map from foreign user data that are plain enough to write out again. */
export function literalMap(map: unknown): StringMap {
  const entries = Object.entries(typeof map === "object" && map !== null ? map : {});
  return Object.fromEntries(
    entries
      .filter(([, value]) => typeof value === "string" || typeof value === "number")
      .map(([key, value]) => [key, String(value)] as const)
      .filter((entry) => entry.every((word) => LITERAL.test(word))),
  );
}
