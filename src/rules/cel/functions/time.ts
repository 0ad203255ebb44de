/** Timestamps and durations. The library's depend on the host's time zone, and mistake units. */
import { celFunc, celMethod, type CelFunc, type CelValue } from "@bufbuild/cel";
import { create } from "@bufbuild/protobuf";
import { TimestampSchema, type Duration, type Timestamp } from "@bufbuild/protobuf/wkt";
import { cannotRead, formatPlain } from "./numbers.ts";
import { DURATION, INT, standard, STRING, TIMESTAMP } from "./standard.ts";

const MIN_SECONDS = -62135596800n;
const MAX_SECONDS = 253402300799n;
const MS_PER_DAY = 86_400_000;
const MAX_CACHED_ZONES = 16;
const RFC_3339 = /^(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d)(?:[.,](\d+))?(Z|[+-]\d\d:\d\d)$/;
const OFFSET = /^([+-]?)(\d{1,2}):([0-5]?\d)(?::(\d\d))?$/;

function timestampOf(seconds: bigint, nanos = 0): Timestamp {
  if (seconds < MIN_SECONDS || seconds > MAX_SECONDS) throw new Error("timestamp out of range");
  return create(TimestampSchema, { seconds, nanos });
}

function parseTimestamp(text: string): Timestamp {
  const [, local = "", fraction = "", zone = ""] = RFC_3339.exec(text) ?? [];
  const ms = Date.parse(local + zone);
  // `Date.parse` takes 30 February for a day in March.
  if (Number.isNaN(ms) || !new Date(`${local}Z`).toISOString().startsWith(local))
    throw cannotRead(text, 'a timestamp such as "2026-01-31T12:00:00Z"');
  return timestampOf(BigInt(ms / 1000), Number(fraction.slice(0, 9).padEnd(9, "0")));
}

function parseDuration(text: string): CelValue<typeof DURATION> {
  if (!/^[+-]?(0|((\d+(\.\d*)?|\.\d+)(h|m|[mnuµμ]?s))+)$/.test(text))
    throw cannotRead(text, 'a duration such as "1h30m"; the largest unit is h');
  return standard("duration", text.replaceAll("μ", "u"));
}

export function formatTimestamp({ seconds, nanos }: Timestamp): string {
  const fraction = `.${String(nanos).padStart(9, "0")}`.replace(/\.?0*$/, "");
  return new Date(Number(seconds) * 1000).toISOString().replace(".000", fraction);
}

export function formatDuration({ seconds, nanos }: Duration): string {
  return `${formatPlain(Number(seconds) + nanos / 1e9)}s`;
}

function nanosOf({ seconds, nanos }: Duration): bigint {
  return seconds * 1_000_000_000n + BigInt(nanos);
}

const zones = new Map<string, Intl.DateTimeFormat>();

function offsetName(timeZone: string, ms: number): string {
  let zone = zones.get(timeZone);
  if (!zone) {
    if (zones.size >= MAX_CACHED_ZONES) zones.clear();
    zone = new Intl.DateTimeFormat("en-US", { timeZone, timeZoneName: "longOffset" });
    zones.set(timeZone, zone);
  }
  return zone.format(ms).split("GMT")[1] || "00:00";
}

function offsetMs(zone: string, ms: number): number {
  if (zone === "" || zone === "UTC") return 0;
  const offset = OFFSET.exec(/^[a-z]/i.test(zone) ? offsetName(zone, ms) : zone);
  if (!offset) throw cannotRead(zone, 'a time zone such as "Asia/Tokyo" or "+09:00"');
  const [, sign, hours, minutes, seconds = 0] = offset;
  const size = (Number(hours) * 60 + Number(minutes)) * 60 + Number(seconds);
  return (sign === "-" ? -size : size) * 1000;
}

/** Each reads a date whose UTC fields have been moved to the wanted zone. */
const GETTERS: Record<string, (date: Date) => number> = {
  getFullYear: (date) => date.getUTCFullYear(),
  getMonth: (date) => date.getUTCMonth(),
  getDate: (date) => date.getUTCDate(),
  getDayOfMonth: (date) => date.getUTCDate() - 1,
  getDayOfWeek: (date) => date.getUTCDay(),
  getDayOfYear: (date) => (date.getTime() - new Date(date).setUTCMonth(0, 1)) / MS_PER_DAY,
  getHours: (date) => date.getUTCHours(),
  getMinutes: (date) => date.getUTCMinutes(),
  getSeconds: (date) => date.getUTCSeconds(),
  getMilliseconds: (date) => date.getUTCMilliseconds(),
};

export function takesTimeZone(name: string): boolean {
  return Object.hasOwn(GETTERS, name);
}

export const TIME_FUNCTIONS: CelFunc[] = [
  celFunc("timestamp", [INT], TIMESTAMP, (seconds) => timestampOf(seconds)),
  celFunc("timestamp", [STRING], TIMESTAMP, parseTimestamp),
  celFunc("duration", [STRING], DURATION, parseDuration),
  celFunc("string", [TIMESTAMP], STRING, ({ message }) => formatTimestamp(message)),
  celFunc("string", [DURATION], STRING, ({ message }) => formatDuration(message)),
  celFunc("int", [DURATION], INT, ({ message }) => nanosOf(message)),
  celMethod("getMilliseconds", DURATION, [], INT, function () {
    return nanosOf(this.message) / 1_000_000n;
  }),
  ...Object.entries(GETTERS).flatMap(([name, read]) => {
    function get(this: CelValue<typeof TIMESTAMP>, zone = "UTC"): bigint {
      const ms = Number(this.message.seconds) * 1000 + Math.floor(this.message.nanos / 1e6);
      return BigInt(read(new Date(ms + offsetMs(zone, ms))));
    }
    return [
      celMethod(name, TIMESTAMP, [], INT, get),
      celMethod(name, TIMESTAMP, [STRING], INT, get),
    ];
  }),
];
