/** Takes the config out of a file of the chart's values, keeping its lines and columns. */
import {
  isAlias,
  isMap,
  isNode,
  isScalar,
  LineCounter,
  parseDocument,
  visit,
  type Document,
  type Node,
} from "yaml";
import type { Problem } from "../../config/problems.ts";
import { readYaml } from "../../config/yaml.ts";

const KEY = "labelerConfig";
const TEXT_FIELDS = ["name", "value", "expr"];

export interface ExtractedConfig {
  text: string;
  /** What Helm would do to it that the config's own checks cannot see. */
  problems: Problem[];
}

/** Gives `original` itself unless it has `labelerConfig`, at the top or under a subchart's name. */
export function configIn(path: string, original: string): ExtractedConfig {
  const whole = { text: original, problems: [] };
  // YAML takes a lone CR for a line break, and the library does not.
  const saved = original.replace(/\r(?!\n)/g, "\n");
  // `readYaml` holds the limits on size and nesting, and the caller reports what it refuses.
  if (!saved.includes(KEY) || readYaml(saved).data === undefined) return whole;
  const lineCounter = new LineCounter();
  // Helm reads YAML 1.1, in which `yes` is a boolean.
  const document = parseDocument(saved, { version: "1.1", lineCounter });
  const top = document.contents;
  const candidates: unknown[] = isMap(top) ? [top, ...top.items.map(({ value }) => value)] : [];
  const holder = candidates.filter(isMap).find((map) => map.has(KEY));
  if (!holder) return whole;

  const written: unknown = holder.get(KEY, true);
  const config = isAlias(written) ? written.resolve(document) : written;
  if (!isNode(config) || (isScalar(config) && !config.value))
    throw new Error(`${path} holds the chart's values, but its ${KEY} is empty`);
  const problems: Problem[] = [];
  visit(config, {
    Pair(_, { key, value }) {
      if (!isScalar(key) || !TEXT_FIELDS.includes(String(key.value)) || !isScalar(value)) return;
      if (typeof value.value !== "number" && typeof value.value !== "boolean") return;
      const { line, col } = lineCounter.linePos(value.range?.[0] ?? 0);
      const message = `Helm reads ${value.source} as a ${typeof value.value}, so put it in quotes`;
      problems.push({ severity: "error", line, column: col, message });
    },
  });
  return { text: textOf(config, document, saved), problems };
}

function textOf(config: Node, document: Document, saved: string): string {
  const [start = 0, end] = config.range ?? [];
  const inPlace = (from: number): string =>
    saved.slice(0, from).replace(/[^\n]/g, " ").replace(/ +\n/g, "\n") + saved.slice(from, end);
  if (isScalar(config))
    return config.type === "BLOCK_LITERAL"
      ? inPlace(saved.indexOf("\n", start) + 1)
      : String(config.value);
  let hasOuterAlias = false;
  visit(config, {
    Alias(_, alias) {
      hasOuterAlias ||= (alias.resolve(document)?.range?.[0] ?? 0) < start;
    },
  });
  return hasOuterAlias ? JSON.stringify(config.toJS(document), null, 1) : inPlace(start);
}
