/** `matches`, with each RE2 pattern compiled once and its size limited. */
import { celFunc, celMethod, type CelFunc } from "@bufbuild/cel";
import { RE2JS } from "@bufbuild/re2";
import { BOOL, STRING } from "./standard.ts";

const MAX_PATTERN_SIZE = 2000;
const MAX_CACHED_PATTERNS = 256;

const patterns = new Map<string, RE2JS>();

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

export const PATTERN_FUNCTIONS: CelFunc[] = [
  celFunc("matches", [STRING, STRING], BOOL, (text, pattern) => compilePattern(pattern).test(text)),
  celMethod("matches", STRING, [STRING], BOOL, function (pattern) {
    return compilePattern(pattern).test(this);
  }),
];
