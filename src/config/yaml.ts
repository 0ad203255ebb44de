/** Reads YAML into plain data, with every scalar as it was typed, and remembers where things stood. */
import {
  isAlias,
  isMap,
  isNode,
  isScalar,
  isSeq,
  Lexer,
  LineCounter,
  parseAllDocuments,
  visit,
  type Alias,
  type Node,
  type YAMLError,
  type YAMLMap,
} from "yaml";
import type { Path, Position, Problem } from "./problems.ts";

export const MAX_CONFIG_BYTES = 256 * 1024;
const MAX_DEPTH = 20;
const MAX_EXPANDED_CHARACTERS = 4 * 1024 * 1024;
const NULL = /^(|~|null|Null|NULL)$/;
const MAX_SYNTAX_ERRORS = 20;
const NO_BREAK_SPACE = "this is a no-break space, where YAML needs a plain one";
const TOO_DEEP = `YAML may nest only ${MAX_DEPTH} deep`;

export interface YamlLimits {
  /** What messages call the file. */
  noun: string;
  tokens: number;
  /** Counted with aliases expanded. */
  values: number;
}

const CONFIG_LIMITS: YamlLimits = { noun: "the config", tokens: 50_000, values: 100_000 };

export interface YamlSource {
  /** Null values and null list items are left out. */
  data: unknown;
  problems: Problem[];
  /** Where `path` under `root` stands, or the nearest thing above it. */
  locate(root: unknown, path: Path, part?: "key" | "value"): Position;
  /** Whether `map` was written with this key and nothing after it. */
  isBlank(map: Record<string, unknown>, key: string): boolean;
  /** The keys of `map` that were written with null, or with nothing after them. */
  blankKeys(map: Record<string, unknown>): string[];
}

interface Offsets {
  start: number;
  members: Map<string, { key: number; value: number }>;
}

class LimitExceeded extends Error {}

export function readYaml(saved: string, limits = CONFIG_LIMITS): YamlSource {
  // YAML takes a lone CR for a line break, and the library does not.
  const text = saved.replace(/\r(?!\n)/g, "\n");
  const lineCounter = new LineCounter();
  const offsets = new WeakMap<object, Offsets>();
  const problems: Problem[] = [];
  const positionOf = (offset: number): Position => {
    const { line, col } = lineCounter.linePos(offset);
    return { line: Math.max(line, 1), column: Math.max(col, 1) };
  };
  const report = (offset: number, message: string, severity: Problem["severity"] = "error"): void =>
    void problems.push({ severity, message, ...positionOf(offset) });
  const startOf = (node: unknown): number => (node as Node | null)?.range?.[0] ?? 0;

  // Anchors are tracked here, because the library's lookup scans the whole document for each alias.
  const targets = new Map<Alias, Node | undefined>();
  let values = 0;
  let characters = 0;

  function convert(node: unknown, depth: number): unknown {
    if (depth > MAX_DEPTH) throw new LimitExceeded(TOO_DEEP);
    if (isScalar(node)) characters += String(node.value).length;
    if (++values > limits.values || characters > MAX_EXPANDED_CHARACTERS) {
      throw new LimitExceeded(
        `with its aliases expanded, ${limits.noun} is over the limit of ${limits.values} values or 4 MiB`,
      );
    }
    if (isAlias(node)) {
      if (!targets.get(node))
        report(
          startOf(node),
          `no anchor &${node.source} comes before this alias; text that starts with * needs quotes`,
        );
      return convert(targets.get(node), depth + 1);
    }
    // YAML reads `when: !has(x)` as a type tag with no value, which would mean no condition at all.
    if (isNode(node) && node.tag?.startsWith("!"))
      report(startOf(node), "text that starts with ! needs quotes", "typo");
    if (isMap(node)) return convertMap(node, depth);
    if (isSeq(node)) {
      const items = node.items.map((item) => ({
        at: startOf(item),
        value: convert(item, depth + 1),
      }));
      const kept = items.filter(({ value }) => value !== undefined);
      const list = kept.map(({ value }) => value);
      const members = new Map(kept.map(({ at }, index) => [String(index), { key: at, value: at }]));
      offsets.set(list, { start: startOf(node), members });
      return list;
    }
    if (!isScalar(node)) return undefined;
    const typed = node.source ?? "";
    // With a no-break space, `key: value` is valid YAML, but it is one text and not a map.
    if (node.type === "PLAIN" && /^\w+:\u00a0/.test(typed))
      report(startOf(node) + typed.indexOf("\u00a0"), NO_BREAK_SPACE, "advice");
    return node.type === "PLAIN" && !node.tag?.endsWith(":str") && NULL.test(typed)
      ? undefined
      : typed;
  }

  function convertMap(node: YAMLMap, depth: number): object {
    const entries = new Map<string, unknown>();
    const members: Offsets["members"] = new Map();
    const inherited: unknown[] = [];
    for (const { key, value } of node.items) {
      const name = convert(key, depth + 1);
      if (name === "<<") inherited.push(...[convert(value, depth + 1)].flat());
      else if (typeof name !== "string")
        report(
          startOf(key) || startOf(node),
          "a key must be text; text that starts with { or [ needs quotes",
        );
      else if (members.has(name)) report(startOf(key), `the key "${name}" is repeated`);
      else {
        if (node.flow && value === null)
          report(startOf(key), `"${name}" has no value; text with a comma needs quotes`, "typo");
        members.set(name, { key: startOf(key), value: startOf(value) || startOf(key) });
        entries.set(name, convert(value, depth + 1));
      }
    }
    for (const parent of inherited) {
      if (!isRecord(parent)) report(startOf(node), "<< takes a map or a list of maps");
      else {
        for (const [name, at] of offsets.get(parent)?.members ?? []) {
          if (members.has(name)) continue;
          members.set(name, at);
          entries.set(name, parent[name]);
        }
      }
    }
    const map = Object.fromEntries([...entries].filter(([, value]) => value !== undefined));
    offsets.set(map, { start: startOf(node), members });
    return map;
  }

  function locate(root: unknown, path: Path, part: "key" | "value" = "value"): Position {
    let [current, offset] = [root, 0];
    for (const step of path) {
      const known = typeof current === "object" && current ? offsets.get(current) : undefined;
      const child = (current as Record<PropertyKey, unknown> | undefined)?.[step];
      // A filtered copy of a list has no recorded position, but its items still have theirs.
      const own =
        typeof child === "object" && child && part === "value"
          ? offsets.get(child)?.start
          : undefined;
      offset = own ?? known?.members.get(String(step))?.[part] ?? known?.start ?? offset;
      current = child;
    }
    return positionOf(offset);
  }

  let data: unknown;
  try {
    checkTokenCount(text, limits);
    const options = {
      schema: "failsafe",
      uniqueKeys: false,
      prettyErrors: false,
      lineCounter,
    } as const;
    const [document, ...others] = parseAllDocuments(text, options);
    // Only a line's first error is reported, because the others follow from it.
    const byLine = Map.groupBy(document?.errors ?? [], ({ pos }) =>
      String(positionOf(pos[0]).line),
    );
    for (const [error] of [...byLine.values()].slice(0, MAX_SYNTAX_ERRORS))
      if (error) report(error.pos[0], describeSyntaxError(error));
    if (byLine.size > 0 && text.includes("\u00a0")) report(text.indexOf("\u00a0"), NO_BREAK_SPACE);
    const ignored = others.find(
      ({ contents }) => contents && !(isScalar(contents) && !contents.value),
    );
    if (ignored) report(ignored.range[0], "only the first YAML document is read", "typo");
    if (document && document.errors.length === 0) {
      const anchors = new Map<string, Node>();
      visit(document, {
        Node(_, node) {
          if (isAlias(node)) targets.set(node, anchors.get(node.source));
          else if (node.anchor) anchors.set(node.anchor, node);
        },
      });
      data = convert(document.contents, 0);
    }
  } catch (error) {
    if (!(error instanceof LimitExceeded || error instanceof RangeError)) throw error;
    report(0, error instanceof RangeError ? TOO_DEEP : error.message);
  }
  const blankKeys = (map: Record<string, unknown>): string[] =>
    [...(offsets.get(map)?.members.keys() ?? [])].filter((key) => !Object.hasOwn(map, key));
  const isBlank = (map: Record<string, unknown>, key: string): boolean =>
    blankKeys(map).includes(key);
  return { data, problems, locate, isBlank, blankKeys };
}

/** The parser spends up to a kilobyte on a token, so a small file could fill a small heap. */
function checkTokenCount(text: string, limits: YamlLimits): void {
  // Each token that counts has at least one character.
  if (text.length <= limits.tokens) return;
  let tokens = 0;
  for (const token of new Lexer().lex(text)) {
    // The lexer marks each scalar with a control character, and spaces cost little.
    if (token > " " || token.endsWith("\n")) tokens++;
    if (tokens > limits.tokens)
      throw new LimitExceeded(`${limits.noun} is over the limit of ${limits.tokens} YAML tokens`);
  }
}

function describeSyntaxError({ code, message }: YAMLError): string {
  if (message.includes("call stack")) return TOO_DEEP;
  return code === "BLOCK_AS_IMPLICIT_KEY" || code === "UNEXPECTED_TOKEN"
    ? `${message}; check the indentation, and put text that holds ": ", [ or " in single quotes`
    : message;
}

export function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}
