/** AWS's lists of tags, and the tags that say where an instance belongs. */
import { compareText } from "../base/compare-text.ts";
import type { StringMap } from "../base/maps.ts";

export type TagList = readonly { Key?: string; Value?: string }[] | undefined;

export const AUTO_SCALING_GROUP_TAG = "aws:autoscaling:groupName";

// Only AWS can write the first, so it comes before those that anyone may have set.
const CLUSTER_NAME_TAGS = ["aws:eks:cluster-name", "eks:cluster-name", "eks:eks-cluster-name"];
const CLUSTER_MEMBER_PREFIX = "kubernetes.io/cluster/";

/** Sorted by key, because AWS's order varies and a later tag can override an earlier one. */
export function tagMap(tags: TagList = []): StringMap {
  const sorted = tags.toSorted((a, b) => compareText(a.Key ?? "", b.Key ?? ""));
  return Object.fromEntries(sorted.map(({ Key = "", Value = "" }) => [Key, Value]));
}

export function tagList(tags: StringMap): NonNullable<TagList> {
  return Object.entries(tags).map(([Key, Value]) => ({ Key, Value }));
}

export function tagValue(tags: TagList, key: string): string | undefined {
  return tags?.find(({ Key }) => Key === key)?.Value;
}

export function clusterOf(tags: TagList): string | undefined {
  const named = CLUSTER_NAME_TAGS.map((key) => tagValue(tags, key)).find(Boolean);
  if (named) return named;
  // An instance can have several of these, and the choice must not follow EC2's order.
  const [key] = Object.keys(
    tagMap(tags?.filter(({ Key }) => Key?.startsWith(CLUSTER_MEMBER_PREFIX))),
  );
  return key?.slice(CLUSTER_MEMBER_PREFIX.length);
}
