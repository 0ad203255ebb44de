import { execFileSync } from "node:child_process";
import { expect, test } from "vitest";
import { DEFAULT_RESERVED_CPU_IN_SHELL, defaultReservedCpu } from "./defaults.ts";

test("default reserved CPU is the AMIs', in TypeScript and in shell", () => {
  const vcpus = [1, 2, 3, 4, 5, 8, 16, 96];
  const expected = ["60m", "70m", "75m", "80m", "82m", "90m", "110m", "310m"];
  expect(vcpus.map(defaultReservedCpu)).toEqual(expected);
  const loop = `for vcpus in ${vcpus.join(" ")}; do echo ${DEFAULT_RESERVED_CPU_IN_SHELL}; done`;
  expect(execFileSync("bash", ["-c", loop], { encoding: "utf8" }).trim().split("\n")).toEqual(
    expected,
  );
});
