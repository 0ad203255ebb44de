const UNIT_MS: Readonly<Record<string, number>> = { ms: 1, s: 1e3, m: 60e3, h: 3600e3 };
const TERM = /(\d{1,9}(?:\.\d{1,9})?) ?(ms|s|m|h) ?/gy;

/** Reads Go's notation (`90s`, `1h30m`) as milliseconds. A number other than 0 needs a unit. */
export function parseDuration(text: string): number | undefined {
  const folded = text.trim().toLowerCase();
  if (folded === "0") return 0;
  const terms = [...folded.matchAll(TERM)];
  if (terms.length === 0 || terms.map(([term]) => term).join("") !== folded) return undefined;
  return terms.reduce(
    (sum, [, amount, unit = ""]) => sum + Number(amount) * (UNIT_MS[unit] ?? 0),
    0,
  );
}
