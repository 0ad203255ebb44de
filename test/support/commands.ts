import { Child, FRUGAL_GO, type ChildOptions } from "../../sandbox/child.ts";

/** A command's stdout. Throws all that it printed unless it succeeds. */
export async function outputOf(
  command: string,
  args: readonly string[],
  options: ChildOptions = {},
): Promise<string> {
  const env = { ...FRUGAL_GO, ...options.env };
  const { code, stdout, stderr } = await new Child(command, args, { ...options, env }).exited;
  if (code !== 0) throw new Error(`${command} exited with ${code}:\n${stdout}${stderr}`);
  return stdout;
}
