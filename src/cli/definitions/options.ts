import { Option } from "commander";

export interface GlobalOptions {
  config?: string;
  kubeconfig?: string;
  context?: string;
}

export interface OutputOptions {
  output: "table" | "json";
}

export function outputOption(): Option {
  return new Option("-o, --output <format>", "output format")
    .choices(["table", "json"])
    .default("table");
}

export function nodesOption(): Option {
  return new Option("--nodes <file>", "read nodes offline, from `kubectl get nodes -o json`");
}

export interface Address {
  /** Absent: every address. */
  host: string | undefined;
  port: number;
}
