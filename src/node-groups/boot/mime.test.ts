import * as fc from "fast-check";
import { expect, test } from "vitest";
import { bodyBytes, formatMultipart, newPart, parseMultipart } from "./mime.ts";

const wrap = (boundary, body) =>
  `Content-Type: multipart/mixed;\n boundary=${boundary}\n\n--${boundary}\n${body}\n--${boundary}--\n`;

test("any bodies survive a round trip, even ones that hold our boundary", async () => {
  const line = fc.oneof(
    fc.string(),
    fc.constantFrom("--==BOUNDARY==", "--==BOUNDARY2==--", "A: b", ""),
  );
  const parts = fc.array(
    fc.array(line).map((lines) => newPart("text/x-shellscript", lines.join("\n"))),
  );
  await fc.assert(
    fc.property(parts, (given) => {
      expect(parseMultipart(formatMultipart(given))).toEqual(given);
    }),
    { seed: 1 },
  );
});

test("reads nested parts, folded headers and base64", () => {
  const part = `content-type: Text/X-Shellscript\nContent-Transfer-Encoding: base64\n\n${btoa("#!/bin/sh")}`;
  const parts = parseMultipart(wrap("a", wrap("b", part)));
  expect(parts.map((leaf) => [leaf.type, bodyBytes(leaf).toString()])).toEqual([
    ["text/x-shellscript", "#!/bin/sh"],
  ]);
});

test("refuses what it would otherwise lose", () => {
  expect(() => parseMultipart(wrap("a", "x").replace("boundary=a", "boundary=b"))).toThrow(
    /starts no MIME part/,
  );
  expect(() => parseMultipart(`${wrap("a", "x")}--a\n\ny\n--a--`)).toThrow(
    /after a closing boundary/,
  );
  expect(() => parseMultipart(`${wrap("a", "x")}--a\n\ny\n`)).toThrow(/after a closing boundary/);
  expect(() =>
    parseMultipart(["a", "b", "c", "d", "e"].reduce((body, name) => wrap(name, body), "x")),
  ).toThrow(/nest/);
});
