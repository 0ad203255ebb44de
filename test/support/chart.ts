/** Helm and the chart, and a pod's container as the built program's options. */
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { parseAllDocuments, stringify } from "yaml";
import { scratchDirectory, tool } from "../../sandbox/index.ts";
import { CHART } from "../../scripts/manifests.ts";
import { outputOf } from "./commands.ts";

export const RELEASE = "eks-node-labeler";

/** The text of a values file, or an object to be written as one. */
export type Values = string | object;

export interface HelmOptions {
  values?: Values;
  /** Without it, Helm has no cluster. */
  kubeconfig?: string;
}

export async function helm(args: string[], { values, kubeconfig }: HelmOptions): Promise<string> {
  const scratch = scratchDirectory();
  const env = {
    HOME: scratch.path,
    KUBECONFIG: kubeconfig ?? join(scratch.path, "none"),
  };
  const file = join(scratch.path, "values.yaml");
  // Helm reads YAML 1.1, where an unquoted `yes` is a boolean.
  const text = typeof values === "object" ? stringify(values, { version: "1.1" }) : values;
  if (text !== undefined) writeFileSync(file, text);
  const given = text === undefined ? args : [...args, "--values", file];
  return outputOf(await tool("helm"), given, { env }).finally(() => scratch.remove());
}

export async function render(values?: Values, ...flags: string[]): Promise<any[]> {
  const args = ["template", RELEASE, CHART, "--namespace", "platform", ...flags];
  return objectsIn(await helm(args, { values }));
}

export function objectsIn(manifests: string): any[] {
  return parseAllDocuments(manifests)
    .map((document) => document.toJS())
    .filter(Boolean);
}

export function ofKind(objects: any[], kind: string): any[] {
  return objects.filter((object) => object.kind === kind);
}

export function podOf(objects: any[]): any {
  return ofKind(objects, "Deployment")[0].spec.template;
}

/** The container's arguments, but listening on loopback alone. */
export function loopbackArgs(container: { args: string[] }): string[] {
  return container.args.map((arg) => arg.replace("-address=:", "-address=127.0.0.1:"));
}
