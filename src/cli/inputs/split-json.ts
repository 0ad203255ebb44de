/** Cuts a stream of JSON into the elements of its top-level lists, without parsing them. */
import type { Piece, Splitter } from "./snapshot-file.ts";

const NEWLINE = 0x0a;
const FOUR_SPACES = 0x20202020;
const QUOTE = 0x22;
const BACKSLASH = 0x5c;
const OPEN_LIST = 0x5b;
const CLOSE_LIST = 0x5d;
const OPEN_MAP = 0x7b;
const CLOSE_MAP = 0x7d;
const LAST_KEY = /"([^"]*)"\s*:\s*\[\s*$/;
const decoder = new TextDecoder("utf-8", { fatal: true });

export class JsonSplitter implements Splitter {
  readonly maxPieceBytes = 64 * 1024 * 1024;
  /** The bytes since the last cut. */
  #pending: Buffer[] = [];
  /** The document so far, with `{}` in place of each element that was cut out. */
  #rest = "";
  #list: string | undefined;
  /** The depth of the elements of the open top-level list, or 0 outside such a list. */
  #listDepth = 0;
  #depth = 0;
  #inString = false;
  /** 1 where the last chunk ended in a backslash, which escapes the next chunk's first byte. */
  #skip = 0;

  get pendingBytes(): number {
    return this.#pending.reduce((sum, { length }) => sum + length, this.#rest.length);
  }

  push(chunk: Buffer): Piece[] {
    const pieces: Piece[] = [];
    const words = new DataView(chunk.buffer, chunk.byteOffset, chunk.length);
    let start = 0;
    const cut = (end: number): Buffer => {
      const tail = chunk.subarray(start, end);
      const bytes = this.#pending.length > 0 ? Buffer.concat([...this.#pending, tail]) : tail;
      [this.#pending, start] = [[], end];
      return bytes;
    };
    for (
      let at = this.#nextBracket(chunk, words, this.#skip);
      at >= 0;
      at = this.#nextBracket(chunk, words, at + 1)
    ) {
      const byte = chunk[at];
      if (byte === OPEN_LIST || byte === OPEN_MAP) {
        if (this.#listDepth > 0 && this.#depth === this.#listDepth) {
          const before = decoder.decode(cut(at));
          this.#list ??= LAST_KEY.exec(before)?.[1] ?? "";
          this.#rest += `${before.trim()}{}`;
        }
        this.#depth++;
        if (byte === OPEN_LIST && this.#listDepth === 0 && this.#depth <= 2)
          this.#listDepth = this.#depth;
        continue;
      }
      this.#depth--;
      if (this.#listDepth > 0 && this.#depth === this.#listDepth)
        pieces.push({ list: this.#list, source: cut(at + 1) });
      else if (this.#depth < this.#listDepth) [this.#listDepth, this.#list] = [0, undefined];
      if (this.#depth <= 0) {
        pieces.push({ source: this.#rest + decoder.decode(cut(at + 1)) });
        [this.#rest, this.#depth] = ["", 0];
      }
    }
    this.#pending.push(Buffer.from(chunk.subarray(start)));
    return pieces;
  }

  end(): Piece[] {
    if (this.#depth > 0) throw new Error("it ends in the middle, so it may have been cut off");
    const source = decoder.decode(Buffer.concat(this.#pending)).trim();
    return source ? [{ source }] : [];
  }

  parse(source: Piece["source"]): unknown {
    return JSON.parse(typeof source === "string" ? source : decoder.decode(source));
  }

  /** The position of the next bracket or brace outside a string, or -1. This is the hot loop. */
  #nextBracket(chunk: Buffer, words: DataView, from: number): number {
    const { length } = chunk;
    let inString = this.#inString;
    let at = from;
    while (at < length) {
      if (inString) {
        while (at + 4 < length && isPlain(words.getInt32(at, true))) at += 4;
        let byte = chunk[at];
        while (byte !== QUOTE && at < length) byte = chunk[(at += byte === BACKSLASH ? 2 : 1)];
        if (at >= length) break;
        inString = false;
      } else {
        const byte = chunk[at] as number;
        if (byte === QUOTE) inString = true;
        else if (byte === NEWLINE) {
          // Most of what kubectl and the AWS CLI print is indentation.
          while (at + 4 < length && words.getInt32(at + 1, true) === FOUR_SPACES) at += 4;
        } else if (
          byte >= OPEN_LIST &&
          (byte === OPEN_MAP || byte === CLOSE_MAP || byte === OPEN_LIST || byte === CLOSE_LIST)
        )
          break;
      }
      at++;
    }
    this.#inString = inString;
    this.#skip = Math.max(0, at - length);
    return at < length ? at : -1;
  }
}

/** Whether none of the four bytes is a quote or a backslash. Subtracting 1 borrows only from a zero byte. */
function isPlain(word: number): boolean {
  const quotes = word ^ 0x22222222;
  const backslashes = word ^ 0x5c5c5c5c;
  return (
    ((((quotes - 0x01010101) & ~quotes) | ((backslashes - 0x01010101) & ~backslashes)) &
      0x80808080) ===
    0
  );
}
