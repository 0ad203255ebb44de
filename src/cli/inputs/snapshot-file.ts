/** Reads what kubectl or the AWS CLI printed, as JSON or YAML, one list element at a time. */
import { open, stat } from "node:fs/promises";
import * as z from "zod";
import { toDotPath } from "zod/v4/core";
import { messageOf } from "../../base/errors.ts";
import { JsonSplitter } from "./split-json.ts";

const MIB = 1024 * 1024;
const CHUNK_BYTES = MIB;
// Kubernetes supports 150,000 pods, and kubectl prints about 20 KB for a large one.
const MAX_FILE_GIB = 8;

export const text = z.string().optional();
export const listOf = <Item extends z.ZodType>(item: Item): z.ZodOptional<z.ZodArray<Item>> =>
  z.array(item).optional();

/** An element of a top-level list, or the rest of a document, before it is parsed. */
export interface Piece {
  list?: string;
  /** Bytes are decoded only if the piece is parsed. */
  source: string | Buffer;
}

export interface Splitter {
  readonly maxPieceBytes: number;
  readonly pendingBytes: number;
  /** The caller overwrites `chunk` once it has used the pieces. */
  push(chunk: Buffer): Piece[];
  end(): Piece[];
  parse(source: Piece["source"]): unknown;
}

/** It must be used before the next item is asked for, because its bytes are then overwritten. */
export interface SnapshotItem {
  /**
   * The top-level key of the list that holds the item, or `""` where the document is a bare list.
   * Absent for the rest of a document, which follows its items and has those lists emptied.
   */
  list: string | undefined;
  /** Parsed on first use. */
  readonly value: unknown;
  /** The value as JSON. */
  readonly text: string;
  /** Whether the item's text holds `word`, which is much quicker to learn than its value. */
  mentions(word: string): boolean;
  /** The value, or an error that names the file and the place in it. */
  check<Result>(schema: z.ZodType<Result>): Result;
}

/** `command` is what should have printed the file, for errors. The path `-` is standard input. */
export async function* readSnapshot(path: string, command: string): AsyncGenerator<SnapshotItem> {
  let splitter: Splitter | undefined;
  let [list, index]: [string | undefined, number] = [undefined, 0];
  function* itemsOf(current: Splitter, split: () => Piece[]): Generator<SnapshotItem> {
    for (const piece of explained(path, command, "", split)) {
      [list, index] = [piece.list, piece.list === list ? index + 1 : 0];
      yield new Item({ path, command, splitter: current }, piece, index);
    }
  }

  let head = Buffer.alloc(0);
  for await (const read of chunksOf(path)) {
    const chunk = head.length > 0 ? Buffer.concat([head, read]) : read;
    const current = (splitter ??= await splitterFor(chunk));
    head = current ? Buffer.alloc(0) : Buffer.from(chunk);
    if (!current) continue;
    yield* itemsOf(current, () => current.push(chunk));
    if (current.pendingBytes > current.maxPieceBytes) {
      const limit = `${current.maxPieceBytes / MIB} MiB`;
      throw notOutputOf(path, command, `one object in it is larger than the limit of ${limit}`);
    }
  }
  const last = splitter;
  if (!last) throw notOutputOf(path, command, "it is empty");
  yield* itemsOf(last, () => last.end());
}

/** Such a file can be searched now and read in full later, which a pipe cannot. */
export async function isRegularFile(path: string): Promise<boolean> {
  return (
    path !== "-" &&
    (await stat(path).then(
      (found) => found.isFile(),
      () => false,
    ))
  );
}

export function notOutputOf(path: string, command: string, cause: string): Error {
  return new Error(`${path} is not the output of \`${command}\`: ${cause}`);
}

interface File {
  path: string;
  command: string;
  splitter: Splitter;
}

class Item implements SnapshotItem {
  readonly list: string | undefined;
  readonly #file: File;
  readonly #source: Piece["source"];
  readonly #index: number;
  #value: unknown;

  constructor(file: File, { list, source }: Piece, index: number) {
    this.list = list;
    this.#file = file;
    this.#source = source;
    this.#index = index;
  }

  get value(): unknown {
    return (this.#value ??= this.#explained(() => {
      const parsed = this.#file.splitter.parse(this.#source);
      return this.list === undefined ? withEmptiedLists(parsed) : parsed;
    }));
  }

  get text(): string {
    return JSON.stringify(this.value);
  }

  mentions(word: string): boolean {
    return this.#source.includes(word);
  }

  check<Result>(schema: z.ZodType<Result>): Result {
    const { value } = this;
    return this.#explained(() => schema.parse(value));
  }

  #explained<Result>(step: () => Result): Result {
    const place = this.list === undefined ? "" : `${this.list}[${this.#index}]`;
    return explained(this.#file.path, this.#file.command, place, step);
  }
}

function explained<Result>(
  path: string,
  command: string,
  place: string,
  step: () => Result,
): Result {
  try {
    return step();
  } catch (error) {
    if (Object(error).code === "ERR_ENCODING_INVALID_ENCODED_DATA")
      throw new Error(`cannot read ${path}: it is not UTF-8 text; save it as UTF-8`, {
        cause: error,
      });
    const [issue] = error instanceof z.ZodError ? error.issues : [];
    const where = [place, issue && toDotPath(issue.path)].filter(Boolean).join(".");
    const cause = [where, issue?.message ?? messageOf(error).replace(/\s+/g, " ")]
      .filter(Boolean)
      .join(": ");
    throw notOutputOf(path, command, cause);
  }
}

/** Drops the splitter's placeholders. Anything else in a list stays, for a schema to refuse. */
function withEmptiedLists(document: unknown): unknown {
  const emptied = (value: unknown): unknown =>
    Array.isArray(value) ? value.filter((element) => typeof element !== "object") : value;
  if (typeof document !== "object" || !document || Array.isArray(document))
    return emptied(document);
  return Object.fromEntries(Object.entries(document).map(([key, value]) => [key, emptied(value)]));
}

/** Gives nothing while all that was read is blank. */
async function splitterFor(head: Buffer): Promise<Splitter | undefined> {
  // The decoder drops a byte order mark, and holds back the start of one.
  const [first] = new TextDecoder().decode(head, { stream: true }).trimStart();
  if (first === undefined && head.length < MIB) return undefined;
  if (first === "{" || first === "[") return new JsonSplitter();
  return new (await import("./split-yaml.ts")).YamlSplitter();
}

async function* chunksOf(path: string): AsyncGenerator<Buffer> {
  const checkSize = (size: number): void => {
    if (size > MAX_FILE_GIB * 1024 * MIB)
      throw new Error(`it is larger than the limit of ${MAX_FILE_GIB} GiB`);
  };
  try {
    if (path !== "-") checkSize((await stat(path)).size);
    const stream = path === "-" ? process.stdin : overwrittenChunks(path);
    let size = 0;
    for await (const chunk of stream as AsyncIterable<Buffer>) {
      checkSize((size += chunk.length));
      yield chunk;
    }
  } catch (error) {
    throw new Error(`cannot read ${path}: ${messageOf(error)}`, { cause: error });
  }
}

/** Reads into one buffer. A new one for each chunk makes V8 collect garbage for a third of the time. */
async function* overwrittenChunks(path: string): AsyncGenerator<Buffer> {
  const file = await open(path);
  const buffer = Buffer.allocUnsafe(CHUNK_BYTES);
  try {
    for (;;) {
      const { bytesRead } = await file.read(buffer, 0, buffer.length, null);
      if (bytesRead === 0) return;
      yield buffer.subarray(0, bytesRead);
    }
  } finally {
    await file.close();
  }
}
