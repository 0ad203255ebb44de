import type { Selector } from "./selector.ts";

export interface Pin {
  key: string;
  value: string;
  count: number;
  selector: Selector;
  /** NAMESPACE/NAME */
  claim: string | undefined;
  spread: string | undefined;
  graceMs: number;
}
