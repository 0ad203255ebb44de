import type { Node } from "../../sandbox/index.ts";
import { formatTaint } from "../../src/model/taints.ts";

/** A node's taints in kubectl's notation, sorted. */
export function taintsOf({ spec }: Node): string[] {
  return (spec.taints ?? []).map(formatTaint).sort();
}
