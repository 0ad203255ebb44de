/**
 * Bounds the work of one evaluation. A short expression can loop over loops or double a value again
 * and again, so each call is charged for its operands and each turn of a loop for its body.
 */
import { isCelList, isCelMap, type CelValue } from "@bufbuild/cel";
import { contentOf, isOptional } from "./functions/optional.ts";
import { patternSize } from "./functions/patterns.ts";
import { MAX_BUILT_TEXT, TEXT_TOO_LONG } from "./functions/text.ts";
import { takesTimeZone } from "./functions/time.ts";

const MAX_STEPS = 20_000;
export const TOO_MANY_STEPS = `it takes more than the limit of ${MAX_STEPS} steps`;
const CHARACTERS_PER_STEP = 16;
const TIME_ZONE_STEPS = 200;
const STEPS_PER_FORMATTED_VALUE = 20;
/** These take the same time whatever the size of their operands. A loop's turn pays for them. */
const CONSTANT_TIME = new Set(["_[_]", "_[?_]", "@has", "hasValue", "value", "or", "orValue"]);

export class Meter {
  #spent = 0;

  /** CEL's `||` and `&&` can swallow the error that `spend` throws, so the caller must ask. */
  get isExhausted(): boolean {
    return this.#spent > MAX_STEPS;
  }

  spend(steps: number): void {
    this.#spent += steps;
    if (this.isExhausted) throw new Error(TOO_MANY_STEPS);
  }

  /** A method's target is its first operand. */
  chargeCall(name: string, operands: readonly CelValue[]): void {
    if (CONSTANT_TIME.has(name)) return;
    this.spend(surcharge(name, operands));
    for (const operand of operands) {
      // Appending copies a list, but does not look into its items.
      if (name === "_+_" && isCelList(operand)) this.spend(operand.size / 4);
      else if (name === "@in" && operand === operands[1] && isCelMap(operand)) this.spend(1);
      else this.#spendOn(operand);
    }
  }

  chargeResult(name: string, result: CelValue): void {
    if (name === "split" && isCelList(result)) this.spend(result.size);
    const isText = typeof result === "string" || result instanceof Uint8Array;
    if (!isText || CONSTANT_TIME.has(name)) return;
    this.#spendOn(result);
    if (result.length > MAX_BUILT_TEXT) throw new Error(TEXT_TOO_LONG);
  }

  #spendOn(value: CelValue): void {
    this.spend(1 + textSteps(value));
    if (typeof value !== "object") return;
    if (isCelMap(value)) for (const key of value.keys()) this.spend(textSteps(key));
    if (isCelList(value) || isCelMap(value)) for (const item of value.values()) this.#spendOn(item);
    else if (isOptional(value)) this.#spendOn(contentOf(value) ?? null);
  }
}

function textSteps(value: CelValue): number {
  const isText = typeof value === "string" || value instanceof Uint8Array;
  return isText ? value.length / CHARACTERS_PER_STEP : 0;
}

function surcharge(name: string, [first, second]: readonly CelValue[]): number {
  if (name === "matches" && typeof first === "string" && typeof second === "string")
    return (first.length * patternSize(second)) / CHARACTERS_PER_STEP;
  if (name === "format" && isCelList(second)) return second.size * STEPS_PER_FORMATTED_VALUE;
  return second !== undefined && takesTimeZone(name) ? TIME_ZONE_STEPS : 0;
}
