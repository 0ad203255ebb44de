import { expect, it } from "vitest";
import { NOW, policyOf } from "../../test/support/planning.ts";
import { allowance, isApproved } from "../model/safety.ts";
import { approvalFor } from "../plan/brake.ts";
import { compileConfig } from "./compile.ts";

it.each([
  ["20%", 100, 20],
  ["20 %", 101, 21],
  ["20%", 3, 2],
  ["0.5%", 1000, 5],
  ["0%", 100, 0],
  ["0", 100, 0],
  ["1", 100, 1],
  ["100%", 100, Infinity],
])("reads the budget %s of %d nodes as %d", async (typed, size, allowed) => {
  const { safety } = await policyOf(`safety:\n  max_disrupted: ${typed}`);
  expect(allowance(safety.maxDisrupted, size)).toBe(allowed);
});

it.each(["2027-01-09T12:00:00Z", "2027-01-09 12:00:00z", "2027-01-09T13:00+01:00"])(
  "reads the time %s",
  async (until) => {
    const { safety } = await policyOf(`safety: { approve: [{ label: a, until: ${until} }] }`);
    expect(safety.approvals[0].until).toBe(Date.UTC(2027, 0, 9, 12));
  },
);

it.each([
  ["max_disrupted: 101%", "percentage from 0% to 100%"],
  ["max_evicted: 0.2", "a number of nodes"],
  ["max_evicted: -1", "a number of nodes"],
  ["approve: [{ until: 2027-01-09T12:00:00Z }]", "exactly one of"],
  ["approve: [{ label: a, taint: a }]", "exactly one of"],
  ["approve: [{ label: a, until: 2027-01-09 }]", "with its zone"],
  ["approve: [{ label: a, until: 2027-02-30T00:00:00Z }]", "with its zone"],
  ["approve: [{ label: a, until: }]", "until"],
  ["approve: [{ label: '*/team' }]", "only at the end"],
  ["approve: [{ taint: 'a:NoExecute' }]", "key alone"],
])("refuses %s", async (entry, cause) => {
  await expect(policyOf(`safety:\n  ${entry}`)).rejects.toThrow(cause);
});

it("warns of an expired approval, at its line", async () => {
  const text =
    "safety:\n  approve:\n    - { label: a, until: 2027-01-01T11:59:59Z }\n    - { label: b }";
  expect((await compileConfig(text, NOW)).problems).toMatchObject([
    { severity: "advice", line: 3, message: expect.stringContaining("expired") },
  ]);
  expect((await compileConfig(text, NOW - 2000)).problems).toEqual([]);
});

it.each(["cost: centre, #1", "true", 'a"b'])(
  "prints an approval that releases the tag %s alone, for a day",
  async (key) => {
    const { safety } = await policyOf(
      `safety:\n  approve:\n    - ${approvalFor({ target: "tag", key }, NOW)}`,
    );
    const releases = (target, name, hours) =>
      isApproved(safety, { target, key: name }, NOW + hours * 3_600_000);
    expect([
      releases("tag", key, 23),
      releases("tag", key, 25),
      releases("label", key, 0),
      releases("tag", `${key}x`, 0),
    ]).toEqual([true, false, false, false]);
  },
);
