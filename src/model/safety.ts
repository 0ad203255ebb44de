/** The brake's settings: how many running nodes one key may disturb without an approval. */
import type { Target } from "./outcome.ts";

export type Budget = { count: number } | { percent: number };

/** What the brake counts by and an approval names. A taint's key is given without its effect. */
export interface BrakeKey {
  target: Target;
  key: string;
}

export interface Approval extends BrakeKey {
  /** Milliseconds since the epoch. Without it, the approval stands for good. */
  until?: number;
}

export interface Safety {
  maxDisrupted: Budget;
  maxEvicted: Budget;
  approvals: readonly Approval[];
}

/** The config's word for each target in an entry of `safety.approve`. */
export const APPROVAL_FIELDS = {
  label: "label",
  annotation: "annotation",
  taint: "taint",
  tag: "ec2_tag",
} as const satisfies Record<Target, string>;

/** With fewer, a percentage would make every change to a small fleet need an approval. */
const LEAST_ALLOWED = 2;

export function allowance(budget: Budget, fleetSize: number): number {
  if ("count" in budget) return budget.count;
  if (budget.percent === 100) return Infinity;
  if (budget.percent === 0) return 0;
  return Math.max(LEAST_ALLOWED, Math.ceil((fleetSize * budget.percent) / 100));
}

export function isApproved({ approvals }: Safety, { target, key }: BrakeKey, now: number): boolean {
  return approvals.some(
    (approval) =>
      approval.target === target &&
      now < (approval.until ?? Infinity) &&
      (approval.key.endsWith("*")
        ? key.startsWith(approval.key.slice(0, -1))
        : key === approval.key),
  );
}

export function brakeKeyOf({ target, key }: { target: Target; key: string }): BrakeKey {
  return { target, key: target === "taint" ? (key.split(":", 1)[0] ?? key) : key };
}

export function brakeKeyId({ target, key }: BrakeKey): string {
  return `${target} ${key}`;
}
