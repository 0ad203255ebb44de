/** Asks the real cloud-init which scripts it would run, and in which order. */
import { fileURLToPath } from "node:url";
import { scratchDirectory, tool } from "../../sandbox/index.ts";
import { outputOf } from "./commands.ts";

export interface Script {
  name: string;
  text: string;
}

export async function cloudInitScripts(
  userData: readonly (string | Buffer)[],
): Promise<Script[][]> {
  const scratch = scratchDirectory();
  try {
    const driver = fileURLToPath(new URL("cloud-init.py", import.meta.url));
    const stdin = JSON.stringify(userData.map((each) => Buffer.from(each).toString("base64")));
    // -P keeps this folder out of Python's search path.
    const options = { stdin, env: { PYTHONPATH: await tool("cloud-init") } };
    return JSON.parse(await outputOf(await tool("python"), ["-P", driver, scratch.path], options));
  } finally {
    await scratch.remove();
  }
}
