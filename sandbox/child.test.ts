import { existsSync } from "node:fs";
import { connect } from "node:net";
import { expect, it } from "vitest";
import { Child } from "./child.ts";
import { freePort } from "./loopback.ts";
import { runProgram } from "./program.ts";

const listening = (port) =>
  new Promise((resolve) => {
    const socket = connect(port, "127.0.0.1", () => resolve(socket.destroy() && true));
    socket.on("error", () => resolve(false));
  });

it("leaves no child and no directory when the parent is killed", async () => {
  const port = await freePort();
  const serve = `require("net").createServer((s) => s.on("error", () => {})).listen(${port}, "127.0.0.1")`;
  const script = `
    import { Child, scratchDirectory } from ${JSON.stringify(new URL("child.ts", import.meta.url))};
    new Child(process.execPath, ["-e", ${JSON.stringify(serve)}]);
    console.log(scratchDirectory().path);`;
  const parent = new Child(process.execPath, ["--input-type=module", "-e", script]);
  const directory = await parent.until("it printed", () => parent.stdout.trim());
  await expect.poll(() => listening(port)).toBe(true);
  expect(existsSync(directory)).toBe(true);

  await parent.stop("SIGKILL");
  await expect.poll(() => listening(port)).toBe(false);
  await expect.poll(() => existsSync(directory)).toBe(false);
});

it("quotes the output of a process that ends too early", async () => {
  const child = new Child(process.execPath, ["-e", "console.error('no such flag')"]);
  await expect(child.until("it was ready", () => false)).rejects.toThrow(/exited.*\nno such flag/);
});

it("gives a program its config and a clean environment, and parses its logs", async () => {
  process.env.SANDBOX_TEST_SECRET = "secret";
  const script = `
    const config = require("fs").readFileSync(process.env.CONFIG_FILE, "utf8");
    console.log(JSON.stringify({ config, env: process.env }));
    console.error('plain\\n{"level":"warn","msg":"hello"}');
    process.exitCode = 2;`;
  const result = await runProgram(["-e", script], {
    command: [process.execPath],
    config: { owner: "a" },
  });
  const { config, env } = JSON.parse(result.stdout);
  expect(result).toMatchObject({ code: 2, logs: [{ level: "warn", msg: "hello" }] });
  expect(config).toBe("owner: a\n");
  expect(env.SANDBOX_TEST_SECRET).toBeUndefined();
  expect(env.AWS_ENDPOINT_URL).toMatch(/^http:\/\/127\.0\.0\.1:/);
  expect(env.AWS_EC2_METADATA_DISABLED).toBe("true");
});
