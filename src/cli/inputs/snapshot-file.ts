/** Reads what kubectl or the AWS CLI printed, and names what is wrong with anything else. */
import * as z from "zod";
import { toDotPath } from "zod/v4/core";
import { messageOf } from "../../base/errors.ts";
import { readText } from "../../base/read-text.ts";

// Just under the longest string that Node.js can hold.
const MAX_SNAPSHOT_BYTES = 500 * 1024 * 1024;

export const text = z.string().optional();
export const listOf = <Item extends z.ZodType>(item: Item): z.ZodOptional<z.ZodArray<Item>> =>
  z.array(item).optional();

export async function readJson<Result>(
  path: string,
  schema: z.ZodType<Result>,
  command: string,
): Promise<Result> {
  const content = await readText(path, MAX_SNAPSHOT_BYTES);
  try {
    return schema.parse(JSON.parse(content));
  } catch (error) {
    const [issue] = error instanceof z.ZodError ? error.issues : [];
    const cause = issue
      ? [toDotPath(issue.path), issue.message].filter(Boolean).join(": ")
      : messageOf(error);
    throw new Error(`${path} is not the output of \`${command}\`: ${cause}`, { cause: error });
  }
}
