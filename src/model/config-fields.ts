/**
 * The schema's scalar types. The YAML reader hands over every scalar as the text that was typed,
 * so that `1.10` and `007` survive, and these types give that text its meaning.
 */
import * as z from "zod";
import { parseDuration } from "../base/duration.ts";
import { messageOf } from "../base/errors.ts";
import { keyProblem } from "./keys.ts";
import type { Budget } from "./safety.ts";
import { parseSelector, type Selector } from "./selector.ts";
import { EFFECTS, parseEffect } from "./taints.ts";

const MAX_DURATION_MS = 7 * 24 * 3600e3;

/** Converts typed text before `schema` checks it. Text that does not convert fails that check. */
function fromText<Schema extends z.ZodType>(
  convert: (text: string) => unknown,
  schema: Schema,
): z.ZodType<z.output<Schema>> {
  return z.preprocess(
    (input) => (typeof input === "string" ? (convert(input.trim()) ?? input) : input),
    schema,
  );
}

/** Any scalar, exactly as typed. Editors see YAML's own types, so the union admits them. */
export const text = z
  .union(
    [z.string(), z.number(), z.boolean(), z.null()],
    "expected a single value, not a list or map",
  )
  .transform((value) => String(value ?? ""));

/** Text in which surrounding space means nothing, such as a name. */
export const word = z.string().trim().min(1, "must not be empty");

export const flag = fromText(
  (typed) =>
    /^(true|yes|on)$/i.test(typed) ? true : /^(false|no|off)$/i.test(typed) ? false : null,
  z.boolean("expected true or false"),
);

export function integer(min: number, max: number): z.ZodType<number> {
  const message = `expected a whole number from ${min} to ${max}`;
  return fromText(
    (typed) => (/^-?\d+$/.test(typed) ? Number(typed) : null),
    z.int(message).min(min, message).max(max, message),
  );
}

/** One of `options`, in any case, with `-` or `_`. */
export function choice<const Option extends string>(options: readonly Option[]): z.ZodType<Option> {
  return fromText(
    (typed) => typed.toLowerCase().replaceAll("-", "_"),
    z.enum(options as [Option, ...Option[]]),
  );
}

export const effect = fromText(parseEffect, z.enum(EFFECTS));

/** A label or taint key. */
export const key = word.superRefine((name, context) => {
  const problem = keyProblem(name);
  if (problem) context.addIssue(`bad key ${JSON.stringify(name)}: ${problem}`);
});

/** Milliseconds. */
export function duration(minMs: number): z.ZodType<number> {
  return z.string().transform((typed, context) => {
    const ms = parseDuration(typed);
    if (ms === undefined)
      context.addIssue("expected a duration with a unit, such as 90s, 5m or 1h30m");
    else if (ms < minMs) context.addIssue(`must be at least ${minMs / 1000}s`);
    else if (ms > MAX_DURATION_MS) context.addIssue("must be at most 168h");
    return ms ?? z.NEVER;
  });
}

export const selector = z.string().transform((typed, context): Selector => {
  try {
    return parseSelector(typed);
  } catch (error) {
    context.addIssue(messageOf(error));
    return z.NEVER;
  }
});

const NODE_AMOUNT = /^(?:(\d{1,6})|(\d{1,3}(?:\.\d+)?) ?%)$/;

/** A number of nodes, or a percentage of them. */
export const nodeAmount = z
  .union([z.string().meta({ pattern: NODE_AMOUNT.source }), z.int()])
  .transform((typed, context): Budget => {
    const [, count, percent] = NODE_AMOUNT.exec(String(typed).trim()) ?? [];
    if (count !== undefined) return { count: Number(count) };
    if (Number(percent) <= 100) return { percent: Number(percent) };
    context.addIssue("expected a number of nodes such as 5, or a percentage from 0% to 100%");
    return z.NEVER;
  });
