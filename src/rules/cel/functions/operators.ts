/** Operators that must know of optionals, or that the library gets wrong. */
import {
  celFunc,
  celType,
  celUint,
  isCelList,
  isCelMap,
  isCelUint,
  type CelFunc,
  type CelValue,
} from "@bufbuild/cel";
import { isReflectMessage } from "@bufbuild/protobuf/reflect";
import { Absent, contentOf, isOptional, OPTIONAL, optionalOf } from "./optional.ts";
import { BOOL, DYN, INT, LIST, MAP, standard, STRING, UINT } from "./standard.ts";

const MIN_INT = -(2n ** 63n);
/** Longer than any label or tag key. An annotation's value, used as a key, can be 256 KiB. */
const MAX_KEY_IN_MESSAGE = 320;

function find(container: CelValue, key: CelValue): CelValue | undefined {
  if (isCelMap(container)) return container.get(key as string);
  if (isCelList(container)) {
    const index = isCelUint(key) ? key.value : key;
    if (typeof index === "bigint" || Number.isInteger(index)) return container.get(Number(index));
    throw new Error(`a list takes a whole number as its index, not ${celType(key).name}`);
  }
  // The library gives timestamps and durations the fields of their messages.
  if (isReflectMessage(container) && (key === "seconds" || key === "nanos")) {
    const value = (container.message as Partial<Record<typeof key, bigint | number>>)[key];
    return value === undefined ? undefined : BigInt(value);
  }
  throw new Error(`${celType(container).name} has no fields or items, so no "${nameOf(key)}"`);
}

function findOptional(container: CelValue, key: CelValue): CelValue | undefined {
  const content = isOptional(container) ? contentOf(container) : container;
  return content === undefined ? undefined : find(content, key);
}

function nameOf(key: CelValue): string {
  return typeof key === "object" ? celType(key).name : String(key).slice(0, MAX_KEY_IN_MESSAGE);
}

function index(container: CelValue, key: CelValue, spelling: string): CelValue {
  if (isOptional(container)) return optionalOf(findOptional(container, key));
  const found = find(container, key);
  if (found !== undefined) return found;
  if (spelling) throw new Absent(`${spelling} is absent`);
  const name = nameOf(key);
  throw new Absent(isCelList(container) ? `the list has no item ${name}` : `"${name}" is absent`);
}

function has(container: CelValue, field: string): boolean {
  const content = isOptional(container) ? contentOf(container) : container;
  return isCelMap(content) && content.get(field) !== undefined;
}

function equals(left: CelValue | undefined, right: CelValue | undefined): boolean {
  if (left === undefined || right === undefined) return left === right;
  if (typeof left === "string") return left === right;
  if (isOptional(left) && isOptional(right)) return equals(contentOf(left), contentOf(right));
  if (isCelList(left) && isCelList(right))
    return left.size === right.size && [...left].every((item, at) => equals(item, right.get(at)));
  if (isCelMap(left) && isCelMap(right))
    return left.size === right.size && [...left].every(([k, item]) => equals(item, right.get(k)));
  // cel-go rounds an integer to a double in order to compare the two.
  if (typeof left === "number" || typeof right === "number")
    return asDouble(left) === asDouble(right);
  return standard("_==_", left, right);
}

function asDouble(value: CelValue): CelValue {
  if (isCelUint(value)) return Number(value.value);
  return typeof value === "bigint" ? Number(value) : value;
}

/** JavaScript orders text by UTF-16 unit, which puts emoji before some other characters. */
export function compareCodePoints(left: string, right: string): number {
  let at = 0;
  while (at < left.length && left[at] === right[at]) at++;
  return (left.codePointAt(at) ?? -1) - (right.codePointAt(at) ?? -1);
}

const ORDERS: Record<string, (order: number) => boolean> = {
  "_<_": (order) => order < 0,
  "_<=_": (order) => order <= 0,
  "_>_": (order) => order > 0,
  "_>=_": (order) => order >= 0,
};

export const OPERATORS: CelFunc[] = [
  celFunc("_[_]", [DYN, DYN, STRING], DYN, index),
  celFunc("_[?_]", [DYN, DYN], OPTIONAL, (from, key) => optionalOf(findOptional(from, key))),
  celFunc("@has", [DYN, STRING], BOOL, has),
  celFunc("_==_", [DYN, DYN], BOOL, equals),
  celFunc("_!=_", [DYN, DYN], BOOL, (left, right) => !equals(left, right)),
  celFunc("@in", [DYN, LIST], BOOL, (item, list) => [...list].some((each) => equals(each, item))),
  // The library does not see a key whose value is null.
  celFunc("@in", [DYN, MAP], BOOL, (key, map) => find(map, key) !== undefined),
  ...Object.entries(ORDERS).map(([name, holds]) =>
    celFunc(name, [STRING, STRING], BOOL, (left, right) => holds(compareCodePoints(left, right))),
  ),
  // The library's lists nest at each append, so a long one is slow to read.
  celFunc("_+_", [LIST, LIST], LIST, (first, second) => [...first, ...second]),
  // The library limits this quotient to the range of an int.
  celFunc("_/_", [UINT, UINT], UINT, (left, right) =>
    right.value === 0n ? standard("_/_", left, right) : celUint(left.value / right.value),
  ),
  celFunc("_%_", [INT, INT], INT, (left, right) => {
    if (left === MIN_INT && right === -1n) throw new Error("int overflow");
    return standard<bigint>("_%_", left, right);
  }),
];
