import { stat } from "node:fs/promises";
import { pause } from "../base/clock.ts";
import { messageOf } from "../base/errors.ts";
import { readConfig } from "./load.ts";

const POLL_MS = 1000;
const STEADY_MS = 250;
/** Some file systems keep times in steps of two seconds, so an edit soon after another can leave the same stamp. */
const READS_OF_A_STAMP = 4;

/**
 * Yields the file's text, or the error from reading it, each time that differs from the last.
 * Polling catches a ConfigMap's symlink swap, which file watchers miss.
 */
export async function* watchConfig(
  path: string,
  initial: string,
  signal: AbortSignal,
): AsyncGenerator<string | Error> {
  // A pipe can be read only once. A second read would look like an empty config.
  if (path === "-" || (await stat(path).catch(() => undefined))?.isFile() === false) return;
  const read = (): Promise<string | Error> =>
    readConfig(path).catch((error: unknown) => new Error(messageOf(error)));
  let last = initial;
  let seen = { stamp: "", reads: 0 };
  while (await pause(POLL_MS, signal)) {
    const stamp = await stampOf(path);
    if (stamp !== seen.stamp) seen = { stamp, reads: 0 };
    if (seen.reads === READS_OF_A_STAMP) continue;
    const first = await read();
    if (typeof first === "string") seen.reads += 1;
    if (String(first) === last || !(await pause(STEADY_MS, signal))) continue;
    // Half of a file can be a valid config, so a change counts only once it has stopped.
    if (String(await read()) !== String(first)) continue;
    last = String(first);
    // `generate > config.yaml` empties the file first, and an empty config would lift every gate.
    yield last.trim() === ""
      ? new Error(`${path} is now empty; write {} to run with no rules`)
      : first;
  }
}

/** It changes with the file, and costs far less to get than the text. */
async function stampOf(path: string): Promise<string> {
  const { dev, ino, size, mtimeMs, ctimeMs } = (await stat(path).catch(() => undefined)) ?? {};
  return [dev, ino, size, mtimeMs, ctimeMs].join();
}

/** When the file last changed. With no file there is no config, which is older than any. */
export async function changedAtOf(path: string | undefined): Promise<number> {
  if (path === undefined) return 0;
  return Math.floor((await stat(path).catch(() => undefined))?.ctimeMs ?? Date.now());
}
