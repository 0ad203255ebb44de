import { readFileSync } from "node:fs";
import { afterEach, describe, expect, it } from "vitest";
import { attachInterface, attachVolume } from "../sandbox/index.ts";
import { controllerSandbox } from "./support/controller.ts";
import { catchUp, ZONES } from "./support/pinning.ts";
import {
  attachedTo,
  EVERYTHING,
  NAME,
  NO_RESYNC,
  tagScenes,
  RECORD_TAG,
  resync,
  tagged,
  tagWrites,
  TEAM,
} from "./support/tagging.ts";

const { sandbox, kube, fleet, aws, proxy } = await controllerSandbox();
afterEach(() => {
  expect(aws.callsTo("DeleteTags").filter(({ params }) => !params.Tags?.length)).toEqual([]);
});

const { tagsOf, once, lacking } = tagScenes(sandbox);
const skipsIn = ({ logs }) => logs.filter(({ msg }) => msg === "skipped");

describe("what is tagged", () => {
  it("names running and joining instances, repairs drift, and otherwise makes no write", async () => {
    const running = await fleet.join();
    await sandbox.start([], tagged([NAME]));
    const joining = await fleet.join({ nodeGroup: "batch" });
    await tagsOf(running.instanceId).toMatchObject({
      Name: "sandbox-workers",
      [RECORD_TAG]: "v1:Name",
    });
    await tagsOf(joining.instanceId).toMatchObject({ Name: "sandbox-batch" });
    for (const Name of ["edited", null]) {
      aws.setTags(running.instanceId, { Name });
      await tagsOf(running.instanceId).toMatchObject({ Name: "sandbox-workers" });
    }
    aws.forgetCalls();
    await resync(sandbox, running);
    expect(new Set(aws.calls.map(({ action }) => action))).toEqual(new Set(["DescribeInstances"]));
  });

  it("tags the root volume and every interface, later ones too, but never a claim's volume", async () => {
    const machine = await fleet.join();
    const { volumes, interfaces } = attachedTo(machine);
    const cniTags = aws.tags(interfaces[1]);
    const spared = [
      attachVolume(aws, machine.instance),
      attachVolume(aws, machine.instance, {
        deleteOnTermination: true,
        tags: { "kubernetes.io/created-for/pvc/name": "data" },
      }),
    ];
    await sandbox.start([], tagged([{ ...TEAM, resources: EVERYTHING }]));
    const ours = { team: "x", [RECORD_TAG]: "v1:team" };
    for (const id of [machine.instanceId, ...volumes, ...interfaces])
      await tagsOf(id).toMatchObject(ours);
    expect(aws.tags(interfaces[1])).toEqual({ ...cniTags, ...ours });

    const trunk = { "vpcresources.k8s.aws/trunk-eni-id": "1" };
    await tagsOf(attachInterface(aws, machine.instance, trunk)).toEqual({ ...trunk, ...ours });
    expect(
      tagWrites(sandbox).flatMap(({ ids }) => ids.filter((id) => spared.includes(id))),
    ).toEqual([]);
  });

  it("changes a value on 500 nodes in a few shared calls, and the next pass writes nothing", async () => {
    const machines = await sandbox.seed(500, (index) => ({
      bytes: 0,
      zone: ZONES[index % 3],
      labels: { "eks.amazonaws.com/capacityType": "ON_DEMAND" },
      tags: { team: "old", [RECORD_TAG]: "v1:team" },
    }));
    expect((await once([TEAM])).code).toBe(0);
    expect(machines.filter(({ instanceId }) => aws.tags(instanceId).team !== "x")).toEqual([]);
    expect(tagWrites(sandbox).flatMap(({ ids }) => ids)).toHaveLength(500);
    expect(tagWrites(sandbox).length).toBeLessThan(15);
    aws.forgetCalls();
    await once([TEAM]);
    expect([tagWrites(sandbox), proxy.writes()]).toEqual([[], []]);
  });

  it("stays inside the token bucket when no two instances can share a call", async () => {
    const machines = await sandbox.seed(120, { bytes: 0 });
    expect((await once([{ name: "node", expr: "node.name" }])).code).toBe(0);
    expect(lacking(machines, "node")).toEqual([]);
    expect(tagWrites(sandbox).map(({ error }) => error)).toEqual(machines.map(() => undefined));
  });

  it("does not feed a tag that it writes back into labels", async () => {
    const machine = await fleet.join();
    const rest = { from_tags: { prefixes: [{ tag: "label/", label: "example.com/" }] } };
    await sandbox.start([], tagged([{ name: "label/loop", value: "x" }], rest));
    await tagsOf(machine.instanceId).toHaveProperty(["label/loop"]);
    await resync(sandbox, machine);
    expect((await kube.node(machine.name)).metadata.labels).not.toHaveProperty([
      "example.com/loop",
    ]);
  });
});

describe("ownership", () => {
  it("keeps a foreign value unless told to overwrite, and never removes a foreign tag", async () => {
    const [chosen, same] = await fleet.joinMany(2, (index) => ({
      tags: { Name: ["pet", "sandbox-workers"][index] },
    }));
    expect(skipsIn(await once([NAME]))).toMatchObject([
      { node: chosen.name, key: "Name", reason: "foreign-tag" },
    ]);
    expect(tagWrites(sandbox)).toEqual([]);
    await once([{ ...NAME, overwrite: true }]);
    await once([]);
    for (const { instanceId } of [chosen, same])
      expect(aws.tags(instanceId).Name).toBe("sandbox-workers");
  });

  it("removes its tags as a rule, a kind of resource and the whole section are dropped", async () => {
    const machine = await fleet.join({ tags: { foreign: "stays" } });
    const { volumes, interfaces } = attachedTo(machine);
    const ids = [machine.instanceId, ...volumes, ...interfaces];
    const before = ids.map((id) => aws.tags(id));
    const program = await sandbox.start([], tagged([NAME, { ...TEAM, resources: EVERYTHING }]));
    for (const id of ids) await tagsOf(id).toHaveProperty("team");

    program.writeConfig(tagged([{ ...TEAM, resources: EVERYTHING }]).config);
    await tagsOf(ids[0]).toEqual({ ...before[0], team: "x", [RECORD_TAG]: "v1:team" });
    program.writeConfig(
      tagged([{ ...TEAM, resources: ["instance", "network_interfaces"] }]).config,
    );
    await tagsOf(volumes[0]).toEqual({});
    expect(aws.tags(interfaces[0]).team).toBe("x");

    await program.stop();
    await sandbox.start([], { config: { resync_interval: "1s" } });
    await expect.poll(() => ids.map((id) => aws.tags(id))).toEqual(before);
    await expect
      .poll(async () => JSON.stringify((await kube.node(machine.name)).metadata.annotations))
      .not.toContain("tagged");
    await resync(sandbox, machine);
    aws.forgetCalls();
    await resync(sandbox, machine);
    expect(aws.callsTo("DescribeVolumes", "DescribeNetworkInterfaces")).toEqual([]);
  });

  it("removes nothing for an empty config, and forgets no volume that an answer left out", async () => {
    const [volume] = attachedTo(await fleet.join()).volumes;
    await once([{ ...TEAM, resources: ["instance", "volumes"] }]);
    await sandbox.run(["run", "--once"], { config: "" });
    expect(aws.callsTo("DeleteTags")).toEqual([]);

    const partial = aws.inject({ kind: "partial", action: "DescribeVolumes", times: 1 });
    await once([]);
    await once([]);
    expect([partial.hits, aws.tags(volume)]).toEqual([1, {}]);
  });

  it("lets a forged record delete no tag of the cluster, of AWS or of another install", async () => {
    const machine = await fleet.join({ tags: { [`${RECORD_TAG}.other`]: "v1:team" } });
    const before = aws.tags(machine.instanceId);
    aws.setTags(machine.instanceId, {
      [RECORD_TAG]:
        "v1:aws:eks:cluster-name,eks:cluster-name,kubernetes.io/cluster/sandbox,k8s.io/cluster-autoscaler/enabled,eks-node-labeler:managed.other,,",
    });
    expect((await once([])).code).toBe(0);
    expect(aws.tags(machine.instanceId)).toEqual(before);
  });

  it("lets two owners share an instance, each removing only its own", async () => {
    const machine = await fleet.join();
    const before = aws.tags(machine.instanceId);
    await once([TEAM], { owner: "a" });
    const second = await once([NAME, { ...TEAM, value: "y" }], { owner: "b" });
    expect(skipsIn(second)).toMatchObject([{ key: "team", reason: "foreign-tag" }]);
    await once([], { owner: "b" });
    expect(aws.tags(machine.instanceId)).toEqual({
      ...before,
      team: "x",
      [`${RECORD_TAG}.a`]: "v1:team",
    });
  });

  it("reads again before a write that a change of the node calls for", async () => {
    const machine = await fleet.join();
    const rule = { ...NAME, when: '"named" in node.labels' };
    const program = await sandbox.start([], tagged([rule], NO_RESYNC));
    await catchUp(sandbox);
    aws.setTags(machine.instanceId, { Name: "pet" });
    await fleet.label(machine.name, { named: "true" });
    await program.waitForLog(
      ({ reason, msg }) => reason === "foreign-tag" || msg === "updated EC2 tags",
    );
    expect(aws.tags(machine.instanceId).Name).toBe("pet");
  });

  it("keeps a tag in the record when a reading crosses its write", async () => {
    const machine = await fleet.join();
    const before = structuredClone(machine.instance);
    const write = aws.inject({ kind: "hang", action: "CreateTags", times: 1 });
    const program = await sandbox.start([], tagged([NAME], NO_RESYNC));
    await write.hit;
    const reading = aws.inject({ kind: "hang", action: "DescribeInstances", times: 1 });
    program.writeConfig(tagged([TEAM], NO_RESYNC).config);
    await reading.hit;
    write.lift();
    await program.waitForLog("updated EC2 tags");
    // The reading that was under way shows the instance as it was, and later ones as it is.
    const answers = [before];
    aws.handle("DescribeInstances", () => ({
      Reservations: [{ Instances: [answers.pop() ?? machine.instance] }],
    }));
    reading.lift();
    await tagsOf(machine.instanceId).toHaveProperty("team");
    await tagsOf(machine.instanceId).not.toHaveProperty("Name");
  });
});

describe("skips", () => {
  it("reports each tag that cannot be written, and writes the rest", async () => {
    const filler = (count) =>
      Object.fromEntries(Array.from({ length: count }, (_, n) => [`f${n}`, ""]));
    const plain = await fleet.join();
    // With the four that EKS sets, this leaves room for one tag and the record.
    const crowded = await fleet.join({ tags: filler(44) });
    const metadata = await fleet.join({
      instance: { MetadataOptions: { InstanceMetadataTags: "enabled" } },
    });
    const impostor = await fleet.join({ name: "another-name" });
    const damaged = await fleet.join({ tags: { [RECORD_TAG]: "Name" } });
    const newer = await fleet.join({ tags: { [RECORD_TAG]: "v2:team" } });
    const longKey = "k".repeat(129);
    const result = await once([
      TEAM,
      { name: "example.com/team", value: "x" },
      { name: "long", value: "v".repeat(257) },
      { name: longKey, value: "x" },
      { name: "aws:mine", value: "x" },
    ]);

    const skipped = ({ name }) =>
      skipsIn(result).flatMap(({ node, key = "", reason }) =>
        node === name ? `${reason} ${key}` : [],
      );
    const everywhere = ["invalid-value long", `invalid-key ${longKey}`, "invalid-key aws:mine"];
    expect(skipped(plain)).toEqual(everywhere);
    expect(skipped(crowded)).toEqual(["tag-limit example.com/team", ...everywhere]);
    expect(skipped(metadata)).toEqual(["invalid-key example.com/team", ...everywhere]);
    expect(skipped(impostor)).toEqual(["identity-mismatch "]);
    expect(skipped(damaged)).toEqual(["unreadable-record ", ...everywhere]);
    expect(skipped(newer)).toEqual(["unreadable-record "]);
    expect(lacking([plain, crowded, metadata, impostor, damaged, newer], "team")).toEqual([
      impostor,
      newer,
    ]);
    expect([result.code, tagWrites(sandbox).filter(({ error }) => error)]).toEqual([0, []]);
  });

  it("refuses at load the tags that say who owns a resource, and keys that outgrow the record", async () => {
    const keys = [
      "kubernetes.io/cluster/prod",
      "eks:nodegroup-name",
      "k8s.io/cluster-autoscaler/enabled",
      "karpenter.sh/nodepool",
      "CSIVolumeName",
      RECORD_TAG,
    ];
    const long = ["a", "b", "c"].map((letter) => letter.repeat(100));
    const rules = [...keys, ...long].map((name) => ({ name, value: "x" }));
    const { code, stdout, stderr } = await sandbox.run(["validate"], tagged(rules));
    expect(code).toBe(2);
    for (const key of keys) expect(stdout + stderr).toContain(`${key} decides which`);
    expect(stdout + stderr).toContain("must fit in the ownership tag");
  });
});

it("shows the example's tags in plan, explain and a dry run, and then writes those", async () => {
  const options = { config: readFileSync(new URL("../examples/ec2-tags.yaml", import.meta.url)) };
  const [plain, pet] = [await fleet.join(), await fleet.join({ tags: { Name: "pet" } })];
  const plan = await sandbox.run(["plan"], options);
  expect(plan.code).toBe(1);
  expect(plan.stdout).toMatch(/1 instance +\+ instance tag Name=sandbox-workers/);
  expect(plan.stdout).toMatch(/2 volumes +\+ volume tag team=platform/);
  expect(plan.stdout).toMatch(/4 network interfaces +\+ network interface tag team=platform/);
  const explained = await sandbox.run(["explain", pet.name], options);
  expect(explained.stdout).toContain('tag team = "platform"');
  expect(explained.stdout).toContain("foreign-tag");
  const dry = await sandbox.run(["run", "--once", "--dry-run"], options);
  expect([tagWrites(sandbox), proxy.writes()]).toEqual([[], []]);

  const real = await sandbox.run(["run", "--once"], options);
  const changes = ({ logs }, message) =>
    logs.flatMap((line) => (line.msg === message ? `${line.resource} ${line.changes}` : [])).sort();
  expect(changes(real, "updated EC2 tags")).toHaveLength(8);
  expect(changes(dry, "would update EC2 tags")).toEqual(changes(real, "updated EC2 tags"));
  expect(aws.tags(plain.instanceId)[RECORD_TAG]).toBe("v1:Name,purchase-option,team");
  expect((await sandbox.run(["plan"], options)).code).toBe(0);
});
