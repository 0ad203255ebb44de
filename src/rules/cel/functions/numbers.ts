/**
 * Numbers and booleans to and from text, as Go reads and prints them. The library uses JavaScript's rules, by
 * which "" is 0 and "0x10" is 16.
 */
import { celFunc, type CelFunc, type CelUint } from "@bufbuild/cel";
import { BOOL, DOUBLE, INT, standard, STRING, UINT } from "./standard.ts";

const MAX_INTEGER_DIGITS = 20;
const DECIMAL = /^[+-]?(\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?$/i;
const INFINITY = /^[+-]?inf(inity)?$/i;
/** `toFixed` and `toExponential` give no more digits than this. */
export const MAX_PRECISION = 100;

export function cannotRead(text: string, what: string): Error {
  const shown = text.length > 64 ? `${text.slice(0, 64)}...` : text;
  return new Error(`${JSON.stringify(shown)} is not ${what}`);
}

function parseInteger<Result>(type: "int" | "uint", pattern: RegExp, text: string): Result {
  if (!pattern.test(text) || text.replace(/^[+-]?0*/, "").length > MAX_INTEGER_DIGITS)
    throw cannotRead(text, type === "int" ? "an int" : "a uint");
  return standard<Result>(type, text);
}

function parseDouble(text: string): number {
  if (INFINITY.test(text)) return text.startsWith("-") ? -Infinity : Infinity;
  if (text.toLowerCase() === "nan") return NaN;
  const digits = text.replace(/(?<=\d)_(?=\d)/g, "");
  const value = DECIMAL.test(digits) ? Number(digits) : NaN;
  if (!Number.isFinite(value)) throw cannotRead(text, "a double");
  return value;
}

function signOf(value: number): string {
  return value < 0 || Object.is(value, -0) ? "-" : "";
}

function padExponent(text: string): string {
  return text.replace(/(?<=e[+-])\d$/, "0$&");
}

/** Go's `%g`. */
function formatDouble(value: number): string {
  if (!Number.isFinite(value)) return Number.isNaN(value) ? "NaN" : `${signOf(value) || "+"}Inf`;
  const size = Math.abs(value);
  const isPlain = size === 0 || (size >= 1e-4 && size < 1e6);
  return signOf(value) + (isPlain ? String(size) : padExponent(size.toExponential()));
}

/** The fewest digits that identify `value`, with no exponent. */
export function formatPlain(value: number): string {
  if (!Number.isFinite(value)) return String(value);
  const [mantissa = "", exponent] = String(Math.abs(value)).split("e");
  const [digits, shift] = [mantissa.replace(".", ""), Number(exponent)];
  if (exponent === undefined) return signOf(value) + mantissa;
  const plain = shift < 0 ? `0.${"0".repeat(-shift - 1)}${digits}` : digits.padEnd(shift + 1, "0");
  return signOf(value) + plain;
}

/** Go's `%.Nf` and `%.Ne`, which round an exact half to the even digit. JavaScript rounds it up. */
export function formatRounded(value: number, style: "f" | "e", precision: number): string {
  if (!Number.isFinite(value)) return String(value);
  const size = Math.abs(value);
  const print = (digits: number): string => {
    if (style === "e") return size.toExponential(digits);
    return size < 1e21 ? size.toFixed(digits) : BigInt(size) + (0).toFixed(digits).slice(1);
  };
  const half = new RegExp(`^(\\d+\\.\\d{${precision}})50*(e.*)?$`).exec(print(MAX_PRECISION));
  const truncated = half?.[1]?.replace(/\.$/, "") ?? "";
  const rounded = /[02468]$/.test(truncated) ? truncated + (half?.[2] ?? "") : print(precision);
  return signOf(value) + padExponent(rounded);
}

export const CONVERSIONS: CelFunc[] = [
  celFunc("int", [STRING], INT, (text) => parseInteger<bigint>("int", /^[+-]?\d+$/, text)),
  celFunc("uint", [STRING], UINT, (text) => parseInteger<CelUint>("uint", /^\d+$/, text)),
  celFunc("double", [STRING], DOUBLE, parseDouble),
  celFunc("string", [DOUBLE], STRING, formatDouble),
  // The library reads "t" and "f", but not their capitals.
  celFunc("bool", [STRING], BOOL, (text) =>
    standard<boolean>("bool", text.length === 1 ? text.toLowerCase() : text),
  ),
];
