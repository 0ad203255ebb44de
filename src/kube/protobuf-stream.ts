/** Reads lists and watches in protobuf as their bytes come, so that a whole answer is never in memory. */
import {
  decode,
  fieldAt,
  MAGIC_LENGTH,
  message,
  only,
  optionalText,
  raw,
  sharedText,
  STATUS,
  text,
  type FieldReader,
} from "./protobuf.ts";

/** Takes the bytes of an answer, and at their end gives what they mean. */
export interface BodyReader<Result> {
  push(chunk: Buffer): void;
  end(): Result;
}

const FRAME_HEADER_LENGTH = 4;
const ENVELOPE_CONTENT = 2;
const [LIST_METADATA, LIST_ITEM] = [1, 2];

const listMetadata = message({ 2: ["resourceVersion", text], 3: ["continue", optionalText] });
const watchEvent = message({ 1: ["type", sharedText], 2: ["object", only(1, raw)] });

/** Reads one page of a list. */
export function listReader(item: FieldReader): BodyReader<{ items: unknown[]; metadata: unknown }> {
  const items: unknown[] = [];
  let metadata: unknown;
  let hasMagic = false;
  /** How many bytes of the list are still to come. Outside them are the fields of its envelope. */
  let left = 0;
  const push = takeUnits((bytes) => {
    if (!hasMagic) {
      hasMagic = bytes.length >= MAGIC_LENGTH;
      return MAGIC_LENGTH;
    }
    const field = fieldAt(bytes);
    if (!field) return bytes.length + 1;
    const { number, start, end } = field;
    if (left === 0 && number === ENVELOPE_CONTENT) {
      left = end - start;
      return start;
    }
    if (left === 0 || end > bytes.length) return end;
    if (number === LIST_METADATA) metadata = listMetadata(bytes, start, end);
    if (number === LIST_ITEM) items.push(item(bytes, start, end));
    left -= end;
    return end;
  });
  return {
    push,
    end() {
      // Part of a list must not pass for all of it.
      if (left !== 0 || !metadata) throw new Error("the protobuf message is cut short");
      return { items, metadata };
    },
  };
}

/** Reads one event of a watch. */
export function decodeEvent(item: FieldReader, frame: Buffer): { type: string; object: unknown } {
  const { type, object } = watchEvent(frame, 0, frame.length) as { type: string; object: Buffer };
  return { type, object: decode(type === "ERROR" ? STATUS : item, object) };
}

/** Gives a function that takes a watch's bytes. Each frame follows its length. */
export function splitFrames(onFrame: (frame: Buffer) => void): (chunk: Buffer) => void {
  return takeUnits((bytes) => {
    if (bytes.length < FRAME_HEADER_LENGTH) return FRAME_HEADER_LENGTH;
    const end = FRAME_HEADER_LENGTH + bytes.readUInt32BE();
    if (end <= bytes.length) onFrame(bytes.subarray(FRAME_HEADER_LENGTH, end));
    return end;
  });
}

/**
 * `take` gets the unread bytes, and gives the length of the unit that they start with. If that is more
 * than it got, it must have done nothing, and is called again once that many bytes are there.
 */
function takeUnits(take: (bytes: Buffer) => number): (chunk: Buffer) => void {
  const pending: Buffer[] = [];
  let [size, needed] = [0, 0];
  return (chunk) => {
    pending.push(chunk);
    size += chunk.length;
    if (size < needed) return;
    let bytes = pending.length === 1 ? chunk : Buffer.concat(pending);
    while (bytes.length >= (needed = take(bytes))) bytes = bytes.subarray(needed);
    pending.length = 0;
    if (bytes.length > 0) pending.push(bytes);
    size = bytes.length;
  };
}
