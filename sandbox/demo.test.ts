import { execFile } from "node:child_process";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { expect, it } from "vitest";

it("shows nodes being labelled and a deleted label coming back", async () => {
  const demo = fileURLToPath(new URL("demo.ts", import.meta.url));
  const { stdout } = await promisify(execFile)(process.execPath, [demo]);
  const [before, after, damaged, repaired] = stdout.split(/^ +NODE .*$/m).slice(1);
  expect(before).not.toMatch(/SPOT|ON_DEMAND/);
  expect(after).toMatch(/SPOT +0\.384000 +Web-Search/);
  expect(after).toMatch(/ON_DEMAND +- +Research +gpu=true:NoSchedule/);
  expect(after).toMatch(/fargate\S+( +-){4}\n/);
  expect(damaged).not.toContain("SPOT");
  expect(repaired).toContain("SPOT");
});
