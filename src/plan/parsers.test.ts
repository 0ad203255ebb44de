import * as fc from "fast-check";
import { describe, expect, it } from "vitest";
import { parseDuration } from "../base/duration.ts";
import {
  cleanLabelValue,
  keyProblem,
  kubeletMaySetLabel,
  labelValueProblem,
} from "../model/keys.ts";
import { locateInstance } from "../model/provider-id.ts";
import {
  formatNodeRecord,
  formatTagRecord,
  parseNodeRecord,
  parseTagRecord,
} from "../model/record.ts";
import { matchesSelector, parseSelector } from "../model/selector.ts";
import { canonical } from "../model/shapes.ts";
import { compileValue } from "../rules/paths.ts";

const fuzz = <Inputs>(property: fc.Property<Inputs>) =>
  fc.assert(property, { seed: 20270101, numRuns: 3000 });
/** Text made of a parser's own tokens and of noise, which gets much deeper than noise alone. */
const soup = (...tokens) =>
  fc
    .array(
      fc.oneof(
        { weight: 6, arbitrary: fc.constantFrom(...tokens) },
        fc.string({ unit: "binary", maxLength: 2 }),
      ),
      { maxLength: 8 },
    )
    .map((parts) => parts.join(""));

/** A parser may refuse, but only with an error of its own. */
function refusalOr(parse) {
  try {
    return parse();
  } catch (error) {
    expect(error.constructor).toBe(Error);
    return undefined;
  }
}

describe("keys and values", () => {
  it.each([
    ["My Cool  Team", "My-Cool-Team"],
    ["café münchen", "caf-m-nchen"],
    ["a - b", "a---b"],
    ["--_a.b_--", "a.b"],
    ["日本語", ""],
  ])("cleans %j to %j", (value, cleaned) => expect(cleanLabelValue(value)).toBe(cleaned));

  it("cleans any short text to a valid value, once and for all", () =>
    fuzz(
      fc.property(soup("-", "_", ".", "a", " ", "\n"), (text) => {
        const cleaned = cleanLabelValue(text);
        expect([labelValueProblem(cleaned), cleanLabelValue(cleaned)]).toEqual([
          undefined,
          cleaned,
        ]);
      }),
    ));

  it.each(["", "/a", "a/", "a/b/c", "Example.com/a", "a..b/c", "-a", "a\n", "a:b", "x".repeat(64)])(
    "refuses the key %j",
    (key) => expect(keyProblem(key)).toBeTypeOf("string"),
  );

  it.each([
    ["example.com/a", true],
    ["notkubernetes.io/a", true],
    ["node.kubernetes.io/lifecycle", true],
    ["topology.kubernetes.io/zone", true],
    ["topology.kubernetes.io/x", false],
    ["node-role.kubernetes.io/x", false],
    ["foo.k8s.io/x", false],
  ])("knows whether a kubelet may set %s", (key, may) => expect(kubeletMaySetLabel(key)).toBe(may));
});

describe("selectors", () => {
  it.each([
    ["", true],
    ["a=1, b == x,", true],
    ["a!=1", false],
    ["c!=1", true],
    ["b in (x, y),a", true],
    ["b notin (x),a", false],
    ["!c,!constructor", true],
    ["a>0,a<2", true],
    ["b>0", false],
    ["e=", true],
  ])("%j gives %s", (text, matches) =>
    expect(matchesSelector(parseSelector(text), { a: "1", b: "x", e: "" })).toBe(matches),
  );

  it.each(["a in x", "a b", "a=b=c", "=b", "a>x", "a in (x", "a".repeat(5000)])(
    "refuses %j",
    (text) => expect(() => parseSelector(text)).toThrow(/selector/),
  );

  it("gives only valid keys and values, whatever the text", () =>
    fuzz(
      fc.property(
        soup("a", "b/c", "=", "!", ",", " in ", " notin ", "(", ")", "<", "1", " "),
        (text) => {
          for (const { key, values } of refusalOr(() => parseSelector(text)) ?? []) {
            expect(keyProblem(key) ?? values.map(labelValueProblem).find(Boolean)).toBeUndefined();
          }
        },
      ),
    ));
});

describe("durations", () => {
  it.each([
    ["90s", 90e3],
    ["1h30m", 5400e3],
    [" 5 M ", 300e3],
    ["1.5s", 1500],
    ["250ms", 250],
    ["0", 0],
    ["5", undefined],
    ["-1s", undefined],
    ["5min", undefined],
    ["", undefined],
  ])("reads %j as %s", (text, ms) => expect(parseDuration(text)).toBe(ms));

  it("gives a finite, positive time or nothing, whatever the text", () =>
    fuzz(
      fc.property(soup("1", "999999999", ".", "h", "m", "s", "-", "e", " "), (text) => {
        const ms = parseDuration(text) ?? 0;
        expect(Number.isFinite(ms) && ms >= 0).toBe(true);
      }),
    ));
});

describe("providerIDs", () => {
  it.each([
    ["aws:///us-east-1c/i-0abc", "us-east-1"],
    ["aws:///us-west-2-lax-1a/i-0abc", "us-west-2"],
    ["aws:///us-east-1-wl1-bos-wlz-1/i-0abc", "us-east-1"],
    ["aws:///us-gov-east-1a/i-0abc", "us-gov-east-1"],
    ["aws:///eusc-de-east-1a/i-0abc", "eusc-de-east-1"],
    ["aws:///use1-az4/i-0abc", "eu-west-1"],
    ["aws:////i-0abc", "eu-west-1"],
    ["i-0abc", "eu-west-1"],
  ])("finds %s in %s", (providerId, region) =>
    expect(
      locateInstance(providerId, { "topology.kubernetes.io/region": "eu-west-1" }),
    ).toMatchObject({ id: "i-0abc", region }),
  );

  it("lets nothing but an id and a region reach AWS, whatever a kubelet claims", () =>
    fuzz(
      fc.property(
        soup("aws:///", "us-east-1a", "/", "i-0abc", "*", "?", ".evil.example", "\n"),
        soup("eu-west-1", ".", "/"),
        (text, label) => {
          const found = locateInstance(text, { "topology.kubernetes.io/region": label });
          if (typeof found !== "string")
            expect(`${found.id} ${found.region ?? "none"}`).toMatch(/^i-[0-9a-f]+ [-a-z0-9]+$/);
        },
      ),
    ));
});

describe("paths", () => {
  it("gives text or nothing, whatever the path", async () => {
    const instance = { ImageId: "ami-1", Tags: [{ Key: "a", Value: "b" }], Placement: {} };
    const scope = { sources: { instance }, machine: { type: "m5.large", isWindows: false } };
    await fuzz(
      fc.property(
        soup(
          "Tags",
          ".",
          ".0",
          ".Value",
          "spot.",
          "ImageId",
          "Placement",
          ".Tenancy",
          ".length",
          "constructor",
          "__proto__",
        ),
        (rest) => {
          const outcome = refusalOr(() => compileValue(`instance.${rest}`))?.evaluate(scope);
          expect([undefined, "", "ami-1", "b"]).toContain(outcome?.value);
        },
      ),
    );
  });

  it("sees a list in the same order however EC2 sends it", async () => {
    const interfaces = [0, 1, 2, 10].map((DeviceIndex) => ({
      Attachment: { DeviceIndex },
      NetworkInterfaceId: `eni-${99 - DeviceIndex}`,
    }));
    await fc.assert(
      fc.property(fc.shuffledSubarray(interfaces, { minLength: 4 }), (shuffled) => {
        expect(canonical(shuffled, "InstanceNetworkInterface[]")).toEqual(interfaces);
      }),
      { seed: 20270101 },
    );
  });
});

describe("ownership records", () => {
  const keys = fc
    .uniqueArray(soup(",", "%", "%2C", "a", '"', ":").filter(Boolean))
    .map((list) => list.sort());

  it("reads back whatever it wrote", () =>
    fuzz(
      fc.property(keys, keys, (labels, taints) => {
        const record = { labels, taints, annotations: [], pins: taints, tagged: [] };
        expect(parseNodeRecord(formatNodeRecord(record))).toEqual(record);
        expect(parseTagRecord(formatTagRecord(labels))).toEqual(labels);
      }),
    ));

  it("gives lists of text or says that it cannot, whatever is stored", async () => {
    const stored = fc.oneof(
      fc.json(),
      soup("v1:", "v2:", "%", ",", "{", '"v":1'),
      fc
        .record({ v: fc.constant(1), labels: fc.jsonValue(), tagged: fc.jsonValue() })
        .map((json) => JSON.stringify(json)),
    );
    await fuzz(
      fc.property(stored, (text) => {
        for (const parsed of [parseNodeRecord(text), parseTagRecord(text)]) {
          if (typeof parsed === "string") expect(["damaged", "newer"]).toContain(parsed);
          else for (const key of Object.values(parsed).flat()) expect(key).toBeTypeOf("string");
        }
      }),
    );
  });
});
