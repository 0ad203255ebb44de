/** The `pins` section of the config. */
import * as z from "zod";
import { duration, key, nodeAmount, selector, text, word } from "../model/config-fields.ts";
import type { Pin } from "../model/pin.ts";

const MAX_COUNT = 10_000;

const count = nodeAmount.transform((amount, context): Pin["count"] => {
  if ("percent" in amount) return amount;
  if (amount.count > MAX_COUNT) context.addIssue(`must be at most ${MAX_COUNT}`);
  return amount.count;
});

export const pinSchema = z.strictObject({
  name: key.describe("The label's key. It belongs to the pin, whoever set it."),
  value: text.default("true").describe("The label's value."),
  count: count
    .prefault("1")
    .describe(
      "How many nodes hold the label: a number, or a percentage of the eligible nodes, rounded up.",
    ),
  per: key.optional().describe("A label for each of whose values `count` nodes hold the pin."),
  selector: selector
    .prefault("")
    .describe("Which nodes may hold it, in kubectl's selector syntax."),
  zone_of_claim: word
    .regex(/^[a-z0-9][-a-z0-9]*\/[a-z0-9][-a-z0-9.]*$/, "expected NAMESPACE/NAME")
    .optional()
    .describe("`NAMESPACE/PVC`: holders must be in the zone of this claim's volume."),
  spread: key.optional().describe("A label over whose values new holders are balanced."),
  not_ready_grace: duration(0)
    .prefault("60s")
    .describe("How long a holder may be NotReady before the label moves."),
});

export function compilePin(entry: z.output<typeof pinSchema>): Pin {
  const { name, zone_of_claim, not_ready_grace, ...rest } = entry;
  return {
    ...rest,
    per: rest.per,
    spread: rest.spread,
    key: name,
    claim: zone_of_claim,
    graceMs: not_ready_grace,
  };
}
