/** Reads TOML as a list of its values, each with its line and its spelling. */
import { getStaticTOMLValue, parseTOML, type AST } from "toml-eslint-parser";

export interface TomlEntry {
  path: readonly string[];
  /** The value as it is written. */
  spelling: string;
  value?: unknown;
  line?: number;
}

export interface Toml {
  /** Inline tables are opened, so that no value is a table with keys. */
  entries: TomlEntry[];
  /** The text of each `[[table]]` and of the tables inside it. No kubelet setting is one. */
  tableArrays: string[];
}

/** Throws an error with the `lineNumber` of a syntax error. */
export function readToml(text: string): Toml {
  const toml: Toml = { entries: [], tableArrays: [] };
  const add = (parent: readonly string[], { key, value, loc }: AST.TOMLKeyValue): void => {
    const path = [...parent, ...getStaticTOMLValue(key)];
    if (value.type === "TOMLInlineTable" && value.body.length > 0) {
      for (const item of value.body) add(path, item);
    } else if (value.type !== "TOMLInlineTable") {
      const spelling = text.slice(...value.range);
      toml.entries.push({ path, spelling, value: getStaticTOMLValue(value), line: loc.start.line });
    }
  };
  for (const node of parseTOML(text, { tomlVersion: "1.0" }).body[0].body) {
    if (node.type === "TOMLKeyValue") add([], node);
    else if (node.resolvedKey.some((key) => typeof key === "number")) {
      toml.tableArrays.push(text.slice(...node.range));
    } else for (const item of node.body) add(node.resolvedKey as string[], item);
  }
  return toml;
}
