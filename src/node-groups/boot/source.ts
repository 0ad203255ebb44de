/** Where text stands in user data, and how text with unknown pieces is held. */
import { LineCounter } from "yaml";

export interface Origin {
  /** The number of the MIME part, from 1. Absent for user data that is one document. */
  part?: number;
  /** The line within that part, from 1. */
  line?: number;
  /** Set for what EKS adds to a managed group's user data. */
  isEks?: boolean;
}

/** A script or a document, with the place of its first line. */
export interface Source {
  text: string;
  origin: Origin;
}

/** A longer script, NodeConfig or value is not followed. */
export const MAX_TEXT_LENGTH = 65_536;

/** Stands in a string for a piece that is known only at boot. It is a private-use character. */
export const UNKNOWN = "\uE000";

/** An unknown piece that may hold several words, and so several flags. */
export const UNKNOWN_WORDS = `${UNKNOWN} ${UNKNOWN}`;

export function isKnown(text: string): boolean {
  return !text.includes(UNKNOWN);
}

/** Text that stands for both `a` and `b`. */
export function either(a: string, b: string): string {
  if (a === b) return a;
  if (/\s/.test(a + b)) return UNKNOWN_WORDS;
  return (a + b).includes(",") ? `${UNKNOWN},${UNKNOWN}` : UNKNOWN;
}

const lineCounters = new WeakMap<Source, LineCounter>();

export function originAt(source: Source, offset: number): Origin {
  let counter = lineCounters.get(source);
  if (!counter) {
    lineCounters.set(source, (counter = new LineCounter()));
    counter.addNewLine(0);
    for (const { index } of source.text.matchAll(/\n/g)) counter.addNewLine(index + 1);
  }
  return { ...source.origin, line: (source.origin.line ?? 1) + counter.linePos(offset).line - 1 };
}

export function describeOrigin({ part, line, isEks }: Origin): string {
  if (isEks) return "EKS";
  const places = [part && `part ${part}`, line && `line ${line}`];
  return places.filter(Boolean).join(", ") || "the user data";
}
