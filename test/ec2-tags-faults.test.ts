import { describe, expect, it } from "vitest";
import { controllerSandbox } from "./support/controller.ts";
import { ZONES } from "./support/pinning.ts";
import { GATE } from "./support/planning.ts";
import {
  attachedTo,
  EVERYTHING,
  NAME,
  NO_RESYNC,
  RECORD_TAG,
  tagged,
  tagScenes,
  tagWrites,
  TEAM,
} from "./support/tagging.ts";

const { sandbox, kube, fleet, aws } = await controllerSandbox();
const { tagsOf, once, lacking } = tagScenes(sandbox);

describe("EC2 tags under faults", () => {
  const naming =
    (machines) =>
    ({ ids }) =>
      machines.some(({ instanceId }) => ids.includes(instanceId));

  it("isolates an id that the error names", async () => {
    const machines = await fleet.joinMany(60, { bytes: 0 });
    const bad = machines[17];
    aws.inject({ kind: "invisible", action: "CreateTags", ids: [bad.instanceId] });
    await sandbox.start([], tagged([TEAM], NO_RESYNC));
    await expect.poll(() => lacking(machines, "team")).toEqual([bad]);
    // Each shared call that fails is repeated whole without the id, and is never halved.
    const calls = tagWrites(sandbox);
    const rests = calls
      .filter(({ error, ids }) => error && ids.length > 1)
      .map(({ ids }) => ids.filter((id) => id !== bad.instanceId));
    expect(rests).not.toEqual([]);
    expect(calls.filter(({ error }) => !error).map(({ ids }) => ids)).toEqual(
      expect.arrayContaining(rests),
    );
  });

  it("finds by halving an id that the error does not name, and leaves it to the next resync", async () => {
    const machines = await fleet.joinMany(60, { bytes: 0 });
    const bad = machines[17];
    aws.inject({
      kind: "error",
      action: "CreateTags",
      code: "InvalidParameterValue",
      status: 400,
      when: naming([bad]),
    });
    const { code, stderr } = await once([TEAM]);
    expect([code, stderr]).toEqual([2, expect.stringContaining("EC2 tags were not updated: 1")]);
    expect(lacking(machines, "team")).toEqual([bad]);
    expect(tagWrites(sandbox).filter(({ error }) => error).length).toBeLessThanOrEqual(7);
  });

  it("tags the other zones while one is down, and that one when it is back", async () => {
    const machines = await fleet.joinMany(12, (index) => ({ zone: ZONES[index % 3] }));
    const outage = aws.inject({ kind: "zone", action: "CreateTags", zone: ZONES[0] });
    await sandbox.start([], tagged([TEAM], NO_RESYNC));
    await expect
      .poll(() => lacking(machines, "team"))
      .toEqual(machines.filter(({ spec }) => spec.zone === ZONES[0]));
    outage.lift();
    await expect.poll(() => lacking(machines, "team")).toEqual([]);
  });

  it("tags instances and volumes in one pass although interfaces are denied", async () => {
    const machines = await fleet.joinMany(30, { bytes: 0 });
    aws.inject({
      kind: "unauthorized",
      action: "CreateTags",
      when: ({ ids }) => ids.some((id) => id.startsWith("eni-")),
    });
    expect((await once([{ ...TEAM, resources: EVERYTHING }])).code).toBe(2);
    const ids = machines.flatMap((machine) => [machine.instanceId, ...attachedTo(machine).volumes]);
    expect(ids.filter((id) => !aws.tags(id).team)).toEqual([]);
  });

  it("counts a new instance as tagged only once EC2 has found it", async () => {
    const { instanceId } = await fleet.join();
    aws.inject({ kind: "invisible", action: "CreateTags", ids: [instanceId], times: 2 });
    const program = await sandbox.start([], tagged([TEAM], NO_RESYNC));
    await program.waitForLog("updated EC2 tags");
    const notFound = "InvalidInstanceID.NotFound";
    expect(tagWrites(sandbox).map(({ error }) => error)).toEqual([notFound, notFound, undefined]);
    expect(aws.tags(instanceId)).toMatchObject({ team: "x", [RECORD_TAG]: "v1:team" });
  });

  it("keeps a tag in the record until its deletion has worked", async () => {
    const { instanceId } = await fleet.join();
    await once([NAME, TEAM]);
    const failure = aws.inject({ kind: "error", action: "DeleteTags" });
    await sandbox.start([], tagged([TEAM], NO_RESYNC));
    await expect.poll(() => failure.hits).toBeGreaterThan(1);
    expect(aws.tags(instanceId)[RECORD_TAG]).toBe("v1:Name,team");
    failure.lift();
    await tagsOf(instanceId).toMatchObject({ [RECORD_TAG]: "v1:team" });
    expect(aws.tags(instanceId)).not.toHaveProperty("Name");
  });

  it.each([
    ["CreateTags", "unauthorized"],
    ["CreateTags", "throttle"],
    ["CreateTags", "hang"],
    ["DescribeVolumes", "unauthorized"],
    ["DescribeVolumes", "hang"],
  ])("labels nodes and lifts gates while %s meets the fault %s", async (action, kind) => {
    const fault = aws.inject({ kind, action });
    await fleet.join();
    const rest = { labels: [{ name: "image", value: "instance.ImageId" }] };
    await sandbox.start([], tagged([{ ...TEAM, resources: EVERYTHING }], rest));
    await fault.hit;
    const machine = await fleet.join({ taints: [GATE] });
    await expect.poll(async () => (await kube.node(machine.name)).spec.taints).toBeUndefined();
    expect((await kube.node(machine.name)).metadata.labels.image).toBe(machine.instance.ImageId);

    const [volume] = attachedTo(machine).volumes;
    expect(aws.tags(volume)).toEqual({});
    fault.lift();
    await tagsOf(volume).toHaveProperty("team");
  });
});
