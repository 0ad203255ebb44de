import { DescribeTagsCommand, EC2Client, RunInstancesCommand } from "@aws-sdk/client-ec2";
import { expect, it, onTestFinished } from "vitest";
import { tagList, tagRecord } from "../sandbox/aws/account.ts";
import { clientConfig, hasTools, nodeFor, startMoto, startSandbox } from "../sandbox/index.ts";
import { attachedTo, EVERYTHING, NAME, RECORD_TAG, tagged, TEAM } from "./support/tagging.ts";

it.skipIf(!(await hasTools("moto_server")))(
  "names moto's instances, spares a foreign Name, and removes only its own tags",
  async () => {
    const [sandbox, moto] = await Promise.all([startSandbox(), startMoto()]);
    onTestFinished(async () => {
      await Promise.all([sandbox.stop(), moto.stop()]);
    });
    const ec2 = new EC2Client(clientConfig(moto.endpoint));
    const eks = { "eks:cluster-name": "prod", "eks:nodegroup-name": "workers" };
    const join = async (tags = {}) => {
      const { Instances } = await ec2.send(
        new RunInstancesCommand({
          ImageId: "ami-12c6146b",
          MinCount: 1,
          MaxCount: 1,
          TagSpecifications: [{ ResourceType: "instance", Tags: tagList({ ...eks, ...tags }) }],
        }),
      );
      await sandbox.fleet.register({ manifest: nodeFor(Instances[0]) });
      return Instances[0];
    };
    const tagsOf = (id) =>
      expect.poll(
        async () => {
          const Filters = [{ Name: "resource-id", Values: [id] }];
          return tagRecord((await ec2.send(new DescribeTagsCommand({ Filters }))).Tags);
        },
        { interval: 250, timeout: 60_000 },
      );

    const [running, pet] = [await join(), await join({ Name: "pet" })];
    const rules = [NAME, { ...TEAM, resources: EVERYTHING }];
    const program = await sandbox.start([], {
      ...tagged(rules, { resync_interval: "5m" }),
      awsEndpoint: moto.endpoint,
    });
    const named = { ...eks, Name: "prod-workers", team: "x", [RECORD_TAG]: "v1:Name,team" };
    const team = { team: "x", [RECORD_TAG]: "v1:team" };
    await tagsOf(running.InstanceId).toEqual(named);
    await tagsOf(pet.InstanceId).toEqual({ ...eks, Name: "pet", ...team });
    const later = await join();
    await tagsOf(later.InstanceId).toEqual(named);
    const { volumes, interfaces } = attachedTo({ instance: running });
    const attached = [volumes[0], interfaces[0]];
    for (const id of attached) await tagsOf(id).toEqual(team);

    program.writeConfig({ resync_interval: "5m", safety: { max_disrupted: "100%" } });
    for (const { InstanceId } of [running, later]) await tagsOf(InstanceId).toEqual(eks);
    await tagsOf(pet.InstanceId).toEqual({ ...eks, Name: "pet" });
    for (const id of attached) await tagsOf(id).toEqual({});
  },
  240_000,
);
