import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { dirname, join } from "node:path";
import { build } from "rolldown";
import { describe, expect, it, onTestFinished } from "vitest";
import packageJson from "../package.json" with { type: "json" };
import { builtProgram, runProgram, scratchDirectory } from "../sandbox/index.ts";
import { ENVIRONMENT, NODE_FLAGS } from "../scripts/launch.ts";
import { trimLibraries } from "../scripts/trim-libraries.ts";
import { VERSION } from "../src/base/version.ts";

const REPORT = `process.on("exit", () => console.error(JSON.stringify({
  flags: process.execArgv, env: process.env, node: process.execPath, loaded: process.moduleLoadList,
})));`;

async function launch(args) {
  const { stdout, stderr } = await runProgram(args, {
    command: [builtProgram().at(-1)],
    files: { "report.cjs": REPORT },
    env: {
      ...Object.fromEntries(Object.keys(ENVIRONMENT).map((name) => [name, undefined])),
      PATH: `${dirname(process.execPath)}:${process.env.PATH}`,
      NODE_OPTIONS: "--require ./report.cjs",
    },
  });
  return { stdout, ...JSON.parse(stderr.trimEnd().split("\n").at(-1)) };
}

describe("the installed command", () => {
  it("starts Node.js with the flags of scripts/launch.ts", async () => {
    expect(await launch(["--version"])).toMatchObject({
      stdout: `${VERSION}\n`,
      node: process.execPath,
      flags: NODE_FLAGS,
      env: ENVIRONMENT,
    });
  });

  it("loads the controller without the large parts of Node.js that it never uses", async () => {
    // It has no cluster, so it exits once it has loaded its modules.
    const { loaded } = await launch(["run", "--metrics-address=127.0.0.1:0"]);
    expect(loaded).toContain("NativeModule https");
    expect(loaded.filter((name) => /^NativeModule .*(undici|http2)/.test(name))).toEqual([]);
  });
});

it("exits 2, not 0, when a command is left waiting for something that cannot happen", async () => {
  const { code, stderr } = await runProgram(["validate"], {
    config: {},
    files: { "stall.cjs": 'require("node:fs/promises").stat = () => new Promise(() => {});' },
    env: { NODE_OPTIONS: "--require ./stall.cjs" },
  });
  expect([code, stderr]).toEqual([2, "error: the command stopped before it had finished\n"]);
});

it("refuses a Node.js that is older than package.json asks for", async () => {
  const major = Number(/\d+/.exec(packageJson.engines.node));
  const older = `${major - 1}.9.0`;
  const { code, stderr } = await runProgram(["validate"], {
    config: {},
    files: { "old.cjs": `Object.defineProperty(process.versions, "node", { value: "${older}" });` },
    env: { NODE_OPTIONS: "--require ./old.cjs" },
  });
  expect([code, stderr]).toEqual([
    2,
    `error: Node.js ${major} or later is needed, and this is ${older}\n`,
  ]);
});

it("loads the SOCKS client when a kubeconfig names such a proxy", async () => {
  const versions = [];
  const proxy = createServer((socket) =>
    socket.once("data", ([version]) => {
      versions.push(version);
      socket.destroy();
    }),
  );
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void proxy.close());
  const address = `127.0.0.1:${proxy.address().port}`;
  const cluster = { server: `https://${address}`, "proxy-url": `socks5://${address}` };
  const kubeconfig = {
    "current-context": "a",
    clusters: [{ name: "a", cluster }],
    users: [{ name: "a", user: { token: "a" } }],
    contexts: [{ name: "a", context: { cluster: "a", user: "a" } }],
  };
  await runProgram(["plan"], {
    config: {},
    files: { kubeconfig: JSON.stringify(kubeconfig) },
    kubeconfig: "kubeconfig",
  });
  expect(versions).toContain(5);
});

describe("the build fails", () => {
  const bundleOf = (entry, replacements) =>
    build({
      input: entry,
      write: false,
      logLevel: "silent",
      plugins: [trimLibraries(replacements)],
    });
  function sourceFile(name) {
    const scratch = scratchDirectory();
    onTestFinished(() => scratch.remove());
    writeFileSync(join(scratch.path, name), "export const schema = [1];\n");
    return join(scratch.path, name);
  }

  it("when a library no longer makes an import that is replaced", async () => {
    const replacement = { importer: /library\.js$/, module: "gone", contents: "" };
    await expect(bundleOf(sourceFile("library.js"), [replacement])).rejects.toThrow(
      /the trim of gone .* matches nothing[^]*the trim of the schemas of the AWS SDK matches nothing/,
    );
  });

  it("when the AWS SDK spells its schemas differently", async () => {
    const schemas = sourceFile("@aws-sdk_client-ec2_dist-es_schemas_schemas_0.js");
    await expect(bundleOf(schemas, [])).rejects.toThrow("found no schema to mark as pure");
  });
});
