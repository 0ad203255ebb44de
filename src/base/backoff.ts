const FIRST_MS = 250;
const CAP_MS = 8_000;

/** The longest wait before retry number `attempt`, counted from 0. */
export function backoffLimitMs(attempt: number): number {
  return Math.min(CAP_MS, FIRST_MS * 2 ** attempt);
}

export function backoffMs(attempt: number): number {
  return backoffLimitMs(attempt) * (0.5 + Math.random() / 2);
}
