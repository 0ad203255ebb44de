/** Has the real kubelet parse flags and config: unprivileged, with no network, and no runtime. */
import { execFile } from "node:child_process";
import { chmodSync, mkdirSync, writeFileSync } from "node:fs";
import { copyFile, link } from "node:fs/promises";
import { join } from "node:path";
import { promisify } from "node:util";
import { FRUGAL_GO, hasTools, scratchDirectory, tool } from "../../sandbox/index.ts";

export interface KubeletInput {
  /** The config file, and then its drop-ins. */
  configs: object[];
  flags: string[];
}

export interface KubeletView {
  MaxPods: number;
  KubeReserved: Record<string, string> | null;
  SystemReserved: Record<string, string> | null;
  EvictionHard: Record<string, string> | null;
  EvictionSoft: Record<string, string> | null;
  EvictionSoftGracePeriod: Record<string, string> | null;
  labels: string[];
  taints: string[];
}

const NOBODY = process.getuid?.() === 0 ? { uid: 65534, gid: 65534 } : {};
const ISOLATE = ["--user", "--net"];
const run = promisify(execFile);

/** Like `hasTools`: in CI it throws instead of answering no. */
export async function canRunKubelet(): Promise<boolean> {
  try {
    await run("unshare", [...ISOLATE, "true"], { ...NOBODY, cwd: "/" });
  } catch (error) {
    if (process.env.CI === "true") throw error;
    console.warn("Skipping the kubelet's checks: they need unprivileged user namespaces.");
    return false;
  }
  return hasTools("kubelet");
}

/** The settings that the kubelet ends up with. Throws if it would refuse to start with them. */
export async function kubeletView({ configs, flags }: KubeletInput): Promise<KubeletView> {
  const scratch = scratchDirectory();
  const at = (name: string): string => join(scratch.path, name);
  try {
    chmodSync(scratch.path, 0o777);
    // The tools' directory may be closed to the unprivileged user.
    const kubelet = await tool("kubelet");
    await link(kubelet, at("kubelet")).catch(() => copyFile(kubelet, at("kubelet")));
    mkdirSync(at("config.d"));
    configs.forEach((config, index) => {
      const header = { apiVersion: "kubelet.config.k8s.io/v1beta1", kind: "KubeletConfiguration" };
      const path = at(index === 0 ? "config.json" : `config.d/${index}.conf`);
      writeFileSync(path, JSON.stringify({ ...header, ...config }));
    });
    const paths = {
      "root-dir": "root",
      "cert-dir": "certs",
      kubeconfig: "absent",
      config: "config.json",
      "config-dir": "config.d",
    };
    const args = Object.entries(paths).map(([flag, name]) => `--${flag}=${at(name)}`);
    const { stderr } = await run(
      "unshare",
      [...ISOLATE, at("kubelet"), "-v=5", ...args, ...flags],
      {
        ...NOBODY,
        cwd: scratch.path,
        env: { ...FRUGAL_GO, PATH: "/usr/bin:/bin", TMPDIR: scratch.path },
      },
    ).catch((error: { stderr: string }) => error);
    return readView(stderr);
  } finally {
    await scratch.remove();
  }
}

function readView(log: string): KubeletView {
  const json = /"KubeletConfiguration" configuration=<\n([^]*?)\n >/.exec(log)?.[1];
  if (!json || !log.includes("invalid kubeconfig") || /unknown field|lenient/.test(log)) {
    throw new Error(`the kubelet refused its settings:\n${log.slice(-600)}`);
  }
  const config = JSON.parse(json);
  const taints: { key: string; value?: string; effect: string }[] = config.RegisterWithTaints ?? [];
  return {
    ...config,
    labels: /FLAG: --node-labels="(.*)"/.exec(log)?.[1]?.split(",").filter(Boolean) ?? [],
    taints: taints.map(({ key, value = "", effect }) => `${key}=${value}:${effect}`),
  };
}
