/** Real policies, facts and nodes for tests of the pure planner. */
import type { Instance } from "@aws-sdk/client-ec2";
import { stringify } from "yaml";
import { AwsFailure } from "../../src/aws/failures.ts";
import type { StringMap } from "../../src/base/maps.ts";
import { memoize } from "../../src/base/memoize.ts";
import { compileConfig } from "../../src/config/compile.ts";
import type { Facts } from "../../src/facts/facts.ts";
import { gatherFacts, type Lookups } from "../../src/facts/gather.ts";
import { viewNode, type NodeView } from "../../src/model/node.ts";
import type { Policy } from "../../src/model/policy.ts";
import { DEFAULT_GATE_TAINT, type Taint } from "../../src/model/taints.ts";

export const NOW = Date.parse("2027-01-01T12:00:00Z");
export const GATE: Taint = { key: DEFAULT_GATE_TAINT, effect: "NoSchedule" };
const HOST = "ip-10-0-0-1.ec2.internal";
const ID = "i-0123456789abcdef0";

export async function policyOf(config: object | string): Promise<Policy> {
  const { policy, problems } = await compileConfig(
    typeof config === "string" ? config : stringify(config),
  );
  if (!policy) throw new Error(problems.map(({ message }) => message).join("\n"));
  return policy;
}

const policyOfText = memoize(policyOf);

/** For property tests, which would spend most of their time compiling the same configs again. */
export function sharedPolicyOf(config: object): Promise<Policy> {
  return policyOfText(JSON.stringify(config));
}

export interface NodeParts {
  name?: string;
  labels?: StringMap;
  annotations?: StringMap;
  taints?: Taint[];
  ageSeconds?: number;
  providerID?: string;
  info?: StringMap;
}

export function nodeOf({
  name = HOST,
  labels,
  annotations,
  taints,
  ageSeconds = 3600,
  providerID,
  info,
}: NodeParts = {}): NodeView {
  const creationTimestamp = new Date(NOW - ageSeconds * 1000).toISOString();
  return viewNode({
    metadata: { name, uid: "uid-1", resourceVersion: "1", creationTimestamp, labels, annotations },
    spec: { providerID: providerID ?? `aws:///us-east-1a/${ID}`, taints },
    status: { nodeInfo: info },
  });
}

export interface World {
  instance?: Partial<Instance>;
  tags?: StringMap;
  groupTags?: StringMap;
  /** The items of other sources, by the source's name. */
  items?: Record<string, object | undefined>;
  /** Lookups of these sources get no answer. */
  failing?: readonly string[];
  /** The role may not read these sources. */
  denied?: readonly string[];
  spotDenied?: boolean;
}

export function tagList(map: StringMap): { Key: string; Value: string }[] {
  return Object.entries(map).map(([Key, Value]) => ({ Key, Value }));
}

export function lookupsOf({
  instance,
  tags = {},
  groupTags,
  items,
  failing = [],
  denied = [],
  spotDenied,
}: World = {}): Lookups {
  const all: Record<string, object | undefined> = {
    instance: {
      InstanceId: ID,
      InstanceType: "m6i.2xlarge",
      ImageId: "ami-1",
      SubnetId: "subnet-1",
      PrivateDnsName: HOST,
      Placement: { AvailabilityZone: "us-east-1a" },
      Tags: tagList({ ...tags, ...(groupTags && { "aws:autoscaling:groupName": "workers" }) }),
      ...instance,
    },
    spot: { SpotPrice: "0.1" },
    instanceType: { VCpuInfo: { DefaultVCpus: 8 } },
    autoScalingGroup: { Tags: tagList(groupTags ?? {}) },
    ...items,
  };
  return {
    async get({ name }, _key, _subject, trim) {
      if (failing.includes(name)) throw new Error(`${name} is down`);
      if (denied.includes(name) || (spotDenied && name === "spot"))
        throw new AwsFailure(name, { name: "UnauthorizedOperation" });
      const item = all[name] as never;
      return item && trim(item);
    },
  };
}

export function factsOf(policy: Policy, world?: World): Promise<Facts> {
  return gatherFacts({
    policy,
    lookups: lookupsOf(world),
    subject: { id: ID, zone: "us-east-1a", urgent: false },
    attached: [],
  });
}

export const SPOT: Partial<Instance> = {
  InstanceLifecycle: "spot",
  SpotInstanceRequestId: "sir-1",
};
