import { createServer, request } from "node:http";
import { text } from "node:stream/consumers";
import { EC2 } from "@aws-sdk/client-ec2";
import { EKS } from "@aws-sdk/client-eks";
import { afterAll, beforeAll, beforeEach, describe, expect, it, vi } from "vitest";
import * as sandbox from "../../sandbox/index.ts";
import { listen, LOOPBACK, shutDown } from "../../sandbox/loopback.ts";
import { FakeClock } from "../../test/support/fake-clock.ts";
import { nodeOf, NOW, policyOf, tagList } from "../../test/support/planning.ts";
import { readFacts } from "../facts/read.ts";
import { SOURCES } from "../facts/sources/index.ts";
import { planNode } from "../plan/node.ts";
import { Aws, withRetries } from "./lookups.ts";
import { KNOWN_REGIONS, Regions } from "./regions.ts";
import { createCommand } from "./sdk/index.ts";

const simulator = await sandbox.AwsSimulator.start();
const useEndpoint = (endpoint) => {
  for (const [name, value] of Object.entries(sandbox.awsEnvironment(endpoint)))
    vi.stubEnv(name, value);
};
beforeEach(() => {
  simulator.reset();
  useEndpoint(simulator.endpoint);
});
afterAll(() => simulator.stop());

const READERS = {
  subnet: { action: "DescribeSubnets", expr: 'subnet.tags["Tier"]' },
  image: { action: "DescribeImages", expr: "image.Name" },
  nodeGroup: { action: "DescribeNodegroup", expr: 'nodeGroup.tags["Owner"]' },
};
const VALUES = { subnet: "pods", image: "golden-v1", nodeGroup: "ada" };
const policy = await policyOf({
  labels: Object.entries(READERS).map(([name, { expr }]) => ({ name, expr })),
});

/** What each rule makes of an instance: its value, or the reason why it has none. */
async function read(lookups, id, zone = "us-east-1a") {
  const node = nodeOf({ providerID: `aws:///${zone}/${id}` });
  const facts = await readFacts(policy, lookups, node);
  const outcomes = planNode(policy, node, facts, NOW)
    .proposals.filter(({ key }) => key in READERS)
    .map(({ key, outcome }) => [key, outcome["value"] ?? outcome["reason"]]);
  return { ...Object.fromEntries(outcomes), gap: facts.gap?.reason };
}

function launch(spec = {}) {
  const { InstanceId, SubnetId, ImageId } = sandbox.launchInstance(simulator, spec);
  simulator.setTags(SubnetId, { Tier: VALUES.subnet });
  simulator.images.get(ImageId).Name = VALUES.image;
  for (const group of simulator.nodeGroups.values()) group.tags = { Owner: VALUES.nodeGroup };
  return InstanceId;
}

/** `launch` gives an instance's id and, for each source, a way to delete the instance's item. */
function describeSources(launchOne) {
  describe.each(Object.entries(READERS))("%s", (source, { action }) => {
    it("survives a throttle, is asked once when denied, and is unknown when missing", async () => {
      const { id, remove } = await launchOne();
      const aws = new Aws();
      const lookups = withRetries(aws);
      const throttle = simulator.inject({ kind: "throttle", action, times: 1 });
      expect([await read(lookups, id), throttle.hits]).toEqual([VALUES, 1]);

      aws.forget();
      const denial = simulator.inject({ kind: "unauthorized", action });
      const denied = { ...VALUES, [source]: "source-denied" };
      expect([await read(lookups, id), await read(lookups, id)]).toEqual([denied, denied]);
      expect(denial.hits).toBe(1);

      denial.lift();
      aws.forget();
      await remove[source]();
      expect(await read(lookups, id)).toEqual({
        ...VALUES,
        [source]: "not-found",
        gap: source === "subnet" ? "not-found" : undefined,
      });
    });
  });
}

describe("in the simulator", () => {
  describeSources(async () => ({
    id: launch(),
    remove: {
      subnet: () => simulator.subnets.clear(),
      image: () => simulator.images.clear(),
      nodeGroup: () => simulator.nodeGroups.clear(),
    },
  }));

  it("shares each item between its nodes until the next resync, a missing image too", async () => {
    const aws = new Aws();
    const ids = Array.from({ length: 30 }, (_, index) => launch({ nodeGroup: `g${index % 2}` }));
    simulator.images.clear();
    const counts = () =>
      Object.values(READERS).map(({ action }) => simulator.callsTo(action).length);
    await Promise.all(ids.map((id) => read(aws, id)));
    await read(aws, ids[0]);
    expect(counts()).toEqual([1, 1, 2]);
    aws.forget();
    await read(aws, ids[0]);
    expect(counts()).toEqual([2, 2, 3]);
  });

  it("finds an image that is deprecated and disabled", async () => {
    const id = launch();
    for (const image of simulator.images.values())
      Object.assign(image, { State: "disabled", DeprecationTime: "2020-01-01T00:00:00Z" });
    expect(await read(new Aws(), id)).toEqual(VALUES);
  });

  it("does not let one denied node group stand for the others", async () => {
    const [theirs, ours] = [launch({ nodeGroup: "theirs" }), launch()];
    simulator.inject({
      kind: "unauthorized",
      when: (call) => call.params.nodegroupName === "theirs",
    });
    const aws = new Aws();
    expect((await read(aws, theirs)).nodeGroup).toBe("source-denied");
    expect(await read(aws, ours)).toEqual(VALUES);
  });

  it.each(["UnknownParameter", "InvalidParameterValue"])(
    "asks again without IncludeManagedResources after %s",
    async (code) => {
      const instance = simulator.instances.get(launch());
      simulator.handle("DescribeInstances", ({ IncludeManagedResources }) => {
        if (IncludeManagedResources === undefined)
          return { Reservations: [{ Instances: [instance] }] };
        throw new sandbox.AwsError(code, "The parameter IncludeManagedResources is not recognized");
      });
      const aws = new Aws();
      for (let pass = 0; pass < 2; pass++)
        expect(await read(aws, instance.InstanceId)).toEqual(VALUES);
      const errors = simulator.callsTo("DescribeInstances").map(({ error }) => error);
      expect(errors).toEqual([code, undefined, undefined]);
    },
  );

  it("calls few of a thousand invented regions, and serves real ones meanwhile", async () => {
    const aws = new Aws();
    const letters = (n) => String(n).replace(/\d/g, (digit) => "abcdefghij"[digit]);
    const invented = Array.from({ length: 1000 }, (_, n) =>
      read(aws, "i-1", `xx-${letters(n)}-1a`),
    );
    expect(await read(aws, launch({ zone: "eu-west-1a" }), "eu-west-1a")).toEqual(VALUES);
    await Promise.all(invented);
    expect(simulator.calls.filter(({ region }) => region.startsWith("xx-"))).toHaveLength(4);
  });

  it("does not spend a call on each invented zone when EC2 fails", async () => {
    simulator.inject({ kind: "error" });
    const aws = new Aws();
    await Promise.all(
      Array.from({ length: 100 }, (_, n) => read(aws, `i-${n}`, `us-east-1-x${n}`)),
    );
    expect(simulator.calls).toHaveLength(1);
  });
});

describe.skipIf(!(await sandbox.hasTools("moto_server")))("in moto", () => {
  let moto, ec2, eks, endpoint;
  let serial = 0;
  /** moto cannot throttle, so the simulator sees each call first, and answers those that a fault takes. */
  const relay = createServer((incoming, response) => {
    const send = (origin, body): Promise<any> =>
      new Promise((resolve) => {
        const { method, headers, url } = incoming;
        request(origin + url, { method, headers }, resolve).end(body);
      });
    void text(incoming).then(async (body) => {
      let reply = await send(simulator.endpoint, body);
      if (![403, 429, 503].includes(reply.statusCode)) {
        reply.resume();
        reply = await send(moto.endpoint, body);
      }
      reply.pipe(response.writeHead(reply.statusCode, reply.headers));
    });
  });
  beforeAll(async () => {
    moto = await sandbox.startMoto();
    endpoint = `http://${LOOPBACK}:${await listen(relay)}`;
    ec2 = new EC2(sandbox.clientConfig(moto.endpoint));
    eks = new EKS(sandbox.clientConfig(moto.endpoint));
    await eks.createCluster({
      name: "prod",
      roleArn: "arn:aws:iam::123456789012:role/a",
      resourcesVpcConfig: {},
    });
  }, 120_000);
  beforeEach(() => useEndpoint(endpoint));
  afterAll(() => Promise.all([shutDown(relay), moto?.stop()]));

  describeSources(async () => {
    const tagged = (ResourceType, tags) => [{ ResourceType, Tags: tagList(tags) }];
    const { Vpc } = await ec2.createVpc({ CidrBlock: "10.0.0.0/16" });
    const { SubnetId } = (
      await ec2.createSubnet({
        VpcId: Vpc.VpcId,
        CidrBlock: "10.0.0.0/24",
        TagSpecifications: tagged("subnet", { Tier: VALUES.subnet }),
      })
    ).Subnet;
    const { ImageId } = await ec2.registerImage({ Name: VALUES.image });
    const group = { clusterName: "prod", nodegroupName: `web${serial++}` };
    await eks.createNodegroup({
      ...group,
      subnets: [SubnetId],
      nodeRole: "arn:aws:iam::123456789012:role/a",
      tags: { Owner: VALUES.nodeGroup },
    });
    const { Instances } = await ec2.runInstances({
      ImageId,
      SubnetId,
      MinCount: 1,
      MaxCount: 1,
      TagSpecifications: tagged("instance", {
        "eks:cluster-name": "prod",
        "eks:nodegroup-name": group.nodegroupName,
      }),
    });
    const remove = {
      subnet: () => ec2.deleteSubnet({ SubnetId }),
      image: () => ec2.deregisterImage({ ImageId }),
      nodeGroup: () => eks.deleteNodegroup(group),
    };
    return { id: Instances[0].InstanceId, remove };
  });
});

it.each(SOURCES)("bundles the SDK's command for $action", async ({ action, ...source }) => {
  const input = source.request(["a/b"]);
  expect(await createCommand(action, input)).toMatchObject({ input });
});

describe("regions", () => {
  it("knows those of the SDK", async () => {
    const path = "@aws-sdk/core/dist-es/submodules/client/util-endpoints/lib/aws/partitions.js";
    const { partitionsInfo } = await import(
      new URL(`../../node_modules/${path}`, import.meta.url).href
    );
    const names = partitionsInfo.partitions.flatMap(({ regions }) => Object.keys(regions));
    expect(KNOWN_REGIONS).toEqual(new Set(names.filter((name) => !name.endsWith("-global"))));
  });

  it("frees an unknown region that finds nothing, and keeps one that is real or configured", async () => {
    const clock = new FakeClock();
    const closed = [];
    const regions = new Regions((name) => ({ close: () => closed.push(name) }), clock);
    for (const name of ["new", "a", "b", "c"]) regions.get(name);
    expect(() => regions.get("d")).toThrow("AWS_REGION");
    vi.stubEnv("AWS_REGION", "configured");
    regions.get("configured");
    regions.confirm("new");
    await clock.advance(60_000);
    regions.get("d");
    expect([closed, [...regions.all()].length]).toEqual([["a", "b", "c"], 3]);
  });
});
