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

const MAGIC_LENGTH = 4;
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

export function message(fields: Message): FieldReader {
  return (bytes, start, end) => {
    const result: Record<string, unknown> = {};
    let maps: Set<string> | undefined;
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
      if (field[2] === "map") (maps ??= new Set()).add(field[0]);
    }
    for (const name of maps ?? [])
      result[name] = Object.fromEntries(result[name] as [string, unknown][]);
    return result;
  };
}

export const text: FieldReader = (bytes, start, end) => bytes.toString("utf8", start, end);

/** For a field that JSON leaves out when it is empty. */
export const optionalText: FieldReader = (bytes, start, end) =>
  end > start ? bytes.toString("utf8", start, end) : undefined;

const MAX_SHARED_LENGTH = 100;
const sharedTexts = Array.from<string | undefined>({ length: 4096 });

/** For text that most nodes have in common. Equal ASCII texts become one string, which saves memory and time. */
export const sharedText: FieldReader = (bytes, start, end) => {
  if (end - start > MAX_SHARED_LENGTH) return text(bytes, start, end);
  let hash = 0;
  for (let at = start; at < end; at++) hash = (Math.imul(hash, 31) + (bytes[at] as number)) | 0;
  const slot = hash & (sharedTexts.length - 1);
  const known = sharedTexts[slot];
  let isSame = known?.length === end - start;
  for (let at = start; isSame && at < end; at++) {
    const byte = bytes[at] as number;
    isSame = byte < 128 && byte === known?.charCodeAt(at - start);
  }
  return isSame ? known : (sharedTexts[slot] = bytes.toString("utf8", start, end));
};

const timestamp = message({ 1: ["seconds", "int"] });

export const time: FieldReader = (bytes, start, end) => {
  const { seconds } = timestamp(bytes, start, end) as { seconds?: number };
  return seconds === undefined
    ? undefined
    : `${new Date(seconds * 1000).toISOString().slice(0, -5)}Z`;
};

/** One entry of a map with text for keys. */
export function entry(value: FieldReader): FieldReader {
  const read = message({ 1: ["key", sharedText], 2: ["value", value] });
  return (bytes, start, end) => {
    const pair = read(bytes, start, end) as { key?: string; value?: unknown };
    return [pair.key ?? "", pair.value ?? ""];
  };
}

/** A message of which only the field `number` matters. */
export function only(number: number, type: FieldReader): FieldReader {
  const read = message({ [number]: ["value", type] });
  return (bytes, start, end) => (read(bytes, start, end) as { value?: unknown }).value;
}

const raw: FieldReader = (bytes, start, end) => bytes.subarray(start, end);
const envelope = only(2, raw);

/** Reads a whole object, which is wrapped in a magic number and an envelope that names its kind. */
export function decode<Result>(type: FieldReader, bytes: Buffer): Result {
  const inner = envelope(bytes, MAGIC_LENGTH, bytes.length) as Buffer;
  return type(inner, 0, inner.length) as Result;
}

export function listOf(item: FieldReader): FieldReader {
  const read = message({
    1: ["metadata", message({ 2: ["resourceVersion", text], 3: ["continue", optionalText] })],
    2: ["items", item, "list"],
  });
  return (bytes, start, end) => ({ items: [], ...(read(bytes, start, end) as object) });
}

export const STATUS = message({
  3: ["message", optionalText],
  5: ["details", message({ 4: ["causes", message({ 1: ["reason", optionalText] }), "list"] })],
  6: ["code", "int"],
});

const watchEvent = message({ 1: ["type", sharedText], 2: ["object", only(1, raw)] });

/** Reads one event of a watch. */
export function decodeEvent(item: FieldReader, frame: Buffer): { type: string; object: unknown } {
  const { type, object } = watchEvent(frame, 0, frame.length) as { type: string; object: Buffer };
  return { type, object: decode(type === "ERROR" ? STATUS : item, object) };
}

/** Gives a function that takes a watch's bytes as they come. Each frame follows its length, in four bytes. */
export function splitFrames(onFrame: (frame: Buffer) => void): (chunk: Buffer) => void {
  let pending: Buffer[] = [];
  let [size, needed] = [0, 4];
  return (chunk) => {
    pending.push(chunk);
    size += chunk.length;
    if (size < needed) return;
    let bytes = pending.length === 1 ? chunk : Buffer.concat(pending);
    while (bytes.length >= (needed = bytes.length < 4 ? 4 : 4 + bytes.readUInt32BE())) {
      onFrame(bytes.subarray(4, needed));
      bytes = bytes.subarray(needed);
    }
    pending = bytes.length > 0 ? [bytes] : [];
    size = bytes.length;
  };
}
