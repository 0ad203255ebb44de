import { readFileSync } from "node:fs";
import { expect, it } from "vitest";
import { runProgram } from "../sandbox/index.ts";

const manual = readFileSync(new URL("../docs/testing.md", import.meta.url), "utf8");
const [config, tests] = manual.match(/(?<=```yaml\n).*?(?=```)/gs);
const run = (args: string[], text = tests) =>
  runProgram(["test", ...args], { config, files: { "rules.test.yaml": text } });

it("prints the failure that the manual shows", async () => {
  const [shown] = manual.match(/^FAIL .*?(?=```)/ms);
  expect(await run(["rules.test.yaml"])).toMatchObject({ code: 1, stdout: shown, stderr: "" });
});

it("finds test files in a directory, also as Windows saves them", async () => {
  const saved = `\ufeff${tests.replace("team: web }", "Team: web }").replaceAll("\n", "\r\n")}`;
  expect(await run(["."], saved)).toMatchObject({ code: 0, stdout: "2 tests passed.\n" });
});

it("prints JSON", async () => {
  const { code, stdout } = await run(["-o", "json", "rules.test.yaml"]);
  expect(code).toBe(1);
  expect(JSON.parse(stdout)).toMatchObject({
    passed: 1,
    failed: 1,
    tests: [
      { file: "rules.test.yaml", line: 2, passed: true, mismatches: [] },
      { passed: false, mismatches: [{ expected: "web", actual: null }] },
    ],
  });
});

it("prints JUnit XML, in which a name stays text", async () => {
  const odd = tests.replace("GPU nodes are tainted", '"<a> & \\"b\\" \\e"');
  const { code, stdout } = await run(["-o", "junit", "rules.test.yaml"], odd);
  expect(code).toBe(1);
  expect(stdout).toMatchInlineSnapshot(`
    "<?xml version="1.0" encoding="UTF-8"?>
    <testsuites name="eks-node-labeler" tests="2" failures="1" errors="0" time="0">
      <testsuite name="rules.test.yaml" tests="2" failures="1" errors="0" time="0">
        <testcase name="&#60;a&#62; &#38; &#34;b&#34; \\u001b" classname="rules.test.yaml" file="rules.test.yaml" line="2" time="0"/>
        <testcase name="the team comes from a tag" classname="rules.test.yaml" file="rules.test.yaml" line="10" time="0">
          <failure message="label example.com/team is (none), not &#34;web&#34;">label example.com/team
      expected  &#34;web&#34;
      actual    (none)
      because   line 2: tags[&#34;Team&#34;] is absent</failure>
        </testcase>
      </testsuite>
    </testsuites>
    "
  `);
});

it("fails when it finds no test, or has no config", async () => {
  const [emptyFile, emptyDirectory, noConfig] = await Promise.all([
    run(["rules.test.yaml"], "tests:\n"),
    runProgram(["test", "."], { config }),
    runProgram(["test", "."]),
  ]);
  expect(emptyFile).toMatchObject({ code: 2, stderr: expect.stringContaining("holds no test") });
  expect(emptyDirectory).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("holds no file"),
  });
  expect(noConfig).toMatchObject({ code: 2, stderr: expect.stringContaining("no config") });
});
