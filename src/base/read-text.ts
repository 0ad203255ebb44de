import { createReadStream } from "node:fs";
import { stat } from "node:fs/promises";
import { messageOf } from "./errors.ts";

const MIB = 1024 * 1024;

/** Reads a UTF-8 file or pipe, or standard input for `-`. It stops reading past `maxBytes`. */
export async function readText(path: string, maxBytes: number): Promise<string> {
  return decodeText(path, await readBytes(path, maxBytes));
}

export function decodeText(path: string, bytes: Uint8Array): string {
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(bytes);
  } catch (error) {
    throw new Error(`cannot read ${path}: it is not UTF-8 text; save it as UTF-8`, {
      cause: error,
    });
  }
}

export async function readBytes(path: string, maxBytes: number): Promise<Buffer> {
  const checkSize = (size: number): void => {
    if (size > maxBytes) throw new Error(`it is larger than the limit of ${formatSize(maxBytes)}`);
  };
  try {
    if (path !== "-") checkSize((await stat(path)).size);
    const stream = path === "-" ? process.stdin : createReadStream(path);
    const chunks: Buffer[] = [];
    let size = 0;
    for await (const chunk of stream as AsyncIterable<Buffer>) {
      checkSize((size += chunk.length));
      chunks.push(chunk);
    }
    return Buffer.concat(chunks);
  } catch (error) {
    throw new Error(`cannot read ${path}: ${messageOf(error)}`, { cause: error });
  }
}

function formatSize(bytes: number): string {
  return bytes >= MIB ? `${bytes / MIB} MiB` : `${bytes / 1024} KiB`;
}
