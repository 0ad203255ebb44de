import { mkdirSync, readdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, beforeEach, describe, expect, it } from "vitest";
import { hasTools, scratchDirectory, startSandbox, tool } from "../sandbox/index.ts";
import { VERSION } from "../src/base/version.ts";
import { CHECKOUT, copyCheckout, NPM_ENVIRONMENT } from "./support/checkout.ts";
import { outputOf } from "./support/commands.ts";

const NPM_TIMEOUT_MS = 600_000;

describe("the package, installed outside the checkout", () => {
  let scratch, sandbox;
  const at = (...path) => join(scratch.path, ...path);
  const run = (directory, command, ...args) =>
    outputOf(command, args, { cwd: at(directory), env: NPM_ENVIRONMENT });

  async function expectToLabelNodes(executable, installed) {
    expect(readdirSync(installed).join()).not.toMatch(/sandbox|src|test|bench|node_modules/);
    const { name, instance } = await sandbox.fleet.join();
    const result = await sandbox.run(["run", "--once"], {
      command: [executable],
      config: { labels: [{ name: "image", expr: "instance.ImageId" }] },
    });
    expect(result.code, result.stderr).toBe(0);
    expect((await sandbox.kube.node(name)).metadata.labels.image).toBe(instance.ImageId);
  }

  beforeAll(async () => {
    scratch = scratchDirectory();
    sandbox = await startSandbox();
  });
  beforeEach(() => sandbox.reset());
  afterAll(() => Promise.all([sandbox?.stop(), scratch?.remove()]));

  it("labels nodes when it comes from `npm pack`", { timeout: NPM_TIMEOUT_MS }, async () => {
    await copyCheckout(at("packed"));
    symlinkSync(join(CHECKOUT, "node_modules"), at("packed/node_modules"));
    await run("packed", "npm", "pack", "--pack-destination", at());
    const tarball = `./eks-node-labeler-${VERSION}.tgz`;
    await run(".", "npm", "install", "--global", "--prefix", at("global"), tarball);
    await expectToLabelNodes(
      at("global/bin/eks-node-labeler"),
      at("global/lib/node_modules/eks-node-labeler"),
    );
  });

  it("labels nodes when it comes from a git URL", { timeout: NPM_TIMEOUT_MS }, async () => {
    await copyCheckout(at("repository"));
    const git = (...args) =>
      run(
        "repository",
        "git",
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@example.com",
        ...args,
      );
    await git("init");
    await git("add", ".");
    await git("commit", "--no-gpg-sign", "--message", "Copy the checkout");
    mkdirSync(at("project"));
    await run("project", "npm", "install", "--prefix", ".", `git+file://${at("repository")}`);
    const modules = at("project/node_modules");
    await expectToLabelNodes(
      join(modules, ".bin/eks-node-labeler"),
      join(modules, "eks-node-labeler"),
    );
  });
});

describe.skipIf(!(await hasTools("actionlint")))("the workflows", () => {
  it("pass actionlint and ShellCheck", async () => {
    const args = ["-shellcheck", await tool("shellcheck")];
    expect(await outputOf(await tool("actionlint"), args, { cwd: CHECKOUT })).toBe("");
  });
});
