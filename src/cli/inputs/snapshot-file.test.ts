import * as fc from "fast-check";
import { describe, expect, it } from "vitest";
import { stringify } from "yaml";
import type { Piece, Splitter } from "./snapshot-file.ts";
import { JsonSplitter } from "./split-json.ts";
import { YamlSplitter } from "./split-yaml.ts";

/** Feeds `text` in chunks of `size` bytes, and gives each list's elements. */
function split(splitter: Splitter, text: string, size: number) {
  const bytes = Buffer.from(text);
  const chunk = Buffer.alloc(size);
  const parsed = ({ list, source }: Piece) => [list, splitter.parse(source)];
  const elements = [];
  for (let at = 0; at < bytes.length; at += size)
    elements.push(...splitter.push(chunk.subarray(0, bytes.copy(chunk, 0, at))).map(parsed));
  return [...elements, ...splitter.end().map(parsed)];
}

const awkward = fc.string({
  unit: fc.constantFrom('"', "\\", "{", "]", "[", "é", "😀", "- ", "\n", "#", ": ", "a", "---"),
});
const element = fc.record({ name: awkward, nested: fc.array(fc.record({ text: awkward })) });
const document = fc.record({ before: awkward, items: fc.array(element), More: fc.array(element) });

describe.each([
  ["compact JSON", JsonSplitter, (value: unknown) => JSON.stringify(value)],
  ["indented JSON", JsonSplitter, (value: unknown) => JSON.stringify(value, null, 4)],
  ["kubectl's YAML", YamlSplitter, (value: unknown) => stringify(value, { indentSeq: false })],
  ["indented YAML", YamlSplitter, (value: unknown) => `# saved\n---\n${stringify(value)}`],
])("%s", (_, Format, print) => {
  it("gives the same elements wherever the chunks end, also with a BOM and CRLF", async () => {
    const property = fc.property(
      document,
      fc.integer({ min: 1, max: 40 }),
      fc.boolean(),
      (value, size, onWindows) => {
        const text = onWindows ? `\ufeff${print(value).replaceAll("\n", "\r\n")}` : print(value);
        expect(split(new Format(), text, size)).toEqual([
          ...value.items.map((item) => ["items", item]),
          ...value.More.map((item) => ["More", item]),
          [undefined, expect.objectContaining({ before: value.before })],
        ]);
      },
    );
    await fc.assert(property, { seed: 1, numRuns: 60 });
  });

  it("reads a bare list", () => {
    expect(split(new Format(), print([{ a: [1] }, { b: 2 }]), 5).slice(0, 2)).toEqual([
      ["", { a: [1] }],
      ["", { b: 2 }],
    ]);
  });
});

it("refuses JSON that was cut off", () => {
  expect(() => split(new JsonSplitter(), '{"items": [{"a": 1},', 9)).toThrow("cut off");
});
