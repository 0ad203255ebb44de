/** Real policies, facts and nodes for tests of the pure planner. */
import type { Instance } from "@aws-sdk/client-ec2";
import { stringify } from "yaml";
import type { StringMap } from "../../src/base/maps.ts";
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

export interface NodeParts {
  name?: string;
  labels?: StringMap;
  annotations?: StringMap;
  taints?: Taint[];
  ageSeconds?: number;
  providerID?: string;
}

export function nodeOf({
  name = HOST,
  labels,
  annotations,
  taints,
  ageSeconds = 3600,
  providerID,
}: NodeParts = {}): NodeView {
  const creationTimestamp = new Date(NOW - ageSeconds * 1000).toISOString();
  return viewNode({
    metadata: { name, uid: "uid-1", resourceVersion: "1", creationTimestamp, labels, annotations },
    spec: { providerID: providerID ?? `aws:///us-east-1a/${ID}`, taints },
  });
}

export interface World {
  instance?: Partial<Instance>;
  tags?: StringMap;
  groupTags?: StringMap;
  /** These lookups get no answer. */
  failing?: readonly (keyof Lookups)[];
  spotDenied?: boolean;
}

export function factsOf(
  policy: Policy,
  { instance, tags = {}, groupTags, failing = [], spotDenied }: World = {},
): Promise<Facts> {
  const list = (map: StringMap): { Key: string; Value: string }[] =>
    Object.entries(map).map(([Key, Value]) => ({ Key, Value }));
  const answer =
    <Value>(lookup: keyof Lookups, value: Value) =>
    async (): Promise<Value> => {
      if (failing.includes(lookup)) throw new Error(`${lookup} is down`);
      return value;
    };
  const lookups: Lookups = {
    instance: answer("instance", {
      InstanceId: ID,
      InstanceType: "m6i.2xlarge",
      ImageId: "ami-1",
      PrivateDnsName: HOST,
      Placement: { AvailabilityZone: "us-east-1a" },
      Tags: list({ ...tags, ...(groupTags && { "aws:autoscaling:groupName": "workers" }) }),
      ...instance,
    }),
    spotRequest: answer("spotRequest", spotDenied ? "denied" : { SpotPrice: "0.1" }),
    instanceType: answer("instanceType", { VCpuInfo: { DefaultVCpus: 8 } }),
    groupTags: answer("groupTags", list(groupTags ?? {})),
    attachedTags: answer("attachedTags", []),
  };
  return gatherFacts({
    policy,
    lookups,
    subject: { id: ID, zone: "us-east-1a", urgent: false },
    attached: [],
  });
}

export const SPOT: Partial<Instance> = {
  InstanceLifecycle: "spot",
  SpotInstanceRequestId: "sir-1",
};
