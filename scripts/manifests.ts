/** Renders the chart's defaults as plain manifests. Run it to bring deploy/ up to date. */
import { execFile } from "node:child_process";
import { writeFile } from "node:fs/promises";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { tool } from "../sandbox/tools.ts";

export const CHART = fileURLToPath(new URL("../charts/eks-node-labeler", import.meta.url));
export const MANIFESTS = fileURLToPath(new URL("../deploy/eks-node-labeler.yaml", import.meta.url));

const HEADER = `# Rendered from charts/eks-node-labeler by scripts/manifests.ts. See docs/install.md.
# The roles, tolerations and admission policy fit a config with no pins, owner, gate.taint, taints or from_tags.evict.
`;

export async function renderManifests(): Promise<string> {
  const args = ["template", "eks-node-labeler", CHART, "--namespace", "kube-system"];
  const { stdout } = await promisify(execFile)(await tool("helm"), args);
  return HEADER + stdout.replace(/^# Source: .*\n/gm, "").replace(/\n+(?=\n---)/g, "");
}

if (process.argv[1] === fileURLToPath(import.meta.url))
  await writeFile(MANIFESTS, await renderManifests());
