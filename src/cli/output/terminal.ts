import { stripVTControlCharacters, styleText } from "node:util";

const WRITE_SIZE = 64 * 1024;

export type Style = "red" | "green" | "yellow" | "cyan" | "bold" | "dim";

/** Colours only where stdout is a terminal, honouring NO_COLOR and FORCE_COLOR. */
export function paint(style: Style, text: string): string {
  return styleText(style, text, { stream: process.stdout });
}

/** Makes text from a tag, label or file safe for a terminal. Apply it before `paint`. */
export function printable(text: string): string {
  return text.replace(/[\p{Cc}\p{Bidi_Control}\p{Zl}\p{Zp}]/gu, escapeCharacter);
}

export function printLines(lines: readonly string[]): void {
  if (lines.length > 0) process.stdout.write(`${lines.join("\n")}\n`);
}

export function printJson(value: unknown): void {
  printLines([jsonAt(0, value)]);
}

/** Prints the same as `printJson`, but each list one element at a time, and no faster than it is read. */
export async function streamJson(value: object): Promise<void> {
  let pending = "";
  for (const piece of jsonPieces(value)) {
    pending += piece;
    if (pending.length < WRITE_SIZE) continue;
    const full = pending;
    await new Promise((resolve) => {
      process.stdout.write(full, resolve);
    });
    pending = "";
  }
  process.stdout.write(pending);
}

function* jsonPieces(value: object): Generator<string> {
  const members = Object.entries(value).filter(([, member]) => member !== undefined);
  yield "{";
  for (const [index, [key, member]] of members.entries()) {
    yield `${index === 0 ? "" : ","}\n  ${jsonAt(0, key)}: `;
    if (!Array.isArray(member) || member.length === 0) yield jsonAt(2, member);
    else {
      for (const [at, element] of member.entries())
        yield `${at === 0 ? "[" : ","}\n    ${jsonAt(4, element)}`;
      yield "\n  ]";
    }
  }
  yield "\n}\n";
}

function jsonAt(indent: number, value: unknown): string {
  return (
    JSON.stringify(value ?? null, null, 2)
      // JSON escapes only the C0 controls, and a terminal obeys these too.
      .replace(/[\x7f-\x9f\p{Bidi_Control}]/gu, escapeCharacter)
      .replaceAll("\n", `\n${" ".repeat(indent)}`)
  );
}

/** A message for the person, kept out of the results on stdout. */
export function printNotice(message: string): void {
  process.stderr.write(`${message.split("\n").map(printable).join("\n")}\n`);
}

/** Aligns cells, which may be painted, into columns. */
export function table(rows: readonly (readonly string[])[]): string[] {
  const widthOf = (cell: string): number => stripVTControlCharacters(cell).length;
  const widths: number[] = [];
  for (const row of rows) {
    row.forEach((cell, column) => (widths[column] = Math.max(widths[column] ?? 0, widthOf(cell))));
  }
  return rows.map((row) =>
    row
      .map((cell, column) => cell + " ".repeat((widths[column] ?? 0) - widthOf(cell)))
      .join("  ")
      .trimEnd(),
  );
}

/** One line on a terminal's stderr, rewritten in place. The empty string clears it. */
export function showProgress(text: string): void {
  if (process.stderr.isTTY) process.stderr.write(`\r\x1b[K${text}`);
}

export function count(amount: number, noun: string): string {
  return `${amount.toLocaleString("en-US")} ${noun}${amount === 1 ? "" : "s"}`;
}

/** The first few names, and how many more there are. */
export function someOf(names: readonly string[], shown = 3): string {
  const more = names.length > shown ? ` and ${names.length - shown} more` : "";
  return printable(names.slice(0, shown).join(", ")) + more;
}

function escapeCharacter(character: string): string {
  return `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
}

/** A titled, indented block and a blank line, or nothing where there are no lines. */
export function section(title: string, lines: readonly string[]): string[] {
  return lines.length > 0
    ? [paint("bold", title), ...lines.map((line) => line && `  ${line}`), ""]
    : [];
}
