import { expect, it } from "vitest";
import { policyOf } from "../../test/support/planning.ts";
import { resyncMsOf } from "./resync.ts";

const FROM_TAGS = { from_tags: { lists: true } };

it.each([
  [FROM_TAGS, 1, 30],
  [FROM_TAGS, 500, 30],
  [FROM_TAGS, 501, 36],
  [FROM_TAGS, 5000, 300],
  [FROM_TAGS, 10_000, 600],
  [{ labels: [{ name: "a", value: "instance.ImageId" }] }, 1, 300],
  [{ ...FROM_TAGS, resync_interval: "2m" }, 1, 120],
])("under %j, reads %d nodes every %d s", async (config, size, seconds) => {
  expect(resyncMsOf(await policyOf(config), size)).toBe(seconds * 1000);
});
