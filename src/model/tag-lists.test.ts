import * as fc from "fast-check";
import { expect, it } from "vitest";
import { factsOf, nodeOf, NOW, policyOf } from "../../test/support/planning.ts";
import { planNode } from "../plan/node.ts";
import { tagsMaySet } from "../rules/from-tags.ts";
import { splitTaintId } from "./changes.ts";
import { isProtectedFromTags, keyProblem, labelValueProblem } from "./keys.ts";
import { parseLabelList, parseTaintList } from "./tag-lists.ts";
import { EFFECTS } from "./taints.ts";

const key = fc.stringMatching(/^([a-z]{1,5}\.io\/)?[a-z][-_.a-z]{0,5}[a-z]$/);
const value = fc.stringMatching(/^[A-Z0-9]{0,6}$/);
const space = fc.constantFrom("", " ", "  ", "\t", "\n");
const seeded = { seed: 1, numRuns: 500 };

it("reads any list back, whatever its spacing and empty entries", async () => {
  const item = fc.record({ key, value, effect: fc.constantFrom(...EFFECTS) });
  await fc.assert(
    fc.property(fc.array(item), space, fc.constantFrom(",", ",,"), (items, gap, comma) => {
      const pairs = items.map((each) => [each.key, ...(each.value ? ["=", each.value] : [])]);
      const list = (parts: string[][]) => parts.map((each) => [...each, comma].join(gap)).join(gap);
      expect(parseLabelList(list(pairs))).toEqual(
        items.map((each) => ({ key: each.key, value: each.value })),
      );
      expect(
        parseTaintList(list(pairs.map((pair, index) => [...pair, ":", items[index]!.effect]))),
      ).toEqual(items);
    }),
    seeded,
  );
});

it.each(["a", "a=b", "a=b:", "a=b:NoSchedul", "a:NoSchedule b:NoExecute", "a=b=c:NoSchedule"])(
  "never guesses a taint from %j",
  (list) => {
    expect(parseTaintList(list)).toEqual([
      { key: "a", value: expect.any(String), problem: expect.any(String) },
    ]);
  },
);

it("makes of any text only labels and taints that are valid and unprotected", async () => {
  const policy = await policyOf({ from_tags: { lists: true } });
  const piece = fc.constantFrom(
    ..."a|B|=|=|,|,|:|/| |-|é|\n|__proto__|kubernetes.io/|K8S.io/|:NoSchedule|:no_execute".split(
      "|",
    ),
  );
  const list = fc.array(piece, { maxLength: 20, size: "max" }).map((pieces) => pieces.join(""));
  let made = 0;
  await fc.assert(
    fc.property(list, async (text) => {
      const tags = { "aws.eks.node/labels": text, "aws.eks.node/taints": text };
      const { changes } = planNode(policy, nodeOf(), await factsOf(policy, { tags }), NOW);
      for (const change of changes.filter(({ rule }) => rule.startsWith("tag "))) {
        const name = change.target === "taint" ? splitTaintId(change.key).key : change.key;
        expect(keyProblem(name) ?? labelValueProblem(change.after ?? "")).toBeUndefined();
        expect(isProtectedFromTags(name)).toBe(false);
        expect(change.key).not.toContain(":NoExecute");
        made++;
      }
    }),
    seeded,
  );
  expect(made).toBeGreaterThan(20);
});

it.each([
  ["*", true],
  ["node-role.kubernetes.io/*", true],
  ["*.kubernetes.io/w*r", true],
  ["node-role.kubernetes.io/worker", true],
  ["node-role.kubernetes.io/work", false],
  ["node-role.kubernetes.io/worker*r", false],
  ["kubernetes.io/*", false],
])("takes %s to allow a role label: %s", (pattern, allowed) => {
  expect(tagsMaySet({ allow: [pattern] }, "node-role.kubernetes.io/worker")).toBe(allowed);
});
