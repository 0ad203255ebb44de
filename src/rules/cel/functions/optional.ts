/** cel-go's optional values (https://github.com/google/cel-go/blob/master/cel/library.go). */
import {
  celFunc,
  celMethod,
  celType,
  isCelList,
  isCelMap,
  isCelUint,
  objectType,
  type CelFunc,
  type CelList,
  type CelValue,
} from "@bufbuild/cel";
import type { Message } from "@bufbuild/protobuf";
import { isReflectMessage, reflect } from "@bufbuild/protobuf/reflect";
import { DurationSchema, TimestampSchema, type Duration } from "@bufbuild/protobuf/wkt";
import { BOOL, DYN, LIST, MAP } from "./standard.ts";

/** The library's only open-ended type is the message, so an optional is a message with no fields. */
const SCHEMA = {
  ...DurationSchema,
  typeName: "optional_type",
  fields: [],
  members: [],
} as unknown as typeof DurationSchema;
export const OPTIONAL = objectType(SCHEMA);

type Optional = CelValue<typeof OPTIONAL>;
type Holder = Message & { content: CelValue | undefined };

/** An expression needed a key, field, item or optional value that is not there. */
export class Absent extends Error {}

/** `undefined` gives the empty optional. */
export function optionalOf(content: CelValue | undefined): Optional {
  const holder: Holder = { $typeName: SCHEMA.typeName, content };
  return reflect(SCHEMA, holder as unknown as Duration) as Optional;
}

export function isOptional(value: CelValue): value is Optional {
  return isReflectMessage(value, SCHEMA);
}

export function contentOf(value: CelValue): CelValue | undefined {
  if (!isOptional(value)) throw new Error(`expected an optional, not ${celType(value).name}`);
  return (value.message as unknown as Holder).content;
}

export const NO_VALUE = "the optional has no value";
const ZERO_TIME_SECONDS = -62135596800n;

function isZero(value: CelValue): boolean {
  if (typeof value !== "object" || value === null) return !value && !Number.isNaN(value);
  if (isCelUint(value)) return value.value === 0n;
  if (isCelList(value) || isCelMap(value)) return value.size === 0;
  if (value instanceof Uint8Array) return value.length === 0;
  if (!isReflectMessage(value)) return false;
  const { seconds, nanos } = value.message as Duration;
  return nanos === 0 && seconds === (value.desc === TimestampSchema ? ZERO_TIME_SECONDS : 0n);
}

function unwrap(list: CelList): CelValue[] {
  return [...list].map(contentOf).filter((item) => item !== undefined);
}

export const OPTIONAL_FUNCTIONS: CelFunc[] = [
  celFunc("optional.of", [DYN], OPTIONAL, optionalOf),
  celFunc("optional.ofNonZeroValue", [DYN], OPTIONAL, (value) =>
    optionalOf(isZero(value) ? undefined : value),
  ),
  celFunc("optional.none", [], OPTIONAL, () => optionalOf(undefined)),
  celFunc("optional.unwrap", [LIST], LIST, unwrap),
  celMethod("unwrapOpt", LIST, [], LIST, function () {
    return unwrap(this);
  }),
  celFunc("@unwrapMap", [MAP], MAP, (map) => {
    const present = [...map].flatMap(([key, optional]) => {
      const content = contentOf(optional);
      return content === undefined ? [] : [[key, content] as const];
    });
    return new Map(present);
  }),
  celMethod("hasValue", OPTIONAL, [], BOOL, function () {
    return contentOf(this) !== undefined;
  }),
  celMethod("value", OPTIONAL, [], DYN, function () {
    const content = contentOf(this);
    if (content === undefined) throw new Absent(NO_VALUE);
    return content;
  }),
  // These two are reached only for an empty optional; see `lower`.
  celMethod("or", OPTIONAL, [OPTIONAL], OPTIONAL, (other) => other),
  celMethod("orValue", OPTIONAL, [DYN], DYN, (other) => other),
  celMethod("first", LIST, [], OPTIONAL, function () {
    return optionalOf(this.get(0));
  }),
  celMethod("last", LIST, [], OPTIONAL, function () {
    return optionalOf(this.get(this.size - 1));
  }),
];
