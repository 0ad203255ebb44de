/** The controller's log: JSON lines on stderr, which never wait for their reader. */
import { once } from "node:events";
import type { Writable } from "node:stream";
import { pino, stdTimeFunctions, type Logger } from "pino";
import { pause } from "./clock.ts";

export type { Logger };

/** One write costs as much as planning a node, so lines that follow each other are written together. */
const BATCH_MS = 20;
const BATCH_LENGTH = 64 * 1024;
const MAX_BACKLOG_LENGTH = 4 * 1024 * 1024;
const CLOSE_MS = 1_000;
/** JSON leaves these raw, and a terminal obeys them: DEL, C1 controls, line separators and bidi controls. */
const UNSAFE = /[\u007f-\u009f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]/g;

interface LogOptions {
  /** Keep every line until it is read, as a single pass may, whose output is bounded by the fleet. */
  lossless?: boolean;
  /** Node.js queues what a pipe or socket does not take, so writing to stderr does not block. */
  stream?: Writable;
}

export class Log {
  readonly logger: Logger;
  /** Called for each line that is lost because the reader has fallen too far behind. */
  onDrop = (): void => {};
  readonly #stream: Writable;
  readonly #isLossless: boolean;
  /** Undefined while the log is idle, when the next line is written at once. */
  #batch: string | undefined;
  #unreportedDrops = 0;

  constructor({ lossless = false, stream = process.stderr }: LogOptions = {}) {
    this.#stream = stream;
    this.#isLossless = lossless;
    this.logger = pino(
      {
        // As in aws-node-labeler, DEBUG counts whatever its value.
        level: process.env.DEBUG === undefined ? "info" : "debug",
        base: undefined,
        timestamp: stdTimeFunctions.isoTime,
        formatters: { level: (level) => ({ level }) },
      },
      { write: (line) => this.#add(line) },
    );
    // A reader that has gone is no reason to stop the controller.
    stream.on("error", () => {});
    process.on("exit", () => this.#flush());
  }

  /**
   * Waits for the reader to take the last lines, and gives false if it has not within a second. A
   * lossless log starts that second only at `stop`.
   */
  async close(stop: AbortSignal): Promise<boolean> {
    this.#flush();
    const written = new Promise<boolean>((resolve) => this.#stream.write("", () => resolve(true)));
    const abandoned = async (): Promise<boolean> => {
      if (this.#isLossless && !stop.aborted) await once(stop, "abort");
      await pause(CLOSE_MS);
      return false;
    };
    return Promise.race([written, abandoned()]);
  }

  #add(line: string): void {
    if (!this.#isLossless && this.#stream.writableLength > MAX_BACKLOG_LENGTH) {
      if (this.#unreportedDrops === 0) this.#stream.once("drain", () => this.#reportDrops());
      this.#unreportedDrops += 1;
      this.onDrop();
      return;
    }
    const isIdle = this.#batch === undefined;
    this.#batch = (this.#batch ?? "") + line.replace(UNSAFE, jsonEscape);
    if (isIdle) this.#tick();
    else if (this.#batch.length > BATCH_LENGTH) this.#flush();
  }

  #reportDrops(): void {
    const lines = this.#unreportedDrops;
    this.#unreportedDrops = 0;
    this.logger.warn({ lines }, "dropped log lines while the reader was stalled");
  }

  #tick(): void {
    if (this.#flush()) setTimeout(() => this.#tick(), BATCH_MS);
    else this.#batch = undefined;
  }

  /** Whether there was anything to write. */
  #flush(): boolean {
    if (!this.#batch) return false;
    this.#stream.write(this.#batch);
    this.#batch = "";
    return true;
  }
}

function jsonEscape(character: string): string {
  return `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
}

export function silentLogger(): Logger {
  return pino({ level: "silent" }, { write() {} });
}
