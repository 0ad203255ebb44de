/** The group of the reported case on reservations, and ways to render and check groups. */
import { existsSync, readFileSync } from "node:fs";
import { runProgram, type ProgramOptions, type Result } from "../../sandbox/index.ts";

export const WORKERS = {
  name: "workers",
  instance_types: ["m6i.2xlarge"],
  kubelet: {
    max_pods: 40,
    kube_reserved: { cpu: "1000m", memory: "1024Mi", "ephemeral-storage": "3Gi" },
    system_reserved: { cpu: "500m", memory: "500Mi", "ephemeral-storage": "1Gi" },
  },
};

/** The status of an m6i.2xlarge that got those settings. */
export const CONFIGURED_STATUS = {
  capacity: { cpu: "8", memory: "32312788Ki", "ephemeral-storage": "104845292Ki", pods: "40" },
  allocatable: {
    cpu: "6500m",
    memory: "30649812Ki",
    "ephemeral-storage": "92330453652",
    pods: "40",
  },
};

export const CLUSTER_FLAGS = [
  "--cluster-name=prod",
  "--cluster-endpoint=https://ABC.gr7.us-east-1.eks.amazonaws.com",
  "--cluster-ca=Q0VSVElGSUNBVEU=",
  "--service-cidr=172.20.0.0/16",
];

interface RenderOptions extends Omit<ProgramOptions, "config"> {
  args?: string[];
  /** Top-level keys beside `node_groups`. */
  config?: object;
  merge?: string;
}

export function runUserData(
  group: object,
  { args = [], config, merge, ...options }: RenderOptions = {},
): Promise<Result> {
  return runProgram(
    ["user-data", "workers", ...args, ...(merge === undefined ? [] : ["--merge=old"])],
    {
      config: { ...config, node_groups: [{ name: "workers", ...group }] },
      files: { old: merge ?? "" },
      ...options,
    },
  );
}

const rendered = new Map<string, Promise<Result>>();

/** Tests that ask for the same user data share one launch of the program. */
export async function userDataOf(group: object, options?: RenderOptions): Promise<string> {
  const key = JSON.stringify([group, options]);
  const result = rendered.get(key) ?? runUserData(group, options);
  rendered.set(key, result);
  const { code, stdout, stderr } = await result;
  if (code !== 0) throw new Error(`user-data exited with ${code}: ${stderr}`);
  return stdout;
}

/** One of AWS's published files, which are kept beside the repository and not in it. */
export function publishedData(name: string): string | undefined {
  const url = new URL(`../../../shared/data/${name}`, import.meta.url);
  if (existsSync(url)) return readFileSync(url, "utf8");
  console.warn(`Skipping the check against ${name}: it is not in ../shared/data.`);
  return undefined;
}

export const SYSTEMS = ["al2", "al2023"] as const;
export const KINDS = SYSTEMS.flatMap((os) =>
  ["managed", "custom_ami", "self_managed"].map((kind) => [os, kind] as const),
);
/** The taint with which a node holds pods off when it could not read its tags. */
export const HELD = "eks-node-labeler/tags-failed=:NoSchedule";

export const EVERYTHING = {
  ...WORKERS,
  kubelet: {
    ...WORKERS.kubelet,
    eviction_hard: { "memory.available": "200Mi" },
    eviction_soft: { "nodefs.available": "15%" },
    eviction_soft_grace_period: { "nodefs.available": "1m30s" },
    config: {
      imageGCHighThresholdPercent: 70,
      shutdownGracePeriod: "1m",
      allowedUnsafeSysctls: ["net.core.somaxconn", "kernel.msg*"],
      memorySwap: { swapBehavior: "LimitedSwap" },
      staticPodURLHeader: { "X-Note": ["it's $HOME & `more`"] },
    },
  },
  labels: [{ name: "example.com/pool", value: "yes" }, { name: "empty" }],
  taints: [{ name: "dedicated", value: "batch", effect: "NO_SCHEDULE" }],
  gate: true,
};
