/** Reads YAML as cloud-init and nodeadm do, which is version 1.1, and keeps the line of each value. */
import { isMap, isNode, isScalar, isSeq, parseAllDocuments } from "yaml";
import { originAt, type Origin, type Source } from "./source.ts";

const MAX_ALIASES = 100;

export interface YamlDocument {
  data: unknown;
  /** Where the text is not YAML. `data` is then absent. */
  failure?: Origin;
  /** Where a second document starts. */
  second?: Origin;
  /** The place of a path, or of the nearest thing above it. For a block of text, of its first line. */
  locate: (path: readonly (string | number)[]) => Origin;
}

export function readYamlDocument(source: Source): YamlDocument {
  const unreadable = (offset: number): YamlDocument => {
    const failure = originAt(source, offset);
    return { data: undefined, failure, locate: () => failure };
  };
  try {
    const options = {
      version: "1.1",
      uniqueKeys: false,
      prettyErrors: false,
      logLevel: "silent",
    } as const;
    const [document, ...others] = parseAllDocuments(source.text, options);
    if (document?.errors[0]) return unreadable(document.errors[0].pos[0]);
    const second = others.find(({ contents }) => isMap(contents));
    return {
      data: document?.toJS({ maxAliasCount: MAX_ALIASES }),
      second: second && originAt(source, second.range[0]),
      locate: (path) => originAt(source, offsetOf(source.text, document?.contents, path)),
    };
  } catch {
    // The aliases cannot be resolved, or the nesting is too deep.
    return unreadable(0);
  }
}

function offsetOf(text: string, root: unknown, path: readonly (string | number)[]): number {
  let [node, offset] = [root, 0];
  for (const step of path) {
    const pair = isMap(node) ? node.items.findLast(({ key }) => String(key) === step) : undefined;
    node = isSeq(node) ? node.items[Number(step)] : pair?.value;
    const start = pair?.key ?? node;
    if (isNode(start)) offset = start.range?.[0] ?? offset;
  }
  const isBlock = isScalar(node) && node.type?.startsWith("BLOCK");
  return isBlock ? text.indexOf("\n", offset) + 1 : offset;
}
