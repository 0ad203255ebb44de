import * as fc from "fast-check";
import { describe, expect, it } from "vitest";
import { parse } from "yaml";
import { Account } from "../../../sandbox/aws/account.ts";
import { launchInstance, nodeFor, type MachineSpec } from "../../../sandbox/index.ts";
import { NOW, policyOf } from "../../../test/support/planning.ts";
import { instanceFacts } from "../../facts/facts.ts";
import { viewNode } from "../../model/node.ts";
import { planNode } from "../../plan/node.ts";
import { readingForStarter } from "./labels.ts";
import { starterConfig } from "./render.ts";

const probe = readingForStarter(await policyOf({}));

function fleetOf(specs: readonly MachineSpec[]) {
  const account = new Account();
  return specs.map((spec) => {
    const described = launchInstance(account, spec);
    const raw = nodeFor(described, { bytes: 0, ...spec });
    Object.assign(raw.metadata, { creationTimestamp: "2020-01-01T00:00:00Z" });
    return {
      raw,
      described,
      node: viewNode(raw),
      facts: { instance: instanceFacts(probe, described, false) },
    };
  });
}

const textFor = (fleet: ReturnType<typeof fleetOf>) =>
  starterConfig(
    fleet.map(({ raw }) => raw),
    fleet,
  ).join("\n");
const configFor = (specs: MachineSpec[]) => parse(textFor(fleetOf(specs)));

it("is valid, and changes or removes no key, whatever the labels and tags are", async () => {
  const value = fc.constantFrom("a", "A", "b", "", "yes", "1.10", "instance.ImageId", "m5.large");
  const tagKey = fc.constantFrom(
    "Team",
    "env",
    'a"\\: #b',
    "x\nlabels: 3",
    "\u202e\x85é",
    "constructor",
  );
  const labelKey = fc.constantFrom(
    "team",
    "example.com/env",
    "node-role.kubernetes.io/x",
    "no",
    "constructor",
  );
  const spec = fc.record({
    nodeGroup: fc.constantFrom("web", "007"),
    type: fc.constantFrom("m5.large", "g5.xlarge"),
    tags: fc.dictionary(tagKey, value),
    labels: fc.dictionary(labelKey, value),
    isTagged: fc.boolean(),
  });
  let rules = 0;
  const property = fc.property(fc.array(spec, { maxLength: 5 }), async (specs) => {
    const fleet = fleetOf(
      specs.map(({ isTagged, labels, tags, ...rest }) => ({
        ...rest,
        tags,
        labels: { ...labels, ...(isTagged && { copy: Object.values(tags)[0] ?? null }) },
      })),
    );
    const text = textFor(fleet);
    expect(text).not.toMatch(/[\x85\u202e]/);
    const policy = await policyOf(text);
    rules += policy.labels.length;
    for (const { node, described } of fleet) {
      const facts = { instance: instanceFacts(policy, described, false) };
      const { changes, skips } = planNode(policy, node, facts, NOW);
      expect(changes.filter(({ before }) => before !== undefined)).toEqual([]);
      expect(skips).toEqual([]);
    }
  });
  await fc.assert(property, { seed: 1, numRuns: 80 });
  expect(rules).toBeGreaterThan(80);
});

describe("labels", () => {
  it("follow the tag, field or group that explains them", () => {
    const machine = (Team: string, type: string, nodeGroup: string, more = {}) => ({
      type,
      nodeGroup,
      tags: { Team },
      labels: { team: Team.toLowerCase(), size: type, env: "prod", ...more },
    });
    const gpu = { "node-role.kubernetes.io/gpu": "" };
    const { labels } = configFor([
      machine("Web", "m5.large", "general", { special: "one" }),
      machine("Data", "m5.large", "general"),
      machine("Data", "g5.xlarge", "gpu", gpu),
    ]);
    expect(labels).toEqual([
      { name: "env", value: "prod" },
      {
        name: "node-role.kubernetes.io/gpu",
        value: "",
        when: 'node.labels["eks.amazonaws.com/nodegroup"] == "gpu"',
      },
      { name: "size", value: "instance.InstanceType" },
      { name: "team", expr: 'tags["Team"].lowerAscii()' },
    ]);
  });

  it("are only suggested where a node disagrees with its tag, and that node is named", () => {
    const specs = ["a", "b", "c"].map((Team) => ({
      name: `node-${Team}`,
      tags: { Team },
      labels: { team: Team.replace("c", "old") },
    }));
    const text = textFor(fleetOf(specs));
    expect(parse(text).labels).toBeNull();
    expect(text).toContain("node-c");
    expect(text).toContain('  # - name: team\n  #   expr: tags["Team"]');
  });

  it("that another config owns are left to it", () => {
    const annotations = { "eks-node-labeler/managed": '{"v":1,"labels":["theirs"]}' };
    const config = configFor([{ annotations, labels: { theirs: "a", mine: "b" } }]);
    expect(config).toMatchObject({ owner: "starter", labels: [{ name: "mine", value: "b" }] });
  });
});

describe("node groups", () => {
  const capacity = { cpu: "8", memory: "32312788Ki", "ephemeral-storage": "104845292Ki" };
  const showing = (allocatable: object) => ({
    status: {
      capacity,
      allocatable: {
        cpu: "7910m",
        memory: "31295956Ki",
        "ephemeral-storage": "95551679124",
        pods: "58",
        ...allocatable,
      },
    },
  });

  it.each([
    ["the defaults", {}, undefined],
    // In the config, default memory follows max_pods, so the AMI's figure must be stated.
    ["a pod limit", { pods: "40" }, { max_pods: 40, kube_reserved: { memory: "893Mi" } }],
    ["a reservation", { cpu: "7500m" }, { kube_reserved: { cpu: "500m" } }],
  ])("state only what differs from the AMI, with %s", (_, allocatable, kubelet) => {
    const [group] = configFor([showing(allocatable), showing(allocatable)]).node_groups;
    expect(group).toMatchObject({ name: "workers", os: "al2023", instance_types: ["m6i.2xlarge"] });
    expect(group.kubelet).toEqual(kubelet);
  });

  it("are found by the labels of Karpenter and eksctl too, and get names that differ", () => {
    const member = (label: string) => ({
      labels: { "eks.amazonaws.com/nodegroup": null, [label]: "workers" },
    });
    const fleet = [{}, member("karpenter.sh/nodepool"), member("alpha.eksctl.io/nodegroup-name")];
    expect(configFor(fleet).node_groups).toMatchObject([
      { name: "workers", kind: "self_managed", selector: "alpha.eksctl.io/nodegroup-name=workers" },
      { name: "workers-managed", kind: "managed", selector: "eks.amazonaws.com/nodegroup=workers" },
      { name: "workers-karpenter", kind: "karpenter", selector: "karpenter.sh/nodepool=workers" },
    ]);
  });

  it("state nothing where the nodes differ, and leave out an OS that is not supported", () => {
    const ubuntu = { nodeGroup: "other", status: { nodeInfo: { osImage: "Ubuntu 24.04" } } };
    const text = textFor(fleetOf([showing({ pods: "40" }), showing({ pods: "30" }), ubuntu]));
    expect(parse(text).node_groups).toEqual([
      { name: "workers", kind: "managed", os: "al2023", instance_types: ["m6i.2xlarge"] },
    ]);
    expect(text).toContain("differ from each other");
  });
});
