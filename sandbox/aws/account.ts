import type { AutoScalingGroup } from "@aws-sdk/client-auto-scaling";
import type {
  Image,
  Instance,
  InstanceTypeInfo,
  NetworkInterface,
  SpotInstanceRequest,
  Subnet,
  Tag,
  Volume,
} from "@aws-sdk/client-ec2";
import type { Nodegroup } from "@aws-sdk/client-eks";
import { instanceTypes } from "./instance-types.ts";

export const ACCOUNT_ID = "111122223333";

/** A null value deletes the tag. */
export type TagChanges = Record<string, string | null>;

/**
 * What the simulator knows, by id, in the SDK's shapes. Edit any of it in place.
 * A resource is in the region of its zone.
 */
export class Account {
  readonly instances = new Map<string, Instance>();
  readonly spotRequests = new Map<string, SpotInstanceRequest>();
  readonly volumes = new Map<string, Volume>();
  readonly networkInterfaces = new Map<string, NetworkInterface>();
  readonly groups = new Map<string, AutoScalingGroup>();
  readonly subnets = new Map<string, Subnet>();
  readonly images = new Map<string, Image>();
  /** EKS's managed node groups, by name. */
  readonly nodeGroups = new Map<string, Nodegroup>();
  instanceTypes: Map<string, InstanceTypeInfo> = instanceTypes();

  /** The tags of an EC2 resource by id, or of an Auto Scaling group by name. */
  tags(id: string): Record<string, string> {
    const owner = this.tagOwner(id);
    return tagRecord(owner.Tags ?? owner.TagSet);
  }

  /** Edits tags as another party would, free of limits and unlogged. */
  setTags(id: string, changes: TagChanges): void {
    const list = tagList({ ...this.tags(id), ...changes });
    const group = this.groups.get(id);
    if (group) {
      const origin = {
        ResourceId: id,
        ResourceType: "auto-scaling-group",
        PropagateAtLaunch: true,
      };
      group.Tags = list.map((tag) => ({ ...origin, ...tag }));
    } else {
      this.tagOwner(id)[this.networkInterfaces.has(id) ? "TagSet" : "Tags"] = list;
    }
  }

  protected clear(): void {
    const { instances, spotRequests, volumes, networkInterfaces, groups } = this;
    for (const map of [instances, spotRequests, volumes, networkInterfaces, groups]) map.clear();
    for (const map of [this.subnets, this.images, this.nodeGroups]) map.clear();
    this.instanceTypes = instanceTypes();
  }

  private tagOwner(id: string): { Tags?: Tag[]; TagSet?: Tag[] } {
    const owner =
      this.instances.get(id) ??
      this.volumes.get(id) ??
      this.networkInterfaces.get(id) ??
      this.subnets.get(id) ??
      this.images.get(id) ??
      this.groups.get(id);
    if (!owner) throw new Error(`The simulator has no resource or group named ${id}`);
    return owner;
  }
}

export function tagList(tags: TagChanges): Tag[] {
  return Object.entries(tags).flatMap(([Key, Value]) => (Value === null ? [] : { Key, Value }));
}

export function tagRecord(tags: Tag[] = []): Record<string, string> {
  return Object.fromEntries(tags.map(({ Key = "", Value = "" }) => [Key, Value]));
}

/** Everything through the first number, which also fits Local and Wavelength Zones. */
export function regionOf(zone: string): string {
  return /^\D+\d+/.exec(zone)?.[0] ?? zone;
}
