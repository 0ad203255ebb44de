/** The soak's config, and what it should lead to, worked out without any of the product's code. */
import type { Machine, Taint } from "../sandbox/index.ts";
import { GATE } from "../test/support/webhook.ts";

/** `label KEY`, `annotation KEY` and `taint KEY:EFFECT` on a node, or an AWS resource's tags. */
export type State = Record<string, string>;

export interface NodeLike {
  metadata: { name: string; creationTimestamp?: string; labels?: State; annotations?: State };
  spec: { taints?: Taint[] };
}

export const RESYNC_SECONDS = 3;
export const ZONES = ["us-east-1a", "us-east-1b", "us-east-1c"];
export const ZONE_LABEL = "topology.kubernetes.io/zone";
export const CLAIM = { name: "data", zone: "us-east-1b" };
export const DATABASE_PIN = "pin.example.com/database";
export const PIN_COUNTS = { [DATABASE_PIN]: 1, "pin.example.com/canary": 3 };
export const TIER_TAG = "soak/label/tier";
export const UNMANAGED_LABEL = "other.example.com/unmanaged";
export const SUFFIX_LABEL = "other.example.com/suffix";
export const IMAGE_LABEL = "soak.example.com/image";
export const EXTRA_LABEL = "soak.example.com/extra";
/** These two keys have no approval, so the brake must hold a mistake in either. */
export const GUARDED_LABEL = "guarded.example.com/zone";
export const GUARDED_TAINT = "guarded.example.com/evict";
export const HISTORY = "eks-node-labeler/history";
export const GATE_ID = `taint ${GATE.key}:${GATE.effect}`;
export const RECORD_TAG = "eks-node-labeler:managed";
/** Where the other writer lists its own keys, in the same write that changes them. */
export const LEDGER = "other.example.com/ledger";

const WRITTEN_BY_RULES =
  /^\w+ ((soak|guarded)\.example\.com\/|eks\.amazonaws\.com\/capacityType|node-role\.|k8s\.amazonaws\.com\/eniConfig)/;
const BOOKKEEPING =
  /^\w+ (pin\.example\.com\/|eks-node-labeler\/(managed|history)|other\.example\.com\/ledger)/;

export const MISTAKES = ["label dropped", "label changed", "every node evicted"] as const;

/** What changes for many nodes at once: some things in the config, and a tag on each group. */
export interface Settings {
  release: string;
  hasExtras: boolean;
  tiers: State;
  mistake?: (typeof MISTAKES)[number];
  /** An operator has approved the guarded keys too. */
  approvesAll?: boolean;
}

/** A machine, and the tags on it that rules read. */
export interface Member extends Machine {
  team?: string;
  reservedFor?: string;
}

export function configOf({ release, hasExtras, mistake, approvesAll }: Settings): object {
  const extra = (entry: object): object[] => (hasExtras ? [entry] : []);
  const resources = ["instance", "volumes", "network_interfaces"];
  return {
    labels: [
      { name: IMAGE_LABEL, value: "instance.ImageId" },
      { name: "soak.example.com/bid", value: "instance.spot.SpotPrice" },
      { name: "soak.example.com/cpus", expr: "instanceType.VCpuInfo.DefaultVCpus" },
      { name: "node-role.kubernetes.io/spot", value: "", when: 'capacityType == "SPOT"' },
      ...extra({ name: EXTRA_LABEL, value: "present" }),
      ...(mistake === "label dropped"
        ? []
        : [
            {
              name: GUARDED_LABEL,
              value: mistake === "label changed" ? "wrong" : "instance.Placement.AvailabilityZone",
            },
          ]),
    ],
    annotations: [
      { name: "soak.example.com/release", value: release },
      {
        name: "soak.example.com/zone",
        expr: `"${ZONE_LABEL}" in node.labels ? node.labels["${ZONE_LABEL}"] : "none"`,
      },
    ],
    taints: [
      { name: "soak.example.com/spot", effect: "NoSchedule", when: 'capacityType == "SPOT"' },
      ...extra({ name: "soak.example.com/extra", value: release, effect: "PreferNoSchedule" }),
      ...(mistake === "every node evicted" ? [{ name: GUARDED_TAINT, effect: "NoExecute" }] : []),
    ],
    eni_config: { annotation: "k8s.amazonaws.com/eniConfig", suffix_label: SUFFIX_LABEL },
    from_tags: {
      lists: true,
      cluster_autoscaler: true,
      group_tags: true,
      prefixes: [{ tag: "soak/label/", label: "soak.example.com/" }],
    },
    gate: { taint: GATE.key },
    pins: Object.entries(PIN_COUNTS).map(([name, count]) => ({
      name,
      value: "true",
      count,
      not_ready_grace: "2s",
      ...(name === DATABASE_PIN
        ? { zone_of_claim: `default/${CLAIM.name}` }
        : { spread: ZONE_LABEL }),
    })),
    ec2_tags: [
      { name: "Name", expr: 'cluster + "-" + node.name' },
      { name: "Image", value: "instance.ImageId", resources },
      ...extra({ name: "Release", value: release, resources }),
    ],
    safety: {
      approve: [
        ...["label", "annotation", "taint"].map((target) => ({
          [target]: approvesAll ? "*" : "soak.example.com/*",
        })),
        { ec2_tag: "Release" },
      ],
    },
    node_selector: `!${UNMANAGED_LABEL}`,
    resync_interval: `${RESYNC_SECONDS}s`,
  };
}

export function tagsReadByRules({ team, reservedFor }: Member): Record<string, string | null> {
  return {
    "aws.eks.node/labels": team ? `soak.example.com/team=${team}` : null,
    "k8s.io/cluster-autoscaler/node-template/taint/soak.example.com/reserved": reservedFor
      ? `${reservedFor}:NoSchedule`
      : null,
  };
}

export function isManaged({ manifest }: Member): boolean {
  return !(UNMANAGED_LABEL in manifest.metadata.labels);
}

export function wantedOnNode(member: Member, settings: Settings): State {
  const { instance, manifest, spec } = member;
  // A key that the node registered with is not the product's to remove.
  const broughtAlong = writtenByRules(manifest);
  if (!isManaged(member)) return broughtAlong;
  return defined({
    "label eks.amazonaws.com/capacityType": spec.spot ? "SPOT" : "ON_DEMAND",
    [`label ${IMAGE_LABEL}`]: instance.ImageId,
    "label soak.example.com/bid": spec.spot && "0.384000",
    "label soak.example.com/cpus": "8",
    "label node-role.kubernetes.io/spot": spec.spot && "",
    [`label ${EXTRA_LABEL}`]: settings.hasExtras && "present",
    "label soak.example.com/team": member.team,
    "label soak.example.com/tier": settings.tiers[spec.group ?? ""],
    "annotation soak.example.com/release": settings.release,
    "annotation soak.example.com/zone": spec.zone,
    "annotation k8s.amazonaws.com/eniConfig": `${spec.zone}-pods`,
    "taint soak.example.com/spot:NoSchedule": spec.spot && "",
    "taint soak.example.com/extra:PreferNoSchedule": settings.hasExtras && settings.release,
    "taint soak.example.com/reserved:NoSchedule": member.reservedFor,
    [`label ${GUARDED_LABEL}`]:
      settings.mistake !== "label dropped" &&
      (settings.mistake === "label changed" ? "wrong" : spec.zone),
    [`taint ${GUARDED_TAINT}:NoExecute`]: settings.mistake === "every node evicted" && "",
    ...broughtAlong,
  });
}

/** The tags that the product should have created, by resource id. */
export function wantedTags(member: Member, settings: Settings): Map<string, State> {
  const { instance, instanceId, name, spec } = member;
  const shared = defined({
    Image: instance.ImageId,
    Release: settings.hasExtras && settings.release,
  });
  const wanted: [string | undefined, State][] = [
    [instanceId, spec.tags?.Name ? shared : { ...shared, Name: `sandbox-${name}` }],
    ...(instance.BlockDeviceMappings ?? []).map(({ Ebs }): [string | undefined, State] => [
      Ebs?.VolumeId,
      Ebs?.DeleteOnTermination ? shared : {},
    ]),
    ...(instance.NetworkInterfaces ?? []).map((eni): [string | undefined, State] => [
      eni.NetworkInterfaceId,
      shared,
    ]),
  ];
  return new Map(wanted.map(([id = "", tags]) => [id, isManaged(member) ? tags : {}]));
}

export function stateOf({ metadata, spec }: NodeLike): State {
  return Object.fromEntries([
    ...Object.entries(metadata.labels ?? {}).map(([key, value]) => [`label ${key}`, value]),
    ...Object.entries(metadata.annotations ?? {}).map(([key, text]) => [`annotation ${key}`, text]),
    ...(spec.taints ?? []).map(({ key, effect, value = "" }) => [`taint ${key}:${effect}`, value]),
  ]);
}

export function writtenByRules(node: NodeLike): State {
  return only(stateOf(node), (id) => WRITTEN_BY_RULES.test(id));
}

export function foreignKeys(node: NodeLike): State {
  const isForeign = (id: string): boolean =>
    !WRITTEN_BY_RULES.test(id) && !BOOKKEEPING.test(id) && id !== GATE_ID;
  return only(stateOf(node), isForeign);
}

let ledgerSerial = 0;

/** Marks this version of the node as the other writer's work. */
export function signLedger<Node extends NodeLike>(node: Node): Node {
  const ledger = JSON.stringify({ serial: ++ledgerSerial, keys: foreignKeys(node) });
  node.metadata.annotations = { ...node.metadata.annotations, [LEDGER]: ledger };
  return node;
}

export function only(state: State, isKept: (key: string) => boolean): State {
  return Object.fromEntries(Object.entries(state).filter(([key]) => isKept(key)));
}

export function differingKeys(a: State, b: State): string[] {
  return Object.keys({ ...a, ...b }).filter((key) => a[key] !== b[key]);
}

function defined(entries: Record<string, string | false | undefined>): State {
  return Object.fromEntries(
    Object.entries(entries).filter(
      (entry): entry is [string, string] => typeof entry[1] === "string",
    ),
  );
}
