import { afterAll, beforeEach, describe, expect, it, onTestFinished } from "vitest";
import { bindPolicy, NODES, startSandbox, unbindPolicy } from "../sandbox/index.ts";

const sandbox = await startSandbox();
const { kube, fleet, aws, proxy } = sandbox;
beforeEach(() => sandbox.reset());
afterAll(() => sandbox.stop());

describe("explain", () => {
  it("finds a node by its instance's id, and reads no other node's facts", async () => {
    const [{ name, instanceId }] = await fleet.joinMany(5);
    const custom = await fleet.join({ name: "custom" });
    const { stdout } = await sandbox.run(["explain", instanceId]);
    expect(stdout.split("\n")[0]).toBe(
      `${name} (${instanceId}) is pending: the controller has changes to make.`,
    );
    expect(
      proxy
        .matching({ resource: "nodes", verb: "list" })
        .filter(({ path }) => !path.includes("limit=1")),
    ).toEqual([]);
    expect(JSON.stringify(aws.calls)).not.toContain(custom.instanceId);
    expect((await sandbox.run(["explain", custom.instanceId])).stdout).toMatch(/^custom /);
  });

  it("finds a node by its instance's id in any region, without listing the fleet", async () => {
    const zones = ["us-east-1a", "eu-west-1a", "ap-south-1a"];
    for (const { name, instanceId } of await Promise.all(
      zones.map((zone) => fleet.join({ zone })),
    )) {
      const { stdout } = await sandbox.run(["explain", instanceId]);
      expect(stdout.split(" ")[0]).toBe(name);
    }
    const lists = proxy.matching({ resource: "nodes", verb: "list" });
    expect(lists.filter(({ path }) => !path.endsWith("limit=1"))).toEqual([]);
  });

  it("finds a pin's holder in the API server's cache, without listing the fleet", async () => {
    const holder = await fleet.join({ labels: { "example.com/db": "true" } });
    const { name } = await fleet.join();
    const config = { pins: [{ name: "example.com/db" }] };
    const { stdout } = await sandbox.run(["explain", name], { config });
    expect(stdout).toContain(`it is held by ${holder.name}`);
    expect(proxy.matching({ resource: "nodes", verb: "list" }).map(({ path }) => path)).toEqual([
      expect.stringMatching(/labelSelector=example.com%2Fdb&.*resourceVersion=0/),
    ]);
  });

  it("gives the API server's own message where it would refuse the patch, as status does", async () => {
    const { name } = await fleet.join();
    await bindPolicy(kube, {
      name: "ban",
      operation: "UPDATE",
      resource: "nodes",
      expression: '!("banned" in object.metadata.labels)',
      message: "not here",
    });
    onTestFinished(() => unbindPolicy(kube, "ban"));
    const probe = { metadata: { labels: { banned: "x" } } };
    await expect
      .poll(() => kube.patch(`${NODES}/${name}?dryRun=All`, probe).catch(String))
      .toContain("not here");

    const options = { config: { labels: [{ name: "banned" }] } };
    const { stdout } = await sandbox.run(["explain", name], options);
    expect(stdout).toMatch(/^.* is failing: .*\n.*not here.*\[write-refused\]\n/);
    expect((await sandbox.run(["status"], options)).stdout).toMatch(/1 failing[^]*not here/);

    const before = await kube.node(name);
    expect((await sandbox.run(["explain", name])).stdout).toContain("is pending");
    expect(await kube.node(name)).toEqual(before);
  });
});
