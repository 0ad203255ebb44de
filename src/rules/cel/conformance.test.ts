/** The CEL specification's own cases (https://github.com/google/cel-spec), run as rules are. */
import { celUint, isCelList, isCelMap, isCelType, isCelUint } from "@bufbuild/cel";
import { getConformanceSuite } from "@bufbuild/cel-spec/testdata/tests.js";
import { describe, expect, it } from "vitest";
import { check } from "./check.ts";
import { parseExpression } from "./parse.ts";
import { programOf } from "./program.ts";

const PROTOBUF = "needs protocol buffer messages";
const DOTTED = "needs variables with a dot in their name";
const SECTIONS_LEFT_OUT = {
  dynamic: PROTOBUF,
  enums: PROTOBUF,
  proto2: PROTOBUF,
  proto2_ext: PROTOBUF,
  proto3: PROTOBUF,
  wrappers: PROTOBUF,
  bindings_ext: "not offered",
  block_ext: "not offered",
  encoders_ext: "not offered",
  macros2: "not offered",
  math_ext: "not offered",
  namespace: DOTTED,
  type_deductions: "tests cel-go's type checker",
};

/** cel-go skips these too: https://github.com/google/cel-go/blob/master/conformance/BUILD.bazel */
const CEL_GO_DIFFERS = [
  "fields/qualified_identifier_resolution/map_value_repeat_key_heterogeneous",
  "string_ext/value_errors/indexof_out_of_range",
  "string_ext/value_errors/lastindexof_out_of_range",
  "timestamps/duration_converters/get_milliseconds",
];

const { suites } = getConformanceSuite();
const sections = suites.filter(({ name }) => !(name in SECTIONS_LEFT_OUT));

function casesOf(suite, prefix = suite.name) {
  return [
    ...suite.tests.map(({ name, original }) => ({ ...original, id: `${prefix}/${name}` })),
    ...suite.suites.flatMap((inner) => casesOf(inner, `${prefix}/${inner.name}`)),
  ];
}

function whyLeftOut({ id, expr, bindings }) {
  const bound = Object.values(bindings).map(({ kind }) => kind.value.kind);
  if (/TestAllTypes|google\.protobuf\.\w+\s*\{/.test(expr)) return PROTOBUF;
  if (bound.some((kind) => kind.case === "objectValue" && !isTime(kind.value))) return PROTOBUF;
  if (Object.keys(bindings).some((name) => name.includes("."))) return DOTTED;
  return CEL_GO_DIFFERS.includes(id) ? "cel-go differs" : undefined;
}

function isTime({ typeUrl }) {
  return /google\.protobuf\.(Duration|Timestamp)$/.test(typeUrl);
}

function fromSpec({ kind }) {
  switch (kind.case) {
    case "nullValue":
      return null;
    case "uint64Value":
      return celUint(kind.value);
    case "typeValue":
      return { type: kind.value };
    case "listValue":
      return kind.value.values.map(fromSpec);
    case "mapValue":
      return new Map(kind.value.entries.map(({ key, value }) => [fromSpec(key), fromSpec(value)]));
    default:
      return kind.value;
  }
}

function plain(value) {
  if (isCelUint(value)) return { uint: value.value };
  if (isCelType(value)) return { type: value.name };
  if (value instanceof Uint8Array) return { bytes: [...value] };
  if (isCelList(value) || Array.isArray(value)) return [...value].map(plain);
  if (isCelMap(value) || value instanceof Map) return new Map([...value].map(plain));
  return value;
}

const FAILS = "an error";

function expected({ resultMatcher: { case: kind, value } }) {
  if (kind === "evalError" || kind === "anyEvalErrors") return FAILS;
  return kind === undefined ? true : plain(fromSpec(value.result ?? value));
}

function actual({ expr, bindings }) {
  const values = Object.entries(bindings).map(([name, { kind }]) => [name, fromSpec(kind.value)]);
  const result = programOf(parseExpression(expr))(Object.fromEntries(values));
  return result.kind === "value" ? plain(result.value) : FAILS;
}

describe("conformance to the CEL specification", () => {
  const offered = (section) => casesOf(section).filter((each) => !whyLeftOut(each));

  it.each(sections)("$name", (section) => {
    for (const each of offered(section))
      expect.soft(actual(each), `${each.id}: ${each.expr}`).toEqual(expected(each));
  });

  it("has the count of cases that docs/cel.md gives", () => {
    const counts = {};
    for (const section of suites) {
      for (const each of casesOf(section)) {
        const why = SECTIONS_LEFT_OUT[section.name] ?? whyLeftOut(each) ?? "run";
        counts[why] = (counts[why] ?? 0) + 1;
      }
    }
    expect(counts).toEqual({
      run: 1334,
      [PROTOBUF]: 660,
      [DOTTED]: 8,
      "not offered": 291,
      "tests cel-go's type checker": 47,
      "cel-go differs": 4,
    });
  });

  it("refuses at load no case that gives a value", () => {
    const cases = sections.flatMap(offered).filter((each) => expected(each) !== FAILS);
    for (const each of cases.filter((one) => !one.disableCheck && one.typeEnv.length === 0)) {
      const { problems } = check(parseExpression(each.expr), "succeed");
      expect.soft(problems, `${each.id}: ${each.expr}`).toEqual([]);
    }
  });
});
