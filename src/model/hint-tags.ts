/**
 * Hint tags, which tell cluster-autoscaler what the nodes of an Auto Scaling group will look like.
 * Its reading of them is `extractLabelsFromAsg` and `extractTaintsFromAsg` in
 * https://github.com/kubernetes/autoscaler/blob/master/cluster-autoscaler/cloudprovider/aws/aws_manager.go
 */
import { cleanLabelValue } from "./keys.ts";
import { AUTOSCALER_TEMPLATE, parseTaintValue, type TagItem } from "./tag-lists.ts";
import { parseEffect } from "./taints.ts";

export type HintTarget = "label" | "taint";

export interface HintTag extends TagItem {
  /** Set where we can tell what was meant, but cluster-autoscaler ignores or misreads the tag. */
  misspelling?: string;
}

const PREFIXES = { label: `${AUTOSCALER_TEMPLATE}label/`, taint: `${AUTOSCALER_TEMPLATE}taint/` };

export function hintTagKey(target: HintTarget, key: string): string {
  return PREFIXES[target] + key;
}

/** Gives nothing where the tag is not a hint for `target`. */
export function readHintTag(target: HintTarget, tag: string, text: string): HintTag | undefined {
  // cluster-autoscaler finds its prefix anywhere in a tag's key, and trims nothing.
  const prefix = PREFIXES[target];
  if (!tag.includes(prefix)) return undefined;
  const [, writtenKey = ""] = tag.split(prefix);
  const key = writtenKey.trim();
  const item = target === "taint" ? parseTaintValue(key, text) : parseLabelValue(key, text);
  if (item.problem) return item;

  const exact = cleanLabelValue(item.value) + (item.effect ? `:${item.effect}` : "");
  if (text === exact && key === writtenKey) return item;
  const isIgnored = item.effect !== undefined && !text.includes(`:${item.effect}`);
  const remedy =
    text === exact ? "remove the spaces from its key" : `write its value as "${exact}"`;
  const misspelling = `cluster-autoscaler ${isIgnored ? "ignores" : "misreads"} tag ${tag}; ${remedy}`;
  return { ...item, misspelling };
}

/** Cleaning either of these mistakes would give a valid label with a wrong value. */
function parseLabelValue(key: string, value: string): TagItem {
  const colon = value.lastIndexOf(":");
  if (colon >= 0 && parseEffect(value.slice(colon + 1)))
    return { key, value, problem: `"${value}" is a taint's value; a label has no effect` };
  if (value.includes("="))
    return { key, value, problem: `"${value}" holds "="; give the label's value alone` };
  return { key, value };
}
