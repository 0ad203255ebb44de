/** What the shell scripts for both versions of Amazon Linux share. They must run on bash 4.2. */
import { newPart, SHELL_TYPE, type Part } from "../boot/mime.ts";
import { FUNCTIONS, SIGNATURE } from "../boot/own-scripts.ts";
import { shellQuote } from "../boot/shell/quote.ts";
import { LABELS, TAINTS } from "../kubelet/fields.ts";
import { flagValue } from "../kubelet/flags.ts";
import type { Settings } from "../kubelet/settings.ts";

export type Position = "first" | "last";

/** cloud-init runs scripts in the order of their file names, not of their parts. */
export function shellScript(position: Position, body: string): Part {
  const name = `${position === "first" ? "00" : "zz"}-eks-node-labeler.sh`;
  return newPart(
    SHELL_TYPE,
    `#!/bin/bash\n${SIGNATURE}.\nset -euo pipefail\n\n${body}\n`,
    `Content-Disposition: attachment; filename="${name}"`,
  );
}

/** Sets `labels` and `taints` to comma-separated lists in the kubelet's notation. */
export function assignLists(settings: Settings): string {
  return [
    `labels=${shellQuote(flagValue(LABELS, settings))}`,
    `taints=${shellQuote(flagValue(TAINTS, settings))}`,
  ].join("\n");
}

/** The API server refuses a node that repeats a taint's key and effect. */
export const JOIN_TAINTS_FUNCTION = String.raw`# Joins lists of taints, keeping the last of each key and effect.
${FUNCTIONS.joinTaints}() {
  printf '%s\n' "$@" | tr , '\n' | tac | awk -F '[=:]' 'NF && !seen[$1 ":" $NF]++' | tac | paste -sd , -
}`;
