import * as fc from "fast-check";
import { describe, expect, it } from "vitest";
import { PAUSED_LABEL } from "../model/keys.ts";
import { compileConfig } from "./compile.ts";
import { loadConfig } from "./load.ts";

async function problemsOf(text: string): Promise<string[]> {
  const { problems } = await compileConfig(text);
  return problems.map(({ line, column, severity, message }) =>
    [`${line}:${column}`, severity, message].join(" "),
  );
}

it("reports every problem at once, in order, with its place and a suggestion", async () => {
  const text = [
    "lables: []",
    "labels:",
    "  - name: bad key",
    "    value: instance.ImageID",
    "  - name: b",
    "    vaule: x",
    "    when: node.nmae == 'a'",
    "  - { name: c, expr: tag.Team }",
    "taints:",
    "  - { name: d, effect: NoSchedul }",
    "  - { name: e }",
    "from_tags: { list: true, evict: maybe }",
    "resync_interval: 300",
  ];
  expect(await problemsOf(text.join("\n"))).toEqual(
    [
      /^1:1 error .*did you mean "labels"/,
      /^3:11 error .*bad key/,
      /^4:12 error .*did you mean "ImageId"/,
      /^6:5 error .*did you mean "value"/,
      /^7:11 error .*did you mean "name"/,
      /^8:22 error .*did you mean "tags"/,
      /^10:24 error .*did you mean "NoSchedule"/,
      /^11:5 error "effect" is required/,
      /^12:14 error .*did you mean "lists"/,
      /^12:33 error .*true or false/,
      /^13:18 error .*with a unit/,
    ].map((pattern) => expect.stringMatching(pattern)),
  );
});

it.each([
  ["labels: [{ name: a, value: b, expr: node.name }]", "error an entry takes value or expr"],
  ["taints:\n- name: a\n  effect: NoSchedule\n  when:", "error when is empty"],
  ["labels:\n- name: a\n  when: ! has(spot.Type)", "error text that starts with ! needs quotes"],
  ["labels: [{ name: a, when: node.name }]", "error `when` must give true or false"],
  ["labels: [{ name: a }]\nnode_selector: a=b", "error node_selector cannot use a"],
  ["annotations: [{ name: eks-node-labeler/managed }]", "belongs to the ownership record"],
  ["gate: { taint: g }\ntaints: [{ name: g, effect: NoSchedule }]", "error g is the gate"],
  ["gate: { taint: node.kubernetes.io/not-ready }", "cannot be the gate"],
  ["from_tags: { prefixes: [{ tag: a/ }] }", "exactly one of"],
  ["from_tags: { prefixes: [{ tag: a/, label: A/ }] }", "no valid key starts with"],
  ["resync_interval: 10ms", "at least 1s"],
  ["gate: {}\n---\ntaints: []", "error only the first YAML document"],
  [`labels: [{ name: a, value: ${"x".repeat(64)} }]`, "skipped the value has 64 characters"],
  ["labels: [{ name: a, value: tags.Team }]", 'advice "tags.Team" is written as it is'],
  ["labels: [{ name: a }, { name: b, expr: node.labels.a }]", "advice this entry never sees a"],
])("finds the one problem of %j", async (text, problem) => {
  expect(await problemsOf(text)).toEqual([expect.stringContaining(problem)]);
});

it("lets one problem, the worst, stand for all past the hundredth", async () => {
  const typos = Array.from({ length: 500 }, (_, index) => `key${index}: x\n`).join("");
  const problems = await problemsOf(`${typos}labels: [{ name: bad key }]`);
  expect(problems).toHaveLength(101);
  expect(problems.at(-1)).toMatch(/error .*bad key.*401 more/);
});

describe("a typo", () => {
  const text =
    "labels:\n- { name: a, value: instance.Nope }\n- { name: b, colour: red }\n- name: c\n";

  it("costs only its entry in a config that aws-node-labeler could read, and stops pruning", async () => {
    const { policy, warnings } = await loadConfig("c.yaml", text, true);
    expect(policy).toMatchObject({ labels: [{ key: "c", name: "line 4" }], prunes: false });
    expect(policy.hasTypos).toBe(true);
    expect(warnings).toHaveLength(3);
  });

  it.each(["taints: []", "- { name: d, when: 'true' }"])("is fatal beside %s", async (feature) => {
    await expect(loadConfig("c.yaml", text + feature, true)).rejects.toThrow("c.yaml:2:21: error");
  });

  it("is fatal for a command that does not forgive", async () => {
    await expect(loadConfig("c.yaml", text, false)).rejects.toThrow("not valid");
  });
});

it.each([
  ["", false],
  ["# nothing\n", false],
  ["{}", false],
  ["labels:\n", false],
  ["labels: []", true],
])("lets %j prune: %s", async (text, prunes) => {
  expect((await compileConfig(text)).policy?.prunes).toBe(prunes);
});

it("reads switches, effects and durations as people type them", async () => {
  const { policy } = await compileConfig(
    "from_tags: { lists: Yes, evict: 'FALSE' }\ngate: { open_after: 1h 30M }\ntaints:\n-\n- { name: ' a ', effect: NO_EXECUTE }",
  );
  expect(policy).toMatchObject({
    fromTags: { lists: true, evict: false },
    gate: { openAfterMs: 90 * 60_000 },
    taints: [{ key: "a:NoExecute" }],
  });
});

it.each([
  ["labels: [{ name: a, value: b }]", { reads: {} }],
  ["from_tags: { group_tags: true }", { reads: {} }],
  [
    "from_tags: { group_tags: true }\nlabels: [{ name: a, expr: tags.A, when: has(spot.Type) }]",
    {
      reads: { tags: new Set(["A"]), spot: new Set(["Type"]), autoScalingGroup: new Set(["tags"]) },
    },
  ],
])("needs of AWS only what %j reads", async (text, needs) => {
  expect((await compileConfig(text)).policy?.needs).toEqual({ ...needs, attached: [] });
});

it("gives a policy or a located error for any jumble of YAML, and never throws", async () => {
  const piece = fc.constantFrom(
    ..."labels|taints|gate|pins|from_tags|name|value|expr|when|effect|instance.|tags".split("|"),
    ...": |: |\n|\n  |- |[|]|{|}|, |&a |*a|<<: |!!str |!|'|\"|#|? |---|\t|\r\n|~|0|(|.|>".split(
      "|",
    ),
  );
  await fc.assert(
    fc.property(fc.array(piece, { maxLength: 25, size: "max" }), async (pieces) => {
      const text = pieces.join("");
      const { policy, problems } = await compileConfig(text);
      expect(problems.some(({ severity }) => severity === "error")).toBe(policy === undefined);
      for (const { line } of problems) expect(line).toBeLessThanOrEqual(text.split(/\r?\n/).length);
    }),
    { seed: 1, numRuns: 3000 },
  );
});

it.each([
  [`labels: [{ name: ${PAUSED_LABEL} }]`, "error", "only an administrator"],
  [`pins: [{ name: ${PAUSED_LABEL} }]`, "error", "only an administrator"],
  [
    `labels: [{ name: a, when: 'capacityType == "SPOT" || node.name > 1' }]`,
    "advice",
    "never work",
  ],
  [`labels: [{ name: a/, name_suffix: 'node.labels["a/b"]' }]`, "advice", "never sees a/b"],
  [
    'node_groups: [{ name: a, kubelet: { max_pods_expression: "maxpods + 3" } }]',
    "error",
    "expected CEL",
  ],
  ["labels: [{ name: a, name_suffix: }]", "error", "name_suffix is empty"],
])("judges %s", async (text, severity, message) => {
  expect((await compileConfig(text)).problems).toMatchObject([
    { severity, message: expect.stringContaining(message) },
  ]);
});
