/**
 * The string extension (https://github.com/google/cel-go/blob/master/ext/strings.go). The library
 * counts UTF-16 units where CEL counts code points, and its `replace` and `split` mishandle a limit.
 */
import { celFunc, celMethod, listType, type CelFunc } from "@bufbuild/cel";
import { ESCAPE_LETTERS } from "../tokens.ts";
import { INT, STRING } from "./standard.ts";

export const MAX_BUILT_TEXT = 4096;
export const TEXT_TOO_LONG = `it builds text over the limit of ${MAX_BUILT_TEXT} characters`;

const ESCAPES = new Map([
  ...Object.entries(ESCAPE_LETTERS).map(([letter, control]) => [control, letter] as const),
  ["\\", "\\"],
  ['"', '"'],
]);

function outOfRange(index: bigint): Error {
  return new Error(`index out of range: ${index}`);
}

function lengthOf(text: string): bigint {
  return BigInt(Array.from(text).length);
}

function substring(this: string, start: bigint, end?: bigint): string {
  const characters = Array.from(this);
  const stop = end ?? BigInt(characters.length);
  if (start < 0n || start > stop) throw outOfRange(start);
  if (stop > characters.length) throw outOfRange(stop);
  return characters.slice(Number(start), Number(stop)).join("");
}

function charAt(this: string, index: bigint): string {
  return Array.from(substring.call(this, index))[0] ?? "";
}

function search(
  text: string,
  method: "indexOf" | "lastIndexOf",
  part: string,
  from: bigint,
): bigint {
  if (from < 0n) throw outOfRange(from);
  const before = Array.from(text).slice(0, Number(from)).join("");
  if (part !== "" && before === text) return -1n;
  const at = text[method](part, before.length);
  return at < 0 ? -1n : lengthOf(text.slice(0, at));
}

function indexOf(this: string, part: string, from = 0n): bigint {
  return search(this, "indexOf", part, from);
}

function lastIndexOf(this: string, part: string, from?: bigint): bigint {
  if (from !== undefined) return search(this, "lastIndexOf", part, from);
  const at = this.lastIndexOf(part);
  return at < 0 ? -1n : lengthOf(this.slice(0, at));
}

function split(this: string, separator: string, limit = -1n): string[] {
  const parts = separator === "" ? Array.from(this) : this.split(separator);
  return limit === 0n ? [] : atMost(parts, separator, Number(limit));
}

function replace(this: string, old: string, replacement: string, limit = -1n): string {
  const pieces = old === "" ? ["", ...Array.from(this), ""] : this.split(old);
  const parts = atMost(pieces, old, limit < 0n ? -1 : Number(limit) + 1);
  if ((parts.length - 1) * replacement.length > MAX_BUILT_TEXT) throw new Error(TEXT_TOO_LONG);
  return parts.join(replacement);
}

/** Joins what is past `limit` back on to the last part. A negative limit is none. */
function atMost(parts: string[], separator: string, limit: number): string[] {
  if (limit < 0 || parts.length <= limit) return parts;
  return [...parts.slice(0, limit - 1), parts.slice(limit - 1).join(separator)];
}

function quote(text: string): string {
  const escaped = Array.from(text, (each) => (ESCAPES.has(each) ? `\\${ESCAPES.get(each)}` : each));
  return `"${escaped.join("")}"`;
}

export const TEXT_FUNCTIONS: CelFunc[] = [
  celMethod("charAt", STRING, [INT], STRING, charAt),
  celMethod("indexOf", STRING, [STRING], INT, indexOf),
  celMethod("indexOf", STRING, [STRING, INT], INT, indexOf),
  celMethod("lastIndexOf", STRING, [STRING], INT, lastIndexOf),
  celMethod("lastIndexOf", STRING, [STRING, INT], INT, lastIndexOf),
  celMethod("replace", STRING, [STRING, STRING], STRING, replace),
  celMethod("replace", STRING, [STRING, STRING, INT], STRING, replace),
  celMethod("split", STRING, [STRING], listType(STRING), split),
  celMethod("split", STRING, [STRING, INT], listType(STRING), split),
  celMethod("substring", STRING, [INT], STRING, substring),
  celMethod("substring", STRING, [INT, INT], STRING, substring),
  celMethod("reverse", STRING, [], STRING, function () {
    return Array.from(this).reverse().join("");
  }),
  // The library escapes a NUL, in a way that CEL cannot read back.
  celFunc("strings.quote", [STRING], STRING, quote),
];
