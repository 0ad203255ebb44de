/** Cuts a stream of block YAML into the elements of its top-level lists, without parsing them. */
import { parse, YAMLParseError } from "yaml";
import type { Piece, Splitter } from "./snapshot-file.ts";

const MAX_QUOTED_LENGTH = 60;
const BLANK = /^\s*(#|$)/;
const DOCUMENT_MARK = /^(---|\.\.\.)\s*(#|$)/;
const BARE_KEY = /^["']?(\w+)["']?:\s*(#.*)?$/;
const ELEMENT = /^( *)-(\s|$)/;

export class YamlSplitter implements Splitter {
  // The parser needs about a hundred times the memory of its input.
  readonly maxPieceBytes = 4 * 1024 * 1024;
  readonly #decoder = new TextDecoder("utf-8", { fatal: true });
  #partialLine = "";
  /** The document so far, with `{}` in place of the elements that were cut out. */
  #rest = "";
  /** The list that the next line may start: `""` at the top of a document, else the last key. */
  #list: string | undefined = "";
  #element: { indent: number; source: string } | undefined;

  get pendingBytes(): number {
    return this.#partialLine.length + this.#rest.length + (this.#element?.source.length ?? 0);
  }

  push(chunk: Buffer): Piece[] {
    const lines = (this.#partialLine + this.#decoder.decode(chunk, { stream: true })).split(
      /\r\n|\n|\r(?!$)/,
    );
    this.#partialLine = lines.pop() ?? "";
    return lines.flatMap((line) => this.#read(line));
  }

  end(): Piece[] {
    return [this.#partialLine.replace(/\r$/, "") + this.#decoder.decode(), "---"].flatMap((line) =>
      this.#read(line),
    );
  }

  parse(source: Piece["source"]): unknown {
    const text = source.toString();
    try {
      return parse(text, { prettyErrors: false, logLevel: "error" });
    } catch (error) {
      if (!(error instanceof YAMLParseError)) throw error;
      const [line = ""] = text.slice(text.lastIndexOf("\n", error.pos[0] - 1) + 1).split("\n", 1);
      const quoted = JSON.stringify(line.slice(0, MAX_QUOTED_LENGTH));
      throw new Error(`it is neither JSON nor YAML at the line ${quoted}: ${error.message}`, {
        cause: error,
      });
    }
  }

  #read(line: string): Piece[] {
    const open = this.#element;
    if (open && (BLANK.test(line) || line.search(/\S/) > open.indent)) {
      open.source += `\n${line}`;
      return [];
    }
    const pieces: Piece[] = open ? [{ list: this.#list, source: `${open.source}\n` }] : [];
    this.#element = undefined;
    const indent = ELEMENT.exec(line)?.[1];
    if (indent !== undefined && this.#list !== undefined) {
      if (!open) this.#rest += `${indent}- {}\n`;
      // With a space for its dash, the element is a document of its own.
      this.#element = { indent: indent.length, source: line.replace("-", " ") };
    } else if (DOCUMENT_MARK.test(line)) {
      if (this.#rest) pieces.push({ source: this.#rest });
      [this.#rest, this.#list] = ["", ""];
    } else if (!BLANK.test(line)) {
      this.#list = BARE_KEY.exec(line)?.[1];
      this.#rest += `${line}\n`;
    } else if (this.#rest) this.#rest += `${line}\n`;
    return pieces;
  }
}
