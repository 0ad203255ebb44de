/** Every AWS call that the controller can make. The SDK's retries are off: callers back off instead. */
import type { AutoScalingClient } from "@aws-sdk/client-auto-scaling";
import {
  CreateTagsCommand,
  DeleteTagsCommand,
  DescribeInstancesCommand,
  DescribeInstanceTypesCommand,
  DescribeNetworkInterfacesCommand,
  DescribeSpotInstanceRequestsCommand,
  DescribeVolumesCommand,
  EC2Client,
  type _InstanceType,
  type Instance,
  type InstanceTypeInfo,
  type SpotInstanceRequest,
  type Tag,
} from "@aws-sdk/client-ec2";
import type { Meter } from "../base/meter.ts";
import type { TagList } from "../facts/facts.ts";
import { clientConfig } from "./clients.ts";
import { AwsFailure } from "./failures.ts";

const MAX_PAGES = 200;
// The most that DescribeVolumes gives. The other calls allow 1,000.
const PAGE_SIZE = 500;

/** DeleteTags with no tags erases every tag, so no such call can be typed. */
export type NonEmpty<Item> = readonly [Item, ...Item[]];

/** Waits until the budget allows one more request. */
export type Turn = () => Promise<void>;

export interface AwsObserver {
  meter?: Meter;
  onResult?(action: string, failure: AwsFailure | undefined): void;
}

export class RegionApi {
  readonly #region: string | undefined;
  readonly #observer: AwsObserver;
  readonly #ec2: EC2Client;
  #autoScaling: AutoScalingClient | undefined;

  constructor(region: string | undefined, observer: AwsObserver) {
    this.#region = region;
    this.#observer = observer;
    this.#ec2 = new EC2Client({ ...clientConfig(region), maxAttempts: 1 });
  }

  /** By filter, since one unknown id among `InstanceIds` would fail the whole call. */
  async instances(ids: NonEmpty<string>, turn: Turn): Promise<Map<string, Instance>> {
    const input = { ...byFilter("instance-id", ids), IncludeManagedResources: true };
    const pages = await this.#pages("DescribeInstances", turn, (NextToken) =>
      this.#ec2.send(new DescribeInstancesCommand({ ...input, NextToken })),
    );
    const found = pages.flatMap(({ Reservations = [] }) =>
      Reservations.flatMap(({ Instances = [] }) => Instances),
    );
    return new Map(found.map((instance) => [instance.InstanceId ?? "", instance]));
  }

  async spotRequests(
    instanceIds: NonEmpty<string>,
    turn: Turn,
  ): Promise<Map<string, SpotInstanceRequest>> {
    const pages = await this.#pages("DescribeSpotInstanceRequests", turn, (NextToken) =>
      this.#ec2.send(
        new DescribeSpotInstanceRequestsCommand({
          ...byFilter("instance-id", instanceIds),
          NextToken,
        }),
      ),
    );
    const found = pages.flatMap(({ SpotInstanceRequests = [] }) => SpotInstanceRequests);
    return new Map(found.map((request) => [request.InstanceId ?? "", request]));
  }

  async instanceTypes(names: NonEmpty<string>, turn: Turn): Promise<Map<string, InstanceTypeInfo>> {
    const pages = await this.#pages("DescribeInstanceTypes", turn, (NextToken) =>
      this.#ec2.send(
        new DescribeInstanceTypesCommand({
          InstanceTypes: [...names] as _InstanceType[],
          NextToken,
        }),
      ),
    );
    const found = pages.flatMap(({ InstanceTypes = [] }) => InstanceTypes);
    return new Map(found.map((info) => [info.InstanceType ?? "", info]));
  }

  async volumeTags(ids: NonEmpty<string>, turn: Turn): Promise<Map<string, TagList>> {
    const input = { ...byFilter("volume-id", ids), IncludeManagedResources: true };
    const pages = await this.#pages("DescribeVolumes", turn, (NextToken) =>
      this.#ec2.send(new DescribeVolumesCommand({ ...input, NextToken })),
    );
    return new Map(
      pages.flatMap(({ Volumes = [] }) =>
        Volumes.map(({ VolumeId = "", Tags = [] }) => [VolumeId, Tags]),
      ),
    );
  }

  async interfaceTags(ids: NonEmpty<string>, turn: Turn): Promise<Map<string, TagList>> {
    const input = { ...byFilter("network-interface-id", ids), IncludeManagedResources: true };
    const pages = await this.#pages("DescribeNetworkInterfaces", turn, (NextToken) =>
      this.#ec2.send(new DescribeNetworkInterfacesCommand({ ...input, NextToken })),
    );
    const found = pages.flatMap(({ NetworkInterfaces = [] }) => NetworkInterfaces);
    return new Map(
      found.map(({ NetworkInterfaceId = "", TagSet = [] }) => [NetworkInterfaceId, TagSet]),
    );
  }

  async groupTags(names: NonEmpty<string>, turn: Turn): Promise<Map<string, TagList>> {
    const sdk = await import("./auto-scaling.ts");
    const client = (this.#autoScaling ??= new sdk.AutoScalingClient({
      ...clientConfig(this.#region),
      maxAttempts: 1,
    }));
    const input = { AutoScalingGroupNames: [...names], IncludeInstances: false };
    const pages = await this.#pages("DescribeAutoScalingGroups", turn, (NextToken) =>
      client.send(new sdk.DescribeAutoScalingGroupsCommand({ ...input, NextToken })),
    );
    const found = pages.flatMap(({ AutoScalingGroups = [] }) => AutoScalingGroups);
    return new Map(
      found.map(({ AutoScalingGroupName = "", Tags = [] }) => [AutoScalingGroupName, Tags]),
    );
  }

  async createTags(ids: NonEmpty<string>, tags: NonEmpty<Tag>): Promise<void> {
    await this.#call("CreateTags", () =>
      this.#ec2.send(new CreateTagsCommand({ Resources: [...ids], Tags: [...tags] })),
    );
  }

  async deleteTags(ids: NonEmpty<string>, [first, ...rest]: NonEmpty<Tag>): Promise<void> {
    const Tags = [first, ...rest].map(({ Key }) => ({ Key }));
    await this.#call("DeleteTags", () =>
      this.#ec2.send(new DeleteTagsCommand({ Resources: [...ids], Tags })),
    );
  }

  /** An empty page can still carry a token. */
  async #pages<Page extends { NextToken?: string }>(
    action: string,
    turn: Turn,
    send: (token: string | undefined) => Promise<Page>,
  ): Promise<Page[]> {
    const pages: Page[] = [];
    do {
      if (pages.length === MAX_PAGES)
        throw new AwsFailure(action, new Error(`the answer ran past ${MAX_PAGES} pages`));
      if (pages.length > 0) await turn();
      pages.push(await this.#call(action, () => send(pages.at(-1)?.NextToken)));
    } while (pages.at(-1)?.NextToken);
    return pages;
  }

  async #call<Result>(action: string, send: () => Promise<Result>): Promise<Result> {
    const service = action === "DescribeAutoScalingGroups" ? "autoscaling" : "ec2";
    const { meter } = this.#observer;
    try {
      const result = await send();
      meter?.apiCall(service, action, "ok");
      this.#observer.onResult?.(action, undefined);
      return result;
    } catch (error) {
      const failure = new AwsFailure(action, error);
      meter?.apiCall(
        service,
        action,
        failure.kind === "throttled" || failure.kind === "denied" ? failure.kind : "error",
      );
      this.#observer.onResult?.(action, failure);
      throw failure;
    }
  }
}

/** Ids reach this only from a strict pattern or from EC2 itself, so none holds a wildcard. */
function byFilter(
  Name: string,
  ids: NonEmpty<string>,
): { Filters: { Name: string; Values: string[] }[]; MaxResults: number } {
  return { Filters: [{ Name, Values: [...ids] }], MaxResults: PAGE_SIZE };
}
