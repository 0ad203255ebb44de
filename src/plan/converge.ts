/** Brings a map of keys to what the rules ask for. Nodes and EC2 resources share this. */
import { own, type StringMap } from "../base/maps.ts";
import { DROPPED_RULE, type Change } from "../model/changes.ts";
import type { Resolution, Skip, Winner, Why } from "../model/outcome.ts";

export interface Convergence<Target> {
  target: Target;
  current: StringMap;
  resolutions: ReadonlyMap<string, Resolution>;
  /** The keys that the record lists. */
  owned: readonly string[];
  /** Whether an owned key that no rule sets or keeps may be removed. */
  mayRemove(key: string): boolean;
  /** Why a key cannot be set, given the owned keys so far. It is asked after the removals. */
  veto?(key: string, winner: Winner, owned: ReadonlySet<string>): Why | undefined;
}

export interface Converged<Target> {
  changes: Change<Target>[];
  owned: string[];
  skips: Skip[];
}

/** A key that we create becomes ours. One that was there before is set, but never removed. */
export function converge<Target extends NonNullable<Skip["target"]>>(
  input: Convergence<Target>,
): Converged<Target> {
  const { target, current, resolutions } = input;
  const changes: Change<Target>[] = [];
  const skips: Skip[] = [];
  // The record is how the brake knows that putting a missing taint back is a repair. So it keeps
  // listing the taint while the facts for its rule are unknown.
  const isAwaited = (key: string): boolean =>
    target === "taint" && resolutions.get(key)?.undecided === true;
  const owned = new Set(input.owned.filter((key) => Object.hasOwn(current, key) || isAwaited(key)));
  for (const key of owned) {
    const resolution = resolutions.get(key);
    if (resolution?.winner || resolution?.keepsCurrent || !input.mayRemove(key)) continue;
    changes.push({ target, key, before: current[key], rule: DROPPED_RULE });
    owned.delete(key);
  }
  resolutions.forEach(({ winner, skips: ofRules }, key) => {
    if (ofRules.length > 0) skips.push(...ofRules);
    const before = own(current, key);
    if (!winner || winner.value === before) return;
    const why = input.veto?.(key, winner, owned);
    if (why) return void skips.push({ target, key, rule: winner.rule, ...why });
    changes.push({ target, key, before, after: winner.value, rule: winner.rule });
    if (before === undefined) owned.add(key);
  });
  return { changes, owned: [...owned], skips };
}
