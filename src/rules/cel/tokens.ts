/** Splits an expression into tokens: https://github.com/google/cel-spec/blob/master/doc/langdef.md#syntax */

export interface Token {
  kind: "text" | "number" | "name" | "quoted name" | "symbol" | "end";
  text: string;
  offset: number;
}

export class SyntaxProblem extends Error {
  readonly offset: number;

  constructor(offset: number, message: string) {
    super(message);
    this.offset = offset;
  }
}

const SPACE = /(?:[\t\n\f\r ]|\/\/[^\r\n]*)*/y;
const PATTERNS: [Token["kind"], RegExp][] = [
  ["text", /b?r(?:"""[^]*?"""|'''[^]*?'''|"[^"\r\n]*"|'[^'\r\n]*')/iy],
  ["text", /b?("""|''')(?:\\[^]|[^\\])*?\1|b?(["'])(?:\\.|[^\\\r\n])*?\2/iy],
  ["number", /0x[\da-fA-F]+[uU]?|\d*\.\d+(?:[eE][+-]?\d+)?|\d+(?:[eE][+-]?\d+|[uU])?/y],
  ["name", /[_a-z]\w*/iy],
  ["quoted name", /`[\w./ -]+`/y],
  ["symbol", /&&|\|\||[=!<>]=|[-+*/%!<>?:.,()[\]{}]/y],
];

const STRAY_CHARACTERS: [RegExp, string][] = [
  [/["']/, "this quote is never closed"],
  [/[“”‘’„]/, "this is a curly quote, where CEL needs a straight one"],
  [/\u00a0/, "this is a no-break space, where CEL needs a plain one"],
  [/=/, 'write "==" to compare'],
  [/&/, 'write "&&" for "and"'],
  [/\|/, 'write "||" for "or"'],
];

/** The last token is always of the kind `end`. */
export function tokenize(source: string): Token[] {
  const tokens: Token[] = [];
  let offset = 0;
  const match = (pattern: RegExp): string => {
    pattern.lastIndex = offset;
    return pattern.exec(source)?.[0] ?? "";
  };
  while ((offset += match(SPACE).length) < source.length) {
    const [kind, pattern] = PATTERNS.find(([, each]) => match(each)) ?? [];
    if (!kind || !pattern) throw new SyntaxProblem(offset, describeStray(source.slice(offset)));
    const text = match(pattern);
    tokens.push({ kind, text, offset });
    offset += text.length;
  }
  return [...tokens, { kind: "end", text: "", offset }];
}

function describeStray([character = ""]: string): string {
  const [, advice] = STRAY_CHARACTERS.find(([pattern]) => pattern.test(character)) ?? [];
  return advice ?? `CEL has no use for ${JSON.stringify(character)} outside quotes`;
}

/** The control characters that are written as a backslash and a letter. */
export const ESCAPE_LETTERS: Readonly<Record<string, string>> = {
  a: "\x07",
  b: "\b",
  f: "\f",
  n: "\n",
  r: "\r",
  t: "\t",
  v: "\v",
};
// Any other backslash stands for itself, so that the pattern "\d" means what its author meant.
const ESCAPE = /\\([abfnrtv"'`\\?]|[xX][\da-fA-F]{2}|u[\da-fA-F]{4}|U[\da-fA-F]{8}|[0-3][0-7]{2})/;

/** The value of a string or bytes literal. */
export function decodeText({ text, offset }: Token): string | Uint8Array {
  const [opening = "", bytes, raw, quote = ""] =
    /^(b?)(r?)("""(?=.)|'''(?=.)|.)/is.exec(text) ?? [];
  const body = text.slice(opening.length, -quote.length);
  // The odd pieces are escapes, without their backslash.
  const pieces = (raw ? [body] : body.split(ESCAPE)).map((piece, index) => {
    if (index % 2 === 0) return piece;
    if (piece.length === 1) return ESCAPE_LETTERS[piece] ?? piece;
    const code = /^\d/.test(piece) ? parseInt(piece, 8) : parseInt(piece.slice(1), 16);
    if (bytes && piece.length === 3) return Uint8Array.of(code);
    if (code > 0x10ffff || (code >= 0xd800 && code < 0xe000))
      throw new SyntaxProblem(offset, `\\${piece} is not a character`);
    return String.fromCodePoint(code);
  });
  return bytes ? Buffer.concat(pieces.map((piece) => Buffer.from(piece))) : pieces.join("");
}
