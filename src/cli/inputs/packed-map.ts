/** Holds many similar JSON texts, such as EC2's descriptions of instances, in a tenth of their size. */
import { deflateRawSync, inflateRawSync } from "node:zlib";

// Below this, a call to zlib costs more time than the bytes are worth.
const MIN_PACKED_LENGTH = 1024;
// Each call to zlib holds one chunk until the next full collection, and the default is 16 KiB.
const SETTINGS = { level: 1, memLevel: 4, windowBits: 14, chunkSize: 4096 };

export class PackedMap {
  readonly #plain = new Map<string, string>();
  /** Strings of bytes, since a small Buffer would keep zlib's larger one alive. */
  readonly #packed = new Map<string, string>();
  /** The first long text. The others differ from it in little but their ids. */
  #dictionary: Buffer | undefined;

  set(key: string, text: string): void {
    this.#plain.delete(key);
    if (text.length < MIN_PACKED_LENGTH) return void this.#plain.set(key, text);
    const dictionary = (this.#dictionary ??= Buffer.from(text));
    this.#packed.set(key, deflateRawSync(text, { ...SETTINGS, dictionary }).toString("latin1"));
  }

  keys(): string[] {
    return [...new Set([...this.#plain.keys(), ...this.#packed.keys()])];
  }

  get(key: string): string | undefined {
    const packed = this.#packed.get(key);
    if (this.#plain.has(key) || packed === undefined) return this.#plain.get(key);
    return inflateRawSync(Buffer.from(packed, "latin1"), {
      ...SETTINGS,
      dictionary: this.#dictionary,
    }).toString();
  }
}
