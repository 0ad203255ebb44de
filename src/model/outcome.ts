/** What one rule says about one key of one node. */
import type { Reason } from "./reasons.ts";

export type Target = "label" | "annotation" | "taint" | "tag";

export interface Why {
  reason: Reason;
  message: string;
}

/**
 * | kind    | reported | an earlier rule for the key | a key of ours on the node |
 * | ------- | -------- | --------------------------- | ------------------------- |
 * | value   | no       | loses                       | is set                    |
 * | unset   | no       | applies                     | is removed                |
 * | refused | yes      | applies                     | is removed                |
 * | invalid | yes      | applies                     | stays                     |
 * | unknown | yes      | waits                       | stays                     |
 */
export type Outcome =
  | { kind: "value"; value: string }
  | { kind: "unset"; message: string }
  | ({ kind: "refused"; wanted: string } & Why)
  | ({ kind: "invalid" | "unknown" } & Why);

export interface Proposal {
  target: Target;
  /** For a taint this is `KEY:EFFECT`, or the bare key if the effect could not be read. */
  key: string;
  /** Where the proposal comes from, for people: `line 12`, `tag aws.eks.node/labels`. */
  rule: string;
  /** The rule itself. A proposal that a tag makes has none. */
  source?: RuleIdentity;
  /**
   * The rule cannot say which keys it sets, and this key of ours may be one of them. The key is kept,
   * and the rule's own proposal reports why.
   */
  isImplied?: boolean;
  outcome: Outcome;
}

/** Rules are told apart by the identity of this object, since two can have the same name. */
export interface RuleIdentity {
  /** For a taint this is `KEY:EFFECT`. */
  key: string;
  /** For people: `line 12`, `built in`. */
  name: string;
  isBuiltIn?: boolean;
}

export interface Skip extends Why {
  target?: Target;
  key?: string;
  rule?: string;
}

/** A change goes ahead, but has a consequence that the user should know. */
export interface Warning {
  kind: "evicts-pods" | "eni-config" | "tag-spelling";
  message: string;
}

export const valueOf = (value: string): Outcome => ({ kind: "value", value });
export const unset = (message: string): Outcome => ({ kind: "unset", message });
export const unknown = (why: Why): Outcome => ({ kind: "unknown", ...why });
export const invalid = (reason: Reason, message: string): Outcome => ({
  kind: "invalid",
  reason,
  message,
});
export const refused = (wanted: string, reason: Reason, message: string): Outcome => ({
  kind: "refused",
  wanted,
  reason,
  message,
});

/** The proposal whose value applies. */
export interface Winner extends Pick<Proposal, "rule" | "source"> {
  value: string;
}

export interface Resolution {
  winner?: Winner;
  /** The winner cannot be known yet. */
  undecided: boolean;
  /** Something is wrong with the key, so the value that is there must not be removed. */
  keepsCurrent: boolean;
  skips: Skip[];
}

/** Resolves proposals, given lowest precedence first: for each key, the last that resolves wins. */
export function resolveKeys(proposals: readonly Proposal[]): Map<string, Resolution> {
  const resolutions = new Map<string, Resolution>();
  for (const { target, key, rule, source, isImplied, outcome } of proposals) {
    if (outcome.kind === "unset") continue;
    if (outcome.kind === "value") {
      resolutions.set(key, {
        winner: { value: outcome.value, rule, source },
        undecided: false,
        keepsCurrent: false,
        skips: [],
      });
      continue;
    }
    const resolution = resolutions.getOrInsertComputed(key, () => ({
      undecided: false,
      keepsCurrent: false,
      skips: [],
    }));
    const { reason, message } = outcome;
    if (!isImplied) resolution.skips.push({ target, key, rule, reason, message });
    resolution.keepsCurrent ||= outcome.kind !== "refused";
    if (outcome.kind === "unknown")
      Object.assign(resolution, { winner: undefined, undecided: true });
  }
  return resolutions;
}

/**
 * Takes a proposal whose key is a pattern. If its outcome keeps existing keys, the same outcome is
 * added for each owned key that the pattern may cover.
 */
export function withImplied(
  proposal: Proposal,
  owned: readonly string[],
  mayCover: (key: string) => boolean,
): Proposal[] {
  const keeps = proposal.outcome.kind === "unknown" || proposal.outcome.kind === "invalid";
  const covered = keeps ? owned.filter(mayCover) : [];
  return [proposal, ...covered.map((key) => ({ ...proposal, key, isImplied: true }))];
}

export function describeSkip({ target, key, rule, message }: Skip): string {
  const subject = [target, key, rule && `(${rule})`].filter(Boolean).join(" ");
  return key === undefined ? message : `${subject}: ${message}`;
}
