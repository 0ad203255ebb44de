/** A compiled config: everything that the planner and the AWS layer need to know of it. */
import type { StringMap } from "../base/maps.ts";
import type { Outcome, RuleIdentity, Target } from "./outcome.ts";
import type { Pin } from "./pin.ts";
import type { Safety } from "./safety.ts";
import type { Selector } from "./selector.ts";
import type { Fields } from "./shapes.ts";

/** The variables of an expression. */
export interface Scope {
  /** What AWS describes, by variable. It has no value where the instance has no such item. */
  sources: Readonly<Record<string, Fields | undefined>>;
  tags: StringMap;
  node: { name: string; labels: StringMap; annotations: StringMap; info: Fields };
  capacityType: string;
  cluster: string | undefined;
  /** For `instance.pod-eni-capable`. */
  machine: { type: string; isWindows: boolean };
}

export type Keys = ReadonlySet<string> | "all";

/** What a rule reads. A map lists its keys, and a source, under its name, lists top-level fields. */
export interface Reads {
  tags?: Keys;
  labels?: Keys;
  annotations?: Keys;
  nodeName?: Keys;
  nodeInfo?: Keys;
  cluster?: Keys;
  [source: string]: Keys | undefined;
}

export interface Evaluator {
  reads: Reads;
  evaluate(scope: Scope): Outcome;
}

export interface Rule extends Evaluator, RuleIdentity {
  /** With this, `key` holds only the fixed part of the key. `reads` covers the suffix too. */
  suffix?: Evaluator;
}

export const RESOURCE_KINDS = ["instance", "volumes", "network_interfaces"] as const;
export type ResourceKind = (typeof RESOURCE_KINDS)[number];
export type AttachedKind = Exclude<ResourceKind, "instance">;

export interface TagRule extends Rule {
  resources: readonly ResourceKind[];
  overwrite: boolean;
  /** The rule copies the node group's tag of this key, or all its tags that have this prefix. */
  copies?: "key" | "prefix";
}

export type NodeTarget = Exclude<Target, "tag">;

export interface TagPrefix {
  tag: string;
  target: NodeTarget;
  key: string;
}

export interface FromTags {
  lists: boolean;
  /** With `cluster_autoscaler`, these include its prefixes for labels and for taints. */
  prefixes: readonly TagPrefix[];
  allow: readonly string[];
  evict: boolean;
}

/** This alone decides which AWS calls are made and which permissions are asked for. */
export interface Needs {
  reads: Reads;
  attached: readonly AttachedKind[];
}

export interface Policy {
  labels: readonly Rule[];
  annotations: readonly Rule[];
  taints: readonly Rule[];
  eniConfig: { annotation: string; suffixLabel: string } | undefined;
  fromTags: FromTags;
  gate: { taint: string; openAfterMs: number | undefined; configured: boolean };
  pins: readonly Pin[];
  ec2Tags: readonly TagRule[];
  clusterName: string | undefined;
  owner: string | undefined;
  nodeSelector: Selector;
  /** Absent unless the config sets it. */
  resyncMs: number | undefined;
  safety: Safety;
  needs: Needs;
  /** False for a config that is absent, empty or has a typo: none of those may strip a fleet. */
  prunes: boolean;
  /** A typo was tolerated, so the config may lack taints that it was meant to have. */
  hasTypos: boolean;
  /** The config is absent or has no section at all, as happens when it is lost. */
  isEmpty: boolean;
}

/** Whether a label, annotation or taint rule can set `key`, which for a taint is `KEY:EFFECT`. */
export function ruleMayWrite(rule: Pick<Rule, "key" | "suffix">, key: string): boolean {
  if (!rule.suffix) return rule.key === key;
  const [[fixed = "", effect], [name = "", itsEffect]] = [rule.key.split(":"), key.split(":")];
  return name.startsWith(fixed) && effect === itsEffect;
}

export function writesTag(rule: TagRule, key: string): boolean {
  return rule.copies === "prefix" ? key.startsWith(rule.key) : key === rule.key;
}

export function mergeReads(all: readonly Reads[]): Reads {
  const merged: Reads = {};
  for (const [source, keys] of all.flatMap((reads) => Object.entries(reads)) as [string, Keys][]) {
    const known = merged[source] ?? new Set();
    merged[source] = keys === "all" || known === "all" ? "all" : new Set([...known, ...keys]);
  }
  return merged;
}

export function includesKey(keys: Keys | undefined, key: string): boolean {
  return keys === "all" || (keys?.has(key) ?? false);
}
