/** What the shell scripts for both versions of Amazon Linux share. They must run on bash 4.2. */
import { formatTaint } from "../../model/taints.ts";
import type { Settings } from "../group-settings.ts";
import { formatPairs } from "../kubelet/flags.ts";
import { SIGNATURE } from "./inspect.ts";
import { newPart, SHELL_TYPE, type Part } from "../boot/mime.ts";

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

export function shellQuote(text: string): string {
  return `'${text.replaceAll("'", String.raw`'\''`)}'`;
}

/** Sets `labels` and `taints` to comma-separated lists in the kubelet's notation. */
export function assignLists({ labels, taints = [] }: Settings): string {
  return [
    `labels=${shellQuote(formatPairs(labels, "=") ?? "")}`,
    `taints=${shellQuote(taints.map(formatTaint).join(","))}`,
  ].join("\n");
}

/** The API server refuses a node that repeats a taint's key and effect. */
export const JOIN_TAINTS_FUNCTION = String.raw`# Joins lists of taints, keeping the last of each key and effect.
join_taints() {
  printf '%s\n' "$@" | tr , '\n' | tac | awk -F '[=:]' 'NF && !seen[$1 ":" $NF]++' | tac | paste -sd , -
}`;
