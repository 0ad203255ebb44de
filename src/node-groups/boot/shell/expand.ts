/** Bash's expansion of words: quotes, variables, command substitution and splitting into fields. */
import type { HereDoc, ParameterExpansionPart, ParsedScript, Word, WordPart } from "unbash";
import { either, isKnown, UNKNOWN, UNKNOWN_WORDS } from "../source.ts";
import { limited, type Process } from "./process.ts";

/** What expansion needs from the interpreter. */
export interface Expander {
  process: Process;
  /** The output of a command substitution. */
  capture(script: ParsedScript): string;
  /** Reads a variable. `mustBeSet` is false where the expansion has a default. */
  read(name: string, mustBeSet: boolean, offset: number): readonly string[] | undefined;
}

/** Text from one part of a word, or a boundary between the items of `"${array[@]}"`. */
type Piece = { text: string; splits: boolean } | "boundary";

/** The arguments that a word becomes. */
export function expandFields(word: Word, expander: Expander): string[] {
  const fields: string[] = [];
  let field: string | undefined;
  const end = (): void => {
    if (field !== undefined) fields.push(limited(field));
    field = undefined;
  };
  const hasOwnSeparators = /[^ \t\n]|^[^ ]*$/.test(
    expander.process.variables.get("IFS")?.[0] ?? " ",
  );
  for (const piece of piecesOf(word, expander, false)) {
    if (piece === "boundary") end();
    else if (!piece.splits) field = (field ?? "") + piece.text;
    else {
      const text = hasOwnSeparators && /\W/.test(piece.text) ? UNKNOWN_WORDS : piece.text;
      text.split(/[ \t\n]+/).forEach((item, index) => {
        if (index > 0) end();
        if (item) field = (field ?? "") + item;
      });
    }
  }
  end();
  return fields;
}

/** A word where bash does not split, as in an assignment. */
export function expandText(word: Word | undefined, expander: Expander): string {
  return word ? join(piecesOf(word, expander, true)) : "";
}

export function expandHereDoc({ body, delimiter, operator }: HereDoc, expander: Expander): string {
  const plain = delimiter?.quoted
    ? body.text
    : body.text.replace(/\\([$`\\])|\\\n/g, (_, escaped = "") => escaped);
  const text = body.parts
    ? join(body.parts.flatMap((part) => expandPart(part, expander, true)))
    : plain;
  return operator === "<<-" ? text.replace(/^\t+/gm, "") : text;
}

function join(pieces: readonly Piece[]): string {
  return limited(pieces.map((piece) => (piece === "boundary" ? " " : piece.text)).join(""));
}

function piecesOf(word: Word, expander: Expander, isQuoted: boolean): Piece[] {
  if (word.text.startsWith("~")) return [{ text: UNKNOWN, splits: false }];
  return (
    word.parts?.flatMap((part) => expandPart(part, expander, isQuoted)) ?? [
      { text: word.value, splits: false },
    ]
  );
}

function expandPart(part: WordPart, expander: Expander, isQuoted: boolean): Piece[] {
  const result = (text: string): Piece[] => [{ text, splits: !isQuoted }];
  switch (part.type) {
    case "Literal":
    case "SingleQuoted":
    case "AnsiCQuoted":
    // A pattern that matches no file stays as it is, and no flag is the name of a file.
    case "Glob":
      return [{ text: part.value, splits: false }];
    case "DoubleQuoted":
    case "LocaleString":
      return part.parts.length > 0
        ? part.parts.flatMap((child) => expandPart(child, expander, true))
        : [{ text: "", splits: false }];
    case "SimpleExpansion": {
      const name = part.text.slice(1);
      const items = expander.read(name, true, part.pos) ?? [];
      if (name === "@") return separately(items, isQuoted);
      return result(name === "*" ? items.join(" ") : (items[0] ?? ""));
    }
    case "ParameterExpansion":
      return expandParameter(part, expander, isQuoted);
    case "CommandExpansion":
      return result(part.script ? expander.capture(part.script).replace(/\n+$/, "") : UNKNOWN);
    case "BraceExpansion":
      return isQuoted && !part.parts ? result(part.text) : result(UNKNOWN_WORDS);
    default:
      return result(UNKNOWN);
  }
}

function separately(items: readonly string[], isQuoted: boolean): Piece[] {
  return items.flatMap((text, index): Piece[] => [
    ...(index > 0 ? ["boundary" as const] : []),
    // An array that may have changed is one unknown item, which stands for any number of them.
    { text, splits: !isQuoted || text === UNKNOWN_WORDS },
  ]);
}

function expandParameter(
  { parameter, prefix, index, operation, pos }: ParameterExpansionPart,
  expander: Expander,
  isQuoted: boolean,
): Piece[] {
  const result = (text: string): Piece[] => [{ text, splits: !isQuoted }];
  const all = expander.read(parameter, operation?.type !== "Default" && !index, pos);
  const subscript = index?.text ?? (parameter === "@" || parameter === "*" ? parameter : "0");
  if (prefix) return result(prefix === "#" ? UNKNOWN : UNKNOWN_WORDS);
  if (subscript === "@" && !operation) return separately(all ?? [], isQuoted);

  const isWhole = subscript === "@" || subscript === "*";
  if (!isWhole && !/^\d+$/.test(subscript)) return result(either(all?.join(" ") ?? "", UNKNOWN));
  const value = isWhole ? all?.join(" ") : all?.[Number(subscript)];
  if (!operation) return result(value ?? "");
  if (operation.type === "Default") {
    const { operator, operand } = operation;
    const isSet = operator.startsWith(":") ? Boolean(value) : value !== undefined;
    // Text that has only unknown pieces may be empty.
    if (value && !/[^\s,\uE000]/.test(value) && !isKnown(value)) {
      return result(either(value, expandText(operand, expander) || UNKNOWN));
    }
    if (operator.endsWith("?")) return result(expander.read(parameter, true, pos)?.[0] ?? "");
    if (operator.endsWith("+") ? !isSet : isSet) return result(isSet ? (value ?? "") : "");
    if (operator.endsWith("=")) expander.process.set(parameter, [expandText(operand, expander)]);
    // Unlike a literal elsewhere, the unquoted text of a default is split.
    if (!operand.parts) return result(operand.value);
    return operand.parts.flatMap((part) =>
      part.type === "Literal" ? result(part.value) : expandPart(part, expander, isQuoted),
    );
  }
  if (operation.type === "Remove" && /^[\w,./=:-]+$/.test(operation.operand.text)) {
    const [text, affix] = [value ?? "", operation.operand.text];
    if (operation.operator.startsWith("#")) {
      return result(text.startsWith(affix) ? text.slice(affix.length) : text);
    }
    return result(text.endsWith(affix) ? text.slice(0, -affix.length) : text);
  }
  const added = operation.type === "Replace" ? expandText(operation.replacement, expander) : "";
  return result(value ? either(value + added, UNKNOWN) : "");
}
