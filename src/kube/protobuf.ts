/**
 * Reads Kubernetes' protobuf encoding into the objects that its JSON would give, less the fields that
 * a table does not name. Most of a node is its list of images and its managed fields. Skipping those
 * costs nothing here, while in JSON the server must spell them out and we must parse them.
 * https://kubernetes.io/docs/reference/using-api/api-concepts/#protobuf-encoding
 */
export const PROTOBUF = "application/vnd.kubernetes.protobuf";

/** Reads the bytes of one field. Nothing leaves the field out. */
export type FieldReader = (bytes: Buffer, start: number, end: number) => unknown;

/** The fields to keep, by their numbers in the `.proto` file. */
export type Message = Readonly<Record<number, Field>>;
type Field = readonly [name: string, type: FieldReader | "int" | "bool", repeats?: "list" | "map"];

export const MAGIC_LENGTH = 4;
const [VARINT, FIXED_64, DELIMITED, FIXED_32] = [0, 1, 2, 5];

/** Where the varint that was read last ends. Returning it with the value would allocate for every field. */
let varintEnd = 0;

function readVarint(bytes: Buffer, start: number): number {
  let value = 0;
  for (let at = start, scale = 1; at < bytes.length; at++, scale *= 128) {
    const byte = bytes[at] as number;
    value += (byte & 127) * scale;
    varintEnd = at + 1;
    // A negative number has ten bytes. The only one that we meet is a time before 1970.
    if (byte < 128) return at - start === 9 ? 0 : value;
  }
  throw new Error("the protobuf message is cut short");
}

/** Where the bytes of a delimited field start and end, or nothing if its header is not all there. */
export function fieldAt(bytes: Buffer): { number: number; start: number; end: number } | undefined {
  // Kubernetes' lists have only tags of one byte, and a varint ends with a byte below 128.
  if (!bytes.subarray(1).some((byte) => byte < 128)) return undefined;
  const tag = readVarint(bytes, 0);
  if ((tag & 7) !== DELIMITED) throw new Error("the protobuf message is malformed");
  const length = readVarint(bytes, varintEnd);
  return { number: tag >>> 3, start: varintEnd, end: varintEnd + length };
}

export function message(fields: Message): FieldReader {
  const maps = Object.values(fields).flatMap((field) => (field[2] === "map" ? field[0] : []));
  return (bytes, start, end) => {
    const result: Record<string, unknown> = {};
    for (let at = start; at < end;) {
      const tag = readVarint(bytes, at);
      const wireType = tag & 7;
      if (wireType === FIXED_64 || wireType === FIXED_32) {
        at = varintEnd + (wireType === FIXED_64 ? 8 : 4);
        continue;
      }
      const number = readVarint(bytes, varintEnd);
      const from = varintEnd;
      at = wireType === DELIMITED ? from + number : from;
      if (at > end || (wireType !== VARINT && wireType !== DELIMITED))
        throw new Error("the protobuf message is malformed");
      const field = fields[tag >>> 3];
      if (!field) continue;
      const type = field[1];
      const value =
        type === "int" ? number : type === "bool" ? number !== 0 : type(bytes, from, at);
      if (value === undefined) continue;
      if (field[2]) ((result[field[0]] ??= []) as unknown[]).push(value);
      else result[field[0]] = value;
    }
    for (const name of maps)
      result[name] &&= Object.fromEntries(result[name] as [string, unknown][]);
    return result;
  };
}

export const text: FieldReader = (bytes, start, end) => bytes.toString("utf8", start, end);

/** For a field that JSON leaves out when it is empty. */
export const optionalText: FieldReader = (bytes, start, end) =>
  end > start ? bytes.toString("utf8", start, end) : undefined;

const MAX_SHARED_BYTES = 4096;
const SHARED_SLOTS = 1024;
/** Texts that differ mostly do so near their end, so only this many bytes choose the slot. */
const HASHED_BYTES = 32;

/**
 * For a field that many objects have in common, or that comes again with the next event. Equal bytes
 * then give the same value, which saves both memory and time. Nobody may change that value.
 */
export function shared(read: FieldReader): FieldReader {
  const sources = Array<string>(SHARED_SLOTS).fill("");
  const values = Array<unknown>(SHARED_SLOTS).fill(undefined);
  return (bytes, start, end) => {
    const length = end - start;
    if (length === 0 || length > MAX_SHARED_BYTES) return read(bytes, start, end);
    let hash = length;
    for (let at = Math.max(start, end - HASHED_BYTES); at < end; at++)
      hash = (Math.imul(hash, 31) + (bytes[at] as number)) | 0;
    const slot = hash & (SHARED_SLOTS - 1);
    const source = sources[slot] as string;
    let isSame = source.length === length;
    for (let at = 0; isSame && at < length; at++)
      isSame = source.charCodeAt(at) === bytes[start + at];
    if (!isSame) {
      values[slot] = read(bytes, start, end);
      sources[slot] = bytes.toString("latin1", start, end);
    }
    return values[slot];
  };
}

export const sharedText = shared(text);

const timestamp = message({ 1: ["seconds", "int"] });

export const time = shared((bytes, start, end) => {
  const { seconds } = timestamp(bytes, start, end) as { seconds?: number };
  return seconds === undefined
    ? undefined
    : `${new Date(seconds * 1000).toISOString().slice(0, -5)}Z`;
});

/** One entry of a map with text for keys. */
export function entry(value: FieldReader): FieldReader {
  const read = message({ 1: ["key", sharedText], 2: ["value", value] });
  return shared((bytes, start, end) => {
    const pair = read(bytes, start, end) as { key?: string; value?: unknown };
    return [pair.key ?? "", pair.value ?? ""];
  });
}

export const textEntry = entry(text);

/** A message of which only the field `number` matters. */
export function only(number: number, type: FieldReader): FieldReader {
  const read = message({ [number]: ["value", type] });
  return (bytes, start, end) => (read(bytes, start, end) as { value?: unknown }).value;
}

export const raw: FieldReader = (bytes, start, end) => bytes.subarray(start, end);
const envelope = only(2, raw);

/** Reads a whole object, which is wrapped in a magic number and an envelope that names its kind. */
export function decode<Result>(type: FieldReader, bytes: Buffer): Result {
  const inner = envelope(bytes, MAGIC_LENGTH, bytes.length) as Buffer;
  return type(inner, 0, inner.length) as Result;
}

export const STATUS = message({
  3: ["message", optionalText],
  5: ["details", message({ 4: ["causes", message({ 1: ["reason", optionalText] }), "list"] })],
  6: ["code", "int"],
});
