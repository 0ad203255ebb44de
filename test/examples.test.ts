import { readdirSync, readFileSync } from "node:fs";
import { Ajv } from "ajv";
import { describe, expect, it } from "vitest";
import { parse } from "yaml";
import { runProgram, type MachineSpec } from "../sandbox/index.ts";
import { GATE } from "./support/planning.ts";
import { plannedChanges, runOffline, snapshotOf } from "./support/snapshots.ts";

const read = (path: string) => readFileSync(new URL(`../${path}`, import.meta.url), "utf8");
function yamlBlocks(path: string) {
  const blocks = read(path).match(/(?<=```yaml\n).*?(?=```)/gs);
  // An empty config is valid, so finding nothing must not pass.
  if (!blocks) throw new Error(`${path} has no YAML block`);
  return blocks;
}
const fitsSchema = new Ajv({ allowUnionTypes: true }).compile(
  JSON.parse(read("schema/config.schema.json")),
);
const [manual] = yamlBlocks("docs/configuration.md");
const readme = yamlBlocks("README.md").join("");
const examples = readdirSync(new URL("../examples", import.meta.url))
  .filter((file) => file.endsWith(".yaml"))
  .map((file) => [file, read(`examples/${file}`)]);

it.each([...examples, ["the manual's config", manual], ["the README's", readme]])(
  "%s is valid, for the program and for editors",
  async (_, config) => {
    const { code, stdout } = await runProgram(["validate"], { config });
    expect({ code, stdout }).toEqual({
      code: 0,
      stdout: expect.stringMatching(/^\S+ is valid\n$/),
    });
    fitsSchema(parse(config));
    expect(fitsSchema.errors).toBeNull();
  },
);

it.each([
  "lables: []",
  "labels: [{ name: a, vaule: b }]",
  "labels: [{ value: b }]",
  "taints: [{ name: a }]",
  "taints: [{ name: a, effect: NoSchedul }]",
  "from_tags: { lists: maybe }",
  "pins: [{ name: a, count: many }]",
  "node_groups: [{ name: a, kubelet: { maxPods: 1 } }]",
])("the schema for editors rejects %s", (config) => {
  expect(fitsSchema(parse(config))).toBe(false);
});

describe("the example", () => {
  async function changes(file: string, ...fleet: MachineSpec[]) {
    const options = { config: read(`examples/${file}.yaml`), files: snapshotOf(fleet) };
    return Object.values(plannedChanges(await runOffline(["plan", "-o", "json"], options))).map(
      (made) => made.filter((change) => !/capacityType|labeler\/(managed|history)/.test(change)),
    );
  }

  it("of a mixed group tells Spot from On-Demand", async () => {
    expect(await changes("mixed-spot", { spot: true }, {})).toEqual([
      [
        expect.stringMatching(/^label example.com\/spot-max-price=0\.\d+$/),
        "label node.kubernetes.io/lifecycle=spot",
        "taint example.com/spot:PreferNoSchedule=true",
      ],
      ["label node.kubernetes.io/lifecycle=on-demand"],
    ]);
  });

  it("of tags swaps the gate for the tags' labels and taints", async () => {
    const tags = {
      "aws.eks.node/labels": "workload=batch,tier=2",
      "aws.eks.node/taints": "dedicated=batch:NoSchedule",
      "eks/label/team": "data",
    };
    expect(await changes("tags-to-taints", { tags, taints: [GATE] })).toEqual([
      [
        `-taint ${GATE.key}:NoSchedule`,
        "label example.com/team=data",
        "label tier=2",
        "label workload=batch",
        "taint dedicated:NoSchedule=batch",
      ],
    ]);
  });

  it("of GPUs marks only the nodes that have one", async () => {
    expect(await changes("gpu-nodes", { type: "g5.xlarge" }, {})).toEqual([
      [
        "label example.com/gpu-count=1",
        "label example.com/gpu-model=a10g",
        "taint nvidia.com/gpu:NoSchedule=true",
      ],
      [],
    ]);
  });

  it("of ENIConfig names one by zone and tag", async () => {
    const tagged = { zone: "eu-west-1a", tags: { PodSubnet: "sub2" } };
    expect(await changes("eni-config", tagged, {})).toEqual([
      [
        "annotation k8s.amazonaws.com/eniConfig=eu-west-1a-sub2",
        "label example.com/pod-subnet=sub2",
      ],
      [],
    ]);
  });

  it("of roles sets them from rules and from tags", async () => {
    const role = (name: string) => `label node-role.kubernetes.io/${name}=`;
    expect(
      await changes("node-roles", { spot: true }, { tags: { "eks/role/ingress": "" } }),
    ).toEqual([["spot", "worker"].map(role), ["ingress", "worker"].map(role)]);
  });
});
