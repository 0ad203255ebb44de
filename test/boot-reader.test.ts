/** The boot reader against the real cloud-init and the real bash. */
import { existsSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import * as fc from "fast-check";
import { describe, expect, onTestFinished, test } from "vitest";
import { Child, hasTools, scratchDirectory } from "../sandbox/index.ts";
import { readBoot } from "../src/node-groups/boot/boot.ts";
import { cloudInitActions } from "../src/node-groups/boot/cloud-init.ts";
import { settingsInFlags } from "../src/node-groups/boot/settings-reader.ts";
import { parseUserData } from "../src/node-groups/boot/user-data.ts";
import { fieldNamed } from "../src/node-groups/kubelet/fields.ts";
import { nameOf, valueIn } from "../src/node-groups/kubelet/settings.ts";
import { bootScript, STAND_INS } from "./support/boot-scripts.ts";
import { cloudInitScripts } from "./support/cloud-init.ts";
import { BOOTSTRAP } from "./support/node-boot.ts";

describe.skipIf(!(await hasTools("cloud-init", "python")))("the order of parts", () => {
  const script = (mark) => `#!/bin/bash\necho ${mark}\n`;
  const commands = (list, mark, more = "") => `#cloud-config\n${more}${list}:\n  - echo ${mark}\n`;
  const APPEND = 'merge_how: "dict(recurse_array,no_replace)+list(append)"\n';
  const forms = [
    (mark) => ["text/x-shellscript", script(mark)],
    (mark) => ["text/plain", script(mark)],
    (mark) => ["text/plain", `echo ${mark}`],
    (mark) => ["text/x-shellscript", btoa(script(mark)), "base64"],
    (mark) => [
      "text/x-shellscript",
      script(mark).replace("echo m", "ec=\nho =6D"),
      "quoted-printable",
    ],
    (mark) => ["application/x-gzip", gzipSync(script(mark)).toString("base64"), "base64"],
    (mark) => ["text/cloud-boothook", script(mark)],
    (mark) => ["text/x-shellscript", `#cloud-boothook\n${script(mark)}`],
    (mark) => ["text/cloud-config", commands("runcmd", mark)],
    (mark) => ["text/cloud-config", commands("runcmd", mark, APPEND)],
    (mark) => ["text/x-shellscript", commands("bootcmd", mark)],
    (mark) => [
      "text/cloud-config-archive",
      JSON.stringify([script(mark), { content: script(`${mark}0`) }]),
    ],
    (mark) => ["application/node.eks.aws", `# ${mark}`],
    (mark) => [
      'multipart/mixed; boundary="in"',
      `--in\nContent-Type: text/x-shellscript\n\n${script(mark)}\n--in--`,
    ],
  ];
  const names = [undefined, undefined, "00-a.sh", "zz.sh", "part-002", "Setup.sh", "run me", "a/b"];
  const part = fc.tuple(fc.constantFrom(...forms), fc.constantFrom(...names));
  const userData = fc
    .tuple(fc.array(part, { minLength: 1, maxLength: 5 }), fc.boolean())
    .map(([parts, zips]) => {
      const sections = parts.map(([form, filename], index) => {
        const [type, body, encoding] = form(`mark${index + 1}`);
        const headers = [
          `Content-Type: ${type}`,
          ...(encoding ? [`Content-Transfer-Encoding: ${encoding}`] : []),
          ...(filename ? [`Content-Disposition: attachment; filename="${filename}"`] : []),
        ];
        return `--b\n${headers.join("\n")}\n\n${body}\n`;
      });
      const text = `MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=b\n\n${sections.join("")}--b--\n`;
      return zips ? gzipSync(text) : Buffer.from(text);
    });

  test("is cloud-init's own, for every encoding and type", async () => {
    const samples = await fc.sample(userData, { seed: 3, numRuns: 200 });
    const marks = (texts) => texts.join().match(/mark\d+/g) ?? [];
    const theirs = (await cloudInitScripts(samples)).map((scripts) =>
      marks(scripts.map(({ text }) => text)),
    );
    const ours = samples.map((bytes) => {
      const parts = parseUserData(bytes).parts.map((each) => ({ ...each, origin: {} }));
      return marks(
        cloudInitActions(parts, () => {}).flatMap(({ sources }) => sources.map(({ text }) => text)),
      );
    });
    expect(ours).toEqual(theirs);
    expect(
      theirs.filter((order) => order.join() !== order.toSorted().join()).length,
    ).toBeGreaterThan(30);
  });
});

test("the reader gives the flags that real bash delivers, or says that it cannot tell", async () => {
  const scratch = scratchDirectory();
  onTestFinished(() => scratch.remove());
  const bin = join(scratch.path, "bin");
  mkdirSync(bin);
  for (const name of ["bash", "cat", "env"]) symlinkSync(`/bin/${name}`, join(bin, name));
  for (const [name, body] of Object.entries(STAND_INS)) {
    writeFileSync(join(bin, name), `#!/bin/sh\n${body}\n`, { mode: 0o755 });
  }
  writeFileSync(join(bin, "bootstrap.sh"), BOOTSTRAP, { mode: 0o755 });

  const scripts = await fc.sample(bootScript, { seed: 14, numRuns: 400 });
  scripts.forEach((text, index) => {
    mkdirSync(join(scratch.path, `${index}`));
    writeFileSync(join(scratch.path, `${index}/script`), text.replaceAll("/etc/eks/", `${bin}/`));
  });
  const runAll = 'for root in "$PWD"/[0-9]*; do ROOT=$root bash "$root/script" </dev/null; done';
  await new Child("/bin/bash", ["-c", runAll], { env: { PATH: bin }, cwd: scratch.path }).exited;

  const ids = [
    ["maxPods"],
    ["kubeReserved", "cpu"],
    ["kubeReserved", "memory"],
    ["labels", "a"],
    ["taints", "a:NoSchedule"],
  ].map(([name, key]) => ({ field: fieldNamed(name), key }));
  const tally = { delivered: 0, absent: 0, unknown: 0 };
  scripts.forEach((text, index) => {
    const boot = readBoot(Buffer.from(text.replaceAll("$ROOT", "/root")), { os: "al2" });
    const unit = join(scratch.path, `${index}/unit`);
    // With no kubelet, no setting is wrong. The reader may not have seen the failure coming.
    if (!existsSync(unit)) return;
    expect(boot.namesCluster, text).not.toBe(false);
    const arrived = settingsInFlags(readFileSync(unit, "utf8"));
    const flagged = boot.ledger.settings(({ channel }) => channel === "flag");
    for (const id of ids) {
      const value = valueIn(arrived, id);
      const isUnknown = boot.ledger.isUnknown(id);
      tally[isUnknown ? "unknown" : value === undefined ? "absent" : "delivered"]++;
      if (!isUnknown) expect(valueIn(flagged, id), `${nameOf(id)} in\n${text}`).toBe(value);
    }
  });
  // A reader that could never tell would pass the loop above.
  expect(tally.delivered).toBeGreaterThan(150);
  expect(tally.unknown).toBeLessThan(tally.delivered + tally.absent);
});
