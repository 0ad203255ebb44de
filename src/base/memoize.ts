/** These bound what one function remembers, whatever kubelets and tags send. */
const MAX_ENTRIES = 512;
const MAX_TOTAL_LENGTH = 64 * 1024;

/**
 * Remembers the results of a pure function of one text. The nodes of a fleet have most of their keys
 * and records in common, so they share the work and also the result, which nobody may change.
 */
export function memoize<Result>(compute: (text: string) => Result): (text: string) => Result {
  const results = new Map<string, Result>();
  let totalLength = 0;
  return (text) => {
    const known = results.get(text);
    if (known !== undefined || results.has(text)) return known as Result;
    const result = compute(text);
    if (text.length > MAX_TOTAL_LENGTH) return result;
    totalLength += text.length;
    if (results.size === MAX_ENTRIES || totalLength > MAX_TOTAL_LENGTH) {
      results.clear();
      totalLength = text.length;
    }
    results.set(text, result);
    return result;
  };
}
