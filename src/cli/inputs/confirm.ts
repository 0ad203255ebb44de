import { once } from "node:events";
import { createInterface } from "node:readline/promises";

/** Asks on stderr. Without a terminal there is nobody to ask, and the answer is no. */
export async function confirm(question: string): Promise<boolean> {
  if (!process.stdin.isTTY) return false;
  const terminal = createInterface({ input: process.stdin, output: process.stderr });
  // Ctrl-C and Ctrl-D close the terminal, and may leave the question unanswered.
  const closed = once(terminal, "close").then(() => "");
  const answer = await Promise.race([
    terminal.question(`${question} [y/N] `).catch(() => ""),
    closed,
  ]);
  terminal.close();
  return /^y(es)?$/i.test(answer.trim());
}
