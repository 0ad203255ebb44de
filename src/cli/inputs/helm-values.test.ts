import { expect, it } from "vitest";
import { compileConfig } from "../../config/compile.ts";
import { configIn } from "./helm-values.ts";

const problemsOf = async (values: string) => {
  const { text, problems } = configIn("values.yaml", values);
  return [...problems, ...(await compileConfig(text)).problems].map(
    ({ line, column, message }) => `${line}:${column} ${message}`,
  );
};
const TYPO = 'unknown key "nmae" in labels[0]; did you mean "name"?';

it.each([
  ["a map", "replicaCount: 2\nlabelerConfig:\n  labels:\n    - nmae: a\ndryRun: true\n", "4:7"],
  ["text", "# ours\nlabelerConfig: | # text\n  labels:\n    - nmae: a\ndryRun: true\n", "4:7"],
  ["CRLF", "a: 2\r\nlabelerConfig:\r\n  labels:\r\n    - nmae: a\r\nb: 1\r\n", "4:7"],
  ["CR", "a: 2\rlabelerConfig:\r  labels:\r    - nmae: a\rb: 1\r", "4:7"],
  ["JSON", '{"a": 1,\n"labelerConfig": {"labels": [{"nmae": "a"}]}}', "2:31"],
  ["a subchart's", "labeler:\n  labelerConfig:\n    labels:\n      - nmae: a\n", "4:9"],
])("finds a typo at its place in the values, where the config is %s", async (_, values, place) => {
  expect(await problemsOf(values)).toEqual([`${place} ${TYPO}`]);
});

it("follows an alias out of the config", async () => {
  const values = "shared: &all [{ name: a }]\nlabelerConfig:\n  labels: *all\n";
  expect(JSON.parse(configIn("values.yaml", values).text)).toEqual({ labels: [{ name: "a" }] });
});

it("refuses a value whose spelling Helm would change, unless the config is text", async () => {
  const config = "\n  labels:\n    - { name: a, value: 1.10 }\n";
  expect(await problemsOf(`labelerConfig:${config}`)).toEqual([
    "3:25 Helm reads 1.10 as a number, so put it in quotes",
  ]);
  expect(await problemsOf(`labelerConfig: |${config}`)).toEqual([]);
});

it("does not call an empty labelerConfig valid, nor take a config for values", () => {
  expect(() => configIn("values.yaml", "labelerConfig:\ndryRun: true\n")).toThrow("is empty");
  const config = "labels: [{ name: labelerConfig }]\n";
  expect(configIn("config.yaml", config).text).toBe(config);
});
