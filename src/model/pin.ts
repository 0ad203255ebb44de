import type { Selector } from "./selector.ts";

export interface Pin {
  key: string;
  value: string;
  /** A percentage is of the eligible nodes, and rounds up. */
  count: number | { percent: number };
  /** A label for each of whose values `count` applies on its own. */
  per: string | undefined;
  selector: Selector;
  /** NAMESPACE/NAME */
  claim: string | undefined;
  spread: string | undefined;
  graceMs: number;
}
