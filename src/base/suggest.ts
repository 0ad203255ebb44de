import { closest, distance } from "fastest-levenshtein";

/** `; did you mean "x"?` when one of `known` is close to `typed`, else nothing. */
export function suggestion(typed: string, known: readonly string[]): string {
  if (known.length === 0 || typed.length > 100) return "";
  const fold = (text: string): string => text.toLowerCase().replace(/[-_\s]/g, "");
  const folded = known.map(fold);
  const best = closest(fold(typed), folded);
  const isClose = distance(fold(typed), best) <= Math.max(2, typed.length / 3);
  return isClose ? `; did you mean "${known[folded.indexOf(best)]}"?` : "";
}
