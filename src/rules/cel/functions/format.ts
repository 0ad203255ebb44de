/**
 * `format`, as in https://github.com/google/cel-go/blob/master/ext/formatting_v2.go. The library's
 * rounds differently, refuses an int for `%f`, and sorts a map by the host's locale.
 */
import {
  celMethod,
  celType,
  isCelList,
  isCelMap,
  isCelType,
  isCelUint,
  type CelFunc,
  type CelList,
  type CelValue,
} from "@bufbuild/cel";
import { isMessage } from "@bufbuild/protobuf";
import { DurationSchema, TimestampSchema } from "@bufbuild/protobuf/wkt";
import { formatPlain, formatRounded, MAX_PRECISION } from "./numbers.ts";
import { compareCodePoints } from "./operators.ts";
import { LIST, STRING } from "./standard.ts";
import { formatDuration, formatTimestamp } from "./time.ts";

const DEFAULT_PRECISION = 6;
const BASES: Record<string, number> = { b: 2, o: 8, d: 10, x: 16 };

function format(this: string, values: CelList): string {
  let used = 0;
  return this.replace(/%%|%(?:\.(\d+))?(.?)/gs, (all, digits: string | undefined, verb: string) => {
    if (all === "%%") return "%";
    const precision = Number(digits ?? DEFAULT_PRECISION);
    if (!/[sdfebxXo]/.test(verb)) throw new Error(`format has no clause "${all}"`);
    if (precision > MAX_PRECISION)
      throw new Error(`format gives at most ${MAX_PRECISION} decimals`);
    const value = values.get(used++);
    if (value === undefined) throw new Error("format has more clauses than values");
    const text = clause(verb.toLowerCase(), isCelUint(value) ? value.value : value, precision);
    if (text === undefined) throw new Error(`"${all}" cannot format ${celType(value).name}`);
    return verb === "X" ? text.toUpperCase() : text;
  });
}

function clause(verb: string, value: CelValue, precision: number): string | undefined {
  if (verb === "s") return show(value);
  if (verb === "f" || verb === "e") {
    const isNumber = typeof value === "number" || typeof value === "bigint";
    return isNumber ? formatRounded(Number(value), verb, precision) : undefined;
  }
  if (typeof value === "bigint") return value.toString(BASES[verb]);
  if (verb === "d" && typeof value === "number") return formatPlain(value);
  if (verb === "b" && typeof value === "boolean") return value ? "1" : "0";
  if (verb === "x" && (typeof value === "string" || value instanceof Uint8Array))
    return Buffer.from(value).toString("hex");
  return undefined;
}

function show(value: CelValue): string {
  if (typeof value === "number") return formatPlain(value);
  if (typeof value !== "object" || value === null) return String(value);
  if (isCelUint(value)) return String(value.value);
  if (isCelType(value)) return value.name;
  if (value instanceof Uint8Array) return Buffer.from(value).toString();
  if (isCelList(value)) return `[${[...value].map(show).join(", ")}]`;
  if (isCelMap(value)) {
    const entries = [...value].map(([key, item]) => [show(key), show(item)] as const);
    entries.sort(([a], [b]) => compareCodePoints(a, b));
    return `{${entries.map((entry) => entry.join(": ")).join(", ")}}`;
  }
  if (isMessage(value.message, TimestampSchema)) return formatTimestamp(value.message);
  if (isMessage(value.message, DurationSchema)) return formatDuration(value.message);
  throw new Error(`"%s" cannot format ${celType(value).name}`);
}

export const FORMAT: CelFunc = celMethod("format", STRING, [LIST], STRING, format);
