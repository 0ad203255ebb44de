/** What a source of facts must say about itself. Calls, caches, snapshots, CEL, IAM and docs follow from it. */
import type { Instance } from "@aws-sdk/client-ec2";
import type { StringMap } from "../../base/maps.ts";
import type { Policy } from "../../model/policy.ts";
import type { FieldType } from "../../model/shapes.ts";
import type { TagList } from "../tags.ts";

export type Service = "ec2" | "autoscaling" | "eks";

/** A Describe call with no ids lists everything, and DeleteTags with no tags erases every tag. */
export type NonEmpty<Item> = readonly [Item, ...Item[]];

/** One Describe call, which turns keys into items. */
export interface Source<Item extends object = object> {
  name: string;
  /** What one item is called in messages. */
  noun: string;
  /** For the reference page. */
  description: string;
  /** The IAM action, which also names the SDK's client and command. */
  action: `${Service}:${string}`;
  /** The ARNs of a cluster's items, where IAM can limit the action to them. */
  arns?: (cluster: string) => string;
  /** The AWS CLI command that prints these items, for a snapshot. */
  command: string;
  /** The most keys that one call takes. */
  batchSize: number;
  request(keys: NonEmpty<string>): object;
  /** The field of the answer that holds the items. */
  list: string;
  /** The items in one element of that field, where the element is not an item itself. */
  unwrap?(element: object): readonly Item[];
  /** A field that no other source's items have. It identifies the items that `--query` prints. */
  marker: string;
  keyOf(item: Item): string | undefined;
  tagsOf?(item: Item): StringMap;
  /** Which keys make a call fail together: those of one zone, or each one alone. Default: all. */
  failsBy?: "zone" | "key";
  /** How long an answer serves other nodes: until the next resync, for good, or some milliseconds. */
  cache?: "resync" | "forever" | number;
}

/** A source with at most one item for each instance, which is read when a rule needs it. */
export interface RelatedSource<Item extends object = object> extends Source<Item> {
  /** The item's shape. With one, `name` is a variable in CEL. */
  shape?: FieldType;
  /** The key of the instance's item, or nothing if it has none. */
  keyFor(instance: Instance, policy: Policy): string | undefined;
  /** Whether an item can be deleted while its nodes run on, so that waiting for it is pointless. */
  mayVanish?: boolean;
  /** Whether `keyFor` reads the instance's tags, which can lag its launch. */
  isKeyedByTags?: boolean;
}

/** A source whose items we tag. */
export interface AttachedSource<Item extends object = object> extends Source<Item> {
  keysFor(instance: Instance): string[];
  tagListOf(item: Item): TagList;
}

/** EC2 allows 200 filter values in a call: https://docs.aws.amazon.com/AWSEC2/latest/UserGuide/Using_Filtering.html */
export const MAX_FILTER_VALUES = 200;
// The most that DescribeVolumes returns. The other calls allow 1,000.
const PAGE_SIZE = 500;

/**
 * Selects by filter, because one unknown id in a list of ids would fail the whole call.
 * The ids come from a strict pattern or from EC2 itself, so none holds a wildcard.
 */
export function byFilter(Name: string, ids: NonEmpty<string>): object {
  return { Filters: [{ Name, Values: [...ids] }], MaxResults: PAGE_SIZE };
}
