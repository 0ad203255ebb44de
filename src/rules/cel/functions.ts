/** CEL's functions and string extensions, with our own where the library's are unbounded or wrong. */
import { celEnv, celFunc, celMethod, CelScalar, listType, type CelFunc } from "@bufbuild/cel";
import { strings } from "@bufbuild/cel/ext";
import { RE2JS } from "@bufbuild/re2";

export const MAX_BUILT_TEXT = 4096;
export const TEXT_TOO_LONG = `it builds text over the limit of ${MAX_BUILT_TEXT} characters`;

const MAX_PATTERN_SIZE = 2000;
const MAX_CACHED_PATTERNS = 256;

const { DYN, INT, STRING } = CelScalar;
const LIST = listType(DYN);
const patterns = new Map<string, RE2JS>();

export function allFunctions(): Iterable<CelFunc> {
  const own = [
    // The library's lists nest at each append, so a long one is slow to read.
    celFunc("_+_", [LIST, LIST], LIST, (first, second) => [...first, ...second]),
    // The library's never ends when it replaces nothing by nothing a great many times.
    celMethod("replace", STRING, [STRING, STRING], STRING, replace),
    celMethod("replace", STRING, [STRING, STRING, INT], STRING, replace),
    // The library's drops the rest of the text, which CEL keeps in the last part.
    celMethod("split", STRING, [STRING, INT], listType(STRING), function (separator, limit) {
      return limit === 0n ? [] : splitAtMost(this.split(separator), separator, Number(limit));
    }),
  ];
  return celEnv({ funcs: [...strings, ...own], re2: { compile: compilePattern } }).funcs;
}

/** An upper bound on a pattern's size once its repeats are written out, found without doing so. */
export function patternSize(pattern: string): number {
  let [size, factor] = [pattern.length, 1];
  for (const [, group, count] of pattern.matchAll(/(\)|\\E)?\{(?:\d+,)?(\d+),?\}/g)) {
    if (group) factor *= Math.max(1, Number(count));
    else size += Number(count);
  }
  return size * factor;
}

export function compilePattern(pattern: string): RE2JS {
  const known = patterns.get(pattern);
  if (known) return known;
  if (patternSize(pattern) > MAX_PATTERN_SIZE)
    throw new Error(
      `with its repeats written out, a pattern is limited to ${MAX_PATTERN_SIZE} characters`,
    );
  if (patterns.size >= MAX_CACHED_PATTERNS) patterns.clear();
  const compiled = RE2JS.compile(pattern);
  patterns.set(pattern, compiled);
  return compiled;
}

function replace(this: string, old: string, replacement: string, limit = -1n): string {
  const pieces = old === "" ? ["", ...Array.from(this), ""] : this.split(old);
  const parts = splitAtMost(pieces, old, limit < 0n ? -1 : Number(limit) + 1);
  if ((parts.length - 1) * replacement.length > MAX_BUILT_TEXT) throw new Error(TEXT_TOO_LONG);
  return parts.join(replacement);
}

/** Joins what is past `limit` back on to the last part. A negative limit is none. */
function splitAtMost(parts: string[], separator: string, limit: number): string[] {
  if (limit < 0 || parts.length <= limit) return parts;
  return [...parts.slice(0, limit - 1), parts.slice(limit - 1).join(separator)];
}
