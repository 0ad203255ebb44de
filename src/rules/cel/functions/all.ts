/** Every function and operator: the library's, and ours where cel-go gives something else. */
import type { CelFunc } from "@bufbuild/cel";
import { FORMAT } from "./format.ts";
import { CONVERSIONS } from "./numbers.ts";
import { OPERATORS } from "./operators.ts";
import { OPTIONAL_FUNCTIONS } from "./optional.ts";
import { PATTERN_FUNCTIONS } from "./patterns.ts";
import { STANDARD } from "./standard.ts";
import { TEXT_FUNCTIONS } from "./text.ts";
import { TIME_FUNCTIONS } from "./time.ts";

const OURS = [
  ...OPERATORS,
  ...OPTIONAL_FUNCTIONS,
  ...CONVERSIONS,
  ...TIME_FUNCTIONS,
  ...TEXT_FUNCTIONS,
  ...PATTERN_FUNCTIONS,
  FORMAT,
];
const REPLACED = new Set(OURS.map(({ id }) => id));

// The first overload that fits is called, so ours come before the library's.
const OVERLOADS = Map.groupBy(
  [...OURS, ...[...STANDARD].filter(({ id }) => !REPLACED.has(id))],
  ({ name }) => name,
);

export function overloadsOf(name: string): readonly CelFunc[] {
  return OVERLOADS.get(name) ?? [];
}

/** The names that an expression can spell, which leaves out operators. */
export function functionNames(): string[] {
  return [...OVERLOADS.keys()].filter((name) => /^[a-z]/.test(name));
}
