import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, expect, it } from "vitest";
import { stringify } from "yaml";
import { Account } from "../sandbox/aws/account.ts";
import { launchInstance } from "../sandbox/index.ts";
import { nodeOf, policyOf } from "./support/planning.ts";
import { messageOf } from "../src/base/errors.ts";
import { readFacts } from "../src/facts/read.ts";
import { SOURCES } from "../src/facts/sources/index.ts";
import { readAwsSnapshot } from "../src/cli/inputs/aws-snapshot.ts";

const directory = mkdtempSync(join(tmpdir(), "snapshot-"));
afterAll(() => rmSync(directory, { recursive: true }));

const account = new Account();
const instance = launchInstance(account, { spot: true });
const all = (map) => [...map.values()];
const OUTPUTS = {
  instance: { Reservations: [{ Instances: [instance] }] },
  spot: { SpotInstanceRequests: all(account.spotRequests) },
  instanceType: { InstanceTypes: all(account.instanceTypes) },
  subnet: { Subnets: all(account.subnets) },
  image: { Images: all(account.images) },
  nodeGroup: { nodegroup: account.nodeGroups.get("workers") },
  autoScalingGroup: { AutoScalingGroups: all(account.groups) },
  volumes: { Volumes: all(account.volumes) },
  network_interfaces: { NetworkInterfaces: all(account.networkInterfaces) },
};
const policy = await policyOf({
  annotations: [
    "instance.LaunchTime",
    "spot.SpotPrice",
    "instanceType.VCpuInfo.DefaultVCpus",
    'subnet.tags["Tier"]',
    "image.Name",
    "nodeGroup.createdAt",
  ].map((expr, index) => ({ name: `a${index}`, expr })),
  from_tags: { lists: true, group_tags: true },
  ec2_tags: [{ name: "team", resources: ["volumes", "network_interfaces"] }],
});

async function factsIn(outputs: object, print: (data) => string = JSON.stringify) {
  const paths = Object.entries(outputs).map(([name, output]) => {
    writeFileSync(join(directory, name), print(JSON.parse(JSON.stringify(output))));
    return join(directory, name);
  });
  const node = nodeOf({ providerID: `aws:///us-east-1a/${instance.InstanceId}` });
  return readFacts(policy, await readAwsSnapshot(paths), node);
}
const whole = await factsIn(OUTPUTS);

it("gives every source", () => {
  expect(Object.keys(OUTPUTS)).toEqual(SOURCES.map(({ name }) => name));
  expect(Object.values(whole.related).map(({ state }) => state)).toEqual(Array(6).fill("known"));
  expect([whole.error, whole.attached.volumes.length]).toEqual([undefined, 1]);
});

it.each<[string, (data) => string]>([
  ["YAML", (data) => stringify(data)],
  ["a BOM and CRLF", (data) => `\uFEFF${JSON.stringify(data, null, 4).replaceAll("\n", "\r\n")}`],
  ["the lists that --query prints", (data) => JSON.stringify(Object.values(data).flat())],
])("reads %s", async (_, print) => {
  expect(await factsIn(OUTPUTS, print)).toEqual(whole);
});

it("takes a null for an absent field", async () => {
  const given = (fields) => factsIn({ ...OUTPUTS, instance: [{ ...instance, ...fields }] });
  const absent = await given({ InstanceLifecycle: undefined, BlockDeviceMappings: undefined });
  expect(await given({ InstanceLifecycle: null, BlockDeviceMappings: null })).toEqual(absent);
});

it.each([
  ["Reservations[].Instances[]", [instance]],
  ["Reservations[].Instances", [[instance]]],
])("reads --query '%s', in JSON and YAML", async (_, output) => {
  expect(await factsIn({ ...OUTPUTS, instance: output })).toEqual(whole);
  expect(await factsIn({ ...OUTPUTS, instance: output }, (data) => stringify(data))).toEqual(whole);
});

it.each(SOURCES)("names the command whose output is missing: $name", async ({ name, command }) => {
  const others = Object.entries(OUTPUTS).filter(([source]) => source !== name);
  const { error } = await factsIn(Object.fromEntries(others));
  expect(messageOf(error)).toContain(command);
});

it("takes an image that describe-images left out for deregistered", async () => {
  const { error, related } = await factsIn({ ...OUTPUTS, image: { Images: [] } });
  expect([error, related.image]).toMatchObject([undefined, { why: { reason: "not-found" } }]);
});

it.each([
  [{ items: [] }, "it has no Reservations"],
  [[instance.InstanceId], "expected a map or a list of maps"],
  [[{ Type: "m5.large" }], "--query must keep whole items"],
  [[{ ...instance, Tags: "none" }], "is not the output of"],
])("refuses what is no snapshot (%#)", async (output, message) => {
  await expect(factsIn({ instance: output })).rejects.toThrow(message);
});
