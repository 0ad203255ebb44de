import { afterAll, beforeEach, expect, it, vi } from "vitest";
import { awsEnvironment, AwsError, AwsSimulator, DEFAULT_REGION } from "../../sandbox/index.ts";
import { FakeClock } from "../../test/support/fake-clock.ts";
import { Aws } from "./lookups.ts";
import { TagWriter } from "./tag-writer.ts";

const aws = await AwsSimulator.start();
for (const [name, value] of Object.entries(awsEnvironment(aws.endpoint))) vi.stubEnv(name, value);
beforeEach(() => aws.reset());
afterAll(() => aws.stop());

const changes = [{ target: "tag", key: "team", after: "x", rule: "line 1" }];
const idsOf = (prefix, count) => Array.from({ length: count }, (_, index) => `${prefix}-${index}`);

/** Writes one tag to all of `ids` at once, and gives those that failed. */
async function writeAll(ids, refusal = () => undefined) {
  aws.handle("CreateTags", ({ Resources }) => {
    const error = Resources.map(refusal).find(Boolean);
    if (error) throw error;
    return {};
  });
  const writer = new Aws().tagWriter(DEFAULT_REGION);
  const kindOf = (id) => (id.startsWith("eni-") ? "network_interfaces" : "instance");
  const results = await Promise.allSettled(
    ids.map((id) => writer.write({ id, kind: kindOf(id), changes, skips: [] }, () => {}, "")),
  );
  return ids.filter((_, index) => results[index].status === "rejected");
}

const denial = (id) => new AwsError("UnauthorizedOperation", `Not authorized on ${id}`, 403);

it("gives one tag to 5,000 resources in ten calls", async () => {
  expect(await writeAll(idsOf("i", 5000))).toEqual([]);
  expect(aws.calls).toHaveLength(10);
});

it.each([
  ["names it", "The instance ID 'i-123' does not exist", 2],
  ["does not", "Something is wrong", 19],
])("isolates one bad id of 500 when the error %s", async (_, message, mostCalls) => {
  const refusal = (id) => id === "i-123" && new AwsError("InvalidParameterValue", message);
  expect(await writeAll(idsOf("i", 500), refusal)).toEqual(["i-123"]);
  expect(aws.calls.length).toBeLessThanOrEqual(mostCalls);
});

it("gives up on a batch that is denied whole, without a call for each id", async () => {
  expect(await writeAll(idsOf("i", 500), denial)).toHaveLength(500);
  expect(aws.calls.length).toBeLessThan(40);
});

it("sets aside a denied kind of resource in one step", async () => {
  const [instances, interfaces] = [idsOf("i", 40), idsOf("eni", 40)];
  const mixed = instances.flatMap((id, index) => [id, interfaces[index]]);
  expect(await writeAll(mixed, (id) => interfaces.includes(id) && denial(id))).toEqual(interfaces);
  expect(aws.calls.filter(({ error }) => !error)).toMatchObject([{ ids: instances }]);
});

it("reaches good ids that stand behind more bad ones than one search will try", async () => {
  let left = idsOf("i", 40);
  const bad = left.slice(0, 20);
  for (let resyncs = 0; resyncs < 5 && left.length > bad.length; resyncs++)
    left = await writeAll(left, (id) => bad.includes(id) && denial(id));
  expect(left).toEqual(bad);
});

it("keeps all tag writes together under half of EC2's refill rate", async () => {
  const clock = new FakeClock();
  let calls = 0;
  const count = async () => void (calls += 1);
  const writer = new TagWriter({ createTags: count, deleteTags: count } as never, clock);
  for (const id of idsOf("i", 200)) {
    const change = { ...changes[0], key: id, after: Number(id.slice(2)) % 2 ? "x" : undefined };
    void writer.write({ id, kind: "instance", changes: [change], skips: [] }, () => {}, "");
  }
  await clock.advance(10_000);
  expect(calls).toBeGreaterThan(40);
  expect(calls).toBeLessThanOrEqual(50);
});
