import { PassThrough } from "node:stream";
import { expect, it } from "vitest";
import { Log } from "./log.ts";

const KIB = "x".repeat(1024);
const NEVER = new AbortController().signal;

/** A log whose reader takes nothing until `readAll` is called. */
function stalledLog(options) {
  const stream = new PassThrough();
  const log = new Log({ stream, ...options });
  const counts = { dropped: 0 };
  log.onDrop = () => (counts.dropped += 1);
  async function readAll() {
    let text = "";
    stream.setEncoding("utf8").on("data", (chunk) => (text += chunk));
    // The report of dropped lines is written once the backlog has gone.
    for (let round = 0; round < 2; round++) expect(await log.close(NEVER)).toBe(true);
    await new Promise(setImmediate);
    return text;
  }
  return { log, stream, counts, readAll };
}

const parse = (text) =>
  text
    .trimEnd()
    .split("\n")
    .map((line) => JSON.parse(line));

it("escapes every control and bidi character, and the line still reads back as it was logged", async () => {
  const unsafe = /[\p{Cc}\p{Bidi_Control}\p{Zl}\p{Zp}]/u;
  const characters = Array.from({ length: 0x3000 }, (_, code) => String.fromCharCode(code));
  const value = `${characters.filter((each) => unsafe.test(each)).join("")}é🙂`;
  const { log, readAll } = stalledLog();
  log.logger.info({ [value]: value }, value);
  const text = await readAll();
  expect(text.trimEnd()).not.toMatch(unsafe);
  expect(text).toContain("é🙂");
  expect(parse(text)).toMatchObject([{ [value]: value, msg: value }]);
});

it("keeps a bounded backlog for a stalled reader, and accounts for every line", async () => {
  const { log, stream, counts, readAll } = stalledLog();
  for (let index = 0; index < 6_000; index++) log.logger.info({ index }, KIB);
  expect(stream.writableLength).toBeLessThan(4.2 * 2 ** 20);
  expect(counts.dropped).toBeGreaterThan(1_000);

  const lines = parse(await readAll());
  expect(lines.pop()).toMatchObject({ level: "warn", lines: counts.dropped });
  expect(lines.map(({ index }) => index)).toEqual([...Array(6_000 - counts.dropped).keys()]);
});

it("drops nothing when it is lossless", async () => {
  const { log, counts, readAll } = stalledLog({ lossless: true });
  for (let index = 0; index < 6_000; index++) log.logger.info(KIB);
  expect(parse(await readAll())).toHaveLength(6_000);
  expect(counts.dropped).toBe(0);
});

it("gives up on a stalled reader at the end, a lossless log only once it is told to stop", async () => {
  const [lossy, lossless] = [stalledLog(), stalledLog({ lossless: true })];
  for (const { log } of [lossy, lossless]) log.logger.info(KIB.repeat(256));
  const stopper = new AbortController();
  const patient = lossless.log.close(stopper.signal);
  expect(await Promise.race([patient.then(() => "gave up"), lossy.log.close(NEVER)])).toBe(false);
  stopper.abort();
  expect(await patient).toBe(false);
});
