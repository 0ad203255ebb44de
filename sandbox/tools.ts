import { execFile } from "node:child_process";
import { createHash } from "node:crypto";
import { existsSync } from "node:fs";
import { mkdir } from "node:fs/promises";
import { homedir } from "node:os";
import { delimiter, join, resolve } from "node:path";
import { promisify } from "node:util";
import { downloadEnvtest, ENVTEST_INDEX, ENVTEST_VERSION } from "./envtest.ts";
import { installOnce } from "./install-once.ts";

/** Each group is one conda prefix, so a test downloads only what it uses. */
const PACKAGES = {
  "control-plane": ["kubernetes-server=1.34.3", "kubernetes-client=1.34.3", "etcd=3.4.16"],
  kubelet: ["kubernetes-node=1.34.3"],
  moto: ["moto=5.1.22", "flask=3.1.3", "flask-cors=6.0.2"],
  awscli: ["awscli=2.36.47"],
  helm: ["kubernetes-helm=4.2.0"],
  opentofu: ["opentofu=1.11.5", "terraform-provider-aws=6.46.0"],
  shell: ["shellcheck=0.11.0", "jq=1.8.2", "actionlint=1.7.12"],
  python: ["python=3.11", "pyyaml=6.0.3", "requests=2.34.2", "jsonpatch=1.33"],
} as const;

type Group = keyof typeof PACKAGES;

const GROUP_OF = {
  "kube-apiserver": "control-plane",
  "kube-scheduler": "control-plane",
  "kube-controller-manager": "control-plane",
  etcd: "control-plane",
  kubectl: "control-plane",
  kubelet: "kubelet",
  moto_server: "moto",
  aws: "awscli",
  helm: "helm",
  tofu: "opentofu",
  shellcheck: "shell",
  jq: "shell",
  actionlint: "shell",
  python: "python",
} as const satisfies Record<string, Group>;

export type ToolName = keyof typeof GROUP_OF | "promtool" | "cloud-init";

export const TOOL_NAMES = [...Object.keys(GROUP_OF), "promtool", "cloud-init"] as ToolName[];

/** The absolute path of a pinned program, installed on first use. From conda, it is in PREFIX/bin. */
export async function tool(name: ToolName): Promise<string> {
  if (name === "promtool") {
    // conda-forge's prometheus package leaves it out.
    const path = onPath(name);
    if (!path) throw new Error("promtool is not on PATH: install Prometheus");
    return path;
  }
  if (name === "cloud-init") return cloudInitLibrary();
  const group = GROUP_OF[name];
  const inEnvtest = ["kube-apiserver", "etcd", "kubectl"].includes(name);
  const assets = process.env.KUBEBUILDER_ASSETS;
  if (assets && group === "control-plane") {
    const path = resolve(assets, name);
    if (existsSync(path)) return path;
    if (inEnvtest) throw new Error(`KUBEBUILDER_ASSETS (${assets}) has no ${name}`);
  }

  const conda = onPath("micromamba") ?? onPath("conda");
  if (!conda && inEnvtest) {
    const directory = join(cacheDirectory(), `envtest-${ENVTEST_VERSION}`);
    await installOnce(directory, () => {
      console.error(`Downloading envtest ${ENVTEST_VERSION} into ${directory}`);
      return downloadEnvtest(process.env.ENVTEST_INDEX_URL || ENVTEST_INDEX, directory);
    });
    return join(directory, name);
  }

  const prefix = prefixOf(group);
  await installOnce(prefix, async () => {
    if (!conda) throw new Error(`${name} comes from conda-forge: install micromamba or conda`);
    console.error(`Installing ${PACKAGES[group].join(" ")} into ${prefix}`);
    const channel = ["--override-channels", "--channel", "conda-forge"];
    const args = ["create", "--yes", "--quiet", "--prefix", prefix, ...channel, ...PACKAGES[group]];
    await promisify(execFile)(conda, args, { maxBuffer: 2 ** 26 });
  });
  return join(prefix, "bin", name);
}

/**
 * Whether these tools can be had, for `describe.skipIf(!(await hasTools("helm")))`.
 * In CI it throws instead of answering no, so that nothing is skipped there unseen.
 */
export async function hasTools(...names: ToolName[]): Promise<boolean> {
  try {
    for (const name of names) await tool(name);
    return true;
  } catch (error) {
    if (process.env.CI === "true") throw error;
    console.warn(`Skipping tests that need ${names.join(", ")}. ${String(error)}`);
    return false;
  }
}

/**
 * The directory that holds cloud-init's Python package, which conda-forge lacks. Debian's package is
 * unpacked and not installed, because installing it would add services to this machine.
 */
async function cloudInitLibrary(): Promise<string> {
  const directory = join(cacheDirectory(), "cloud-init");
  await installOnce(directory, async () => {
    if (!onPath("apt-get"))
      throw new Error("cloud-init comes from Debian, and there is no apt-get");
    console.error(`Unpacking cloud-init into ${directory}`);
    await mkdir(directory);
    // Newer releases keep the library in cloud-init-base.
    const download = "apt-get download -qq cloud-init-base || apt-get download -qq cloud-init";
    await promisify(execFile)("sh", ["-c", `(${download}) && dpkg -x ./*.deb .`], {
      cwd: directory,
    });
  });
  return join(directory, "usr/lib/python3/dist-packages");
}

function cacheDirectory(): string {
  return resolve(process.env.XDG_CACHE_HOME || join(homedir(), ".cache"), "eks-node-labeler");
}

/** Named after the pins, so that changing one installs afresh. */
function prefixOf(group: Group): string {
  const pins = createHash("sha256").update(PACKAGES[group].join()).digest("hex").slice(0, 8);
  return join(cacheDirectory(), `${group}-${pins}`);
}

function onPath(name: string): string | undefined {
  const directories = (process.env.PATH ?? "").split(delimiter).filter(Boolean);
  return directories.map((directory) => join(directory, name)).find((path) => existsSync(path));
}
