/** How EC2 tags spell labels and taints. */
import { memoize } from "../base/memoize.ts";
import { parseEffect, type Effect } from "./taints.ts";

export const AUTOSCALER_TEMPLATE = "k8s.io/cluster-autoscaler/node-template/";

export interface TagItem {
  key: string;
  value: string;
  effect?: Effect;
  /** Why the item cannot be read. Its key is then only a guess. */
  problem?: string;
}

/** People's boot scripts spell these tags in the singular, in the plural and with a doubled slash. */
export const listTagTarget = memoize((tagKey) => {
  const noun = /^\s*aws\.eks\.node\/+(label|taint)s?\s*$/i.exec(tagKey)?.[1];
  return noun?.toLowerCase() as "label" | "taint" | undefined;
});

/** `a=b,c=d`, as for the kubelet's `--node-labels`. */
export function parseLabelList(list: string): TagItem[] {
  return itemsOf(list).map((item) => {
    const [key = "", value = "", ...rest] = item.split("=").map((part) => part.trim());
    // Cleaning would turn "a=b c=d" into one label with a wrong value.
    const problem =
      rest.length > 0 ? `"${item}" has more than one "="; separate labels with commas` : undefined;
    return { key, value, problem };
  });
}

/** `a=b:NoSchedule,c:NoExecute`, as for the kubelet's `--register-with-taints`. */
export function parseTaintList(list: string): TagItem[] {
  return itemsOf(list).map((item) => {
    const [, key = "", separator, rest = ""] = /^([^=:]*)([=:]?)(.*)$/s.exec(item) ?? [];
    return parseTaintValue(key.trim(), separator === ":" ? `:${rest}` : rest, item);
  });
}

/** `value:Effect`, as in cluster-autoscaler's tags. A missing effect is an error, never a default. */
export function parseTaintValue(key: string, text: string, shown: string = text): TagItem {
  const [value = "", effectText, ...rest] = text.split(":").map((part) => part.trim());
  if (rest.length > 0 || value.includes("=")) {
    return { key, value, problem: `"${shown}" is not one taint; separate taints with commas` };
  }
  const effect = parseEffect(effectText ?? value);
  if (effect) return { key, value: effectText === undefined ? "" : value, effect };
  return {
    key,
    value,
    problem: `"${shown}" must end in :NoSchedule, :PreferNoSchedule or :NoExecute`,
  };
}

function itemsOf(list: string): string[] {
  return list
    .split(",")
    .map((item) => item.trim())
    .filter(Boolean);
}
