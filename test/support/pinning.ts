/** What the scenarios of pins share. */
import { expect, onTestFinished } from "vitest";
import {
  bindPolicy,
  NODES,
  type KubeRequest,
  type Machine,
  type Sandbox,
} from "../../sandbox/index.ts";
import { CAPACITY_TYPE_LABEL } from "../../src/model/keys.ts";
import { recordAnnotation } from "../../src/model/record.ts";

export const PIN = "node-restriction.kubernetes.io/database";
export const ZONE = "topology.kubernetes.io/zone";
export const ZONES = ["us-east-1a", "us-east-1b", "us-east-1c"] as const;
const CLAIMS = "/api/v1/namespaces/default/persistentvolumeclaims";

export function pinned(pin: object = {}, rest: object = {}): { config: object } {
  const selector = "eks.amazonaws.com/nodegroup=workers";
  return { config: { pins: [{ name: PIN, selector, ...pin }], ...rest } };
}

export async function holdersIn({ kube }: Sandbox, key = PIN): Promise<string[]> {
  return (await kube.nodes(key)).map(({ metadata }) => metadata.name).sort();
}

export interface HolderLog {
  /** `+NAME` and `-NAME`, in the order in which the API server stored them. */
  moves: string[];
  most: number;
}

/** Follows every version of every node, beside the program and until the test ends. */
export async function watchHolders(sandbox: Sandbox, key = PIN): Promise<HolderLog> {
  const holders = new Set(await holdersIn(sandbox, key));
  const log: HolderLog = { moves: [], most: holders.size };
  const watch = await sandbox.kube.watch(NODES, ({ type, object: { metadata } }) => {
    const holds = type !== "DELETED" && key in metadata.labels;
    if (holds === holders.has(metadata.name)) return;
    holders[holds ? "add" : "delete"](metadata.name);
    log.moves.push(`${holds ? "+" : "-"}${metadata.name}`);
    log.most = Math.max(log.most, holders.size);
  });
  onTestFinished(() => watch.stop());
  return log;
}

/** Returns once the controller has seen all that came before: it has labelled a later node. */
export async function catchUp({ fleet, kube }: Sandbox): Promise<void> {
  const probe = await fleet.join({ nodeGroup: "probes" });
  await expect
    .poll(async () => (await kube.node(probe.name)).metadata.labels)
    .toHaveProperty([CAPACITY_TYPE_LABEL]);
  await fleet.leave(probe);
}

/** Creation times have whole seconds, so only a node that joins after this is newer for certain. */
export async function nextSecond(): Promise<void> {
  const second = Math.floor(Date.now() / 1000);
  await expect.poll(() => Math.floor(Date.now() / 1000)).toBeGreaterThan(second);
}

export function isPinWrite({ verb, body }: KubeRequest): boolean {
  return verb === "patch" && body.includes(PIN.replace("/", "~1"));
}

/** Steps and checks on one pin, bound to a sandbox. */
export function pinScenes(sandbox: Sandbox) {
  const { kube, fleet, proxy } = sandbox;
  const holders = (): Promise<string[]> => holdersIn(sandbox);
  const heldBy = (...machines: Machine[]): Promise<void> =>
    expect.poll(holders).toEqual(machines.map(({ name }) => name).sort());
  const recordOf = async ({ name }: Machine): Promise<string> =>
    (await kube.node(name)).metadata.annotations?.[recordAnnotation(undefined)] ?? "";

  async function staysWith(...machines: Machine[]): Promise<void> {
    proxy.forgetRequests();
    await catchUp(sandbox);
    expect(proxy.matching(isPinWrite)).toEqual([]);
    await heldBy(...machines);
  }

  /** A controller whose pin is on `holder`, and a node that could take over. */
  async function holderAndSpare(options = pinned()) {
    const holder = await fleet.join();
    const program = await sandbox.start([], options);
    await heldBy(holder);
    const spare = await fleet.join();
    await catchUp(sandbox);
    return { holder, spare, program, log: await watchHolders(sandbox) };
  }

  return { holders, heldBy, recordOf, staysWith, holderAndSpare };
}

const STORAGE = { accessModes: ["ReadWriteOnce"], storageClassName: "gp3" };

export async function createClaim({ kube }: Sandbox, name: string): Promise<void> {
  const spec = { ...STORAGE, resources: { requests: { storage: "1Gi" } } };
  await kube.create(CLAIMS, { metadata: { name }, spec });
}

/** Plays the provisioner. The volume names its zone by affinity, or else by a label. */
export async function bindClaim(
  { kube }: Sandbox,
  name: string,
  zone: string,
  { key = ZONE, asLabel = false } = {},
): Promise<void> {
  const matchExpressions = [{ key, operator: "In", values: [zone] }];
  await kube.create("/api/v1/persistentvolumes", {
    metadata: { name, labels: asLabel ? { [key]: zone } : {} },
    spec: {
      ...STORAGE,
      capacity: { storage: "1Gi" },
      csi: { driver: "ebs.csi.aws.com", volumeHandle: `vol-${name}` },
      claimRef: { namespace: "default", name },
      ...(!asLabel && {
        nodeAffinity: { required: { nodeSelectorTerms: [{ matchExpressions }] } },
      }),
    },
  });
  await kube.patch(`${CLAIMS}/${name}`, {
    metadata: { annotations: { "pv.kubernetes.io/bind-completed": "yes" } },
    spec: { volumeName: name },
  });
  await kube.patch(`${CLAIMS}/${name}/status`, { status: { phase: "Bound" } });
}

export const CLAIM_RULES = [
  { apiGroups: [""], resources: ["nodes"], verbs: ["get", "list", "watch", "patch"] },
  { apiGroups: [""], resources: ["persistentvolumeclaims", "persistentvolumes"], verbs: ["get"] },
];

export const FROZEN = "example.com/frozen";

/** Has the API server refuse to add the pin to a node with the label `FROZEN`, as a site's policy might. */
export async function refusePinOnFrozenNodes({ kube, fleet }: Sandbox): Promise<void> {
  const expression = `!("${FROZEN}" in object.metadata.labels && "${PIN}" in object.metadata.labels)`;
  await bindPolicy(kube, { name: "frozen", operation: "UPDATE", resource: "nodes", expression });
  const probe = await fleet.join({ labels: { [FROZEN]: "true" } });
  const attempt = (): Promise<unknown> => fleet.label(probe.name, { [PIN]: String(Date.now()) });
  await expect.poll(() => attempt().then(String, String)).toContain("frozen");
  await fleet.leave(probe);
}
