import { setTimeout as sleep } from "node:timers/promises";

const FIRST_MS = 250;
const CAP_MS = 8_000;

/** The longest wait before retry number `attempt`, counted from 0. */
export function backoffLimitMs(attempt: number): number {
  return Math.min(CAP_MS, FIRST_MS * 2 ** attempt);
}

export function backoffMs(attempt: number): number {
  return backoffLimitMs(attempt) * (0.5 + Math.random() / 2);
}

/** Sleeps, but wakes early and quietly on `signal`. Gives false if it did. */
export function pause(ms: number, signal?: AbortSignal): Promise<boolean> {
  return sleep(ms, true, { signal }).catch(() => false);
}
