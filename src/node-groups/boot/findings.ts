/**
 * What is wrong with user data. User data may hold secrets, so a finding gives a place in it and
 * never its text.
 */
import type { Settings } from "../kubelet/settings.ts";
import type { Origin } from "./source.ts";

export type FindingCode =
  | "unreadable"
  | "wrong-format"
  | "bad-mime"
  | "too-large"
  | "bad-node-config"
  | "unknown-field"
  | "bad-setting"
  | "lost-continuation"
  | "script-stops"
  | "commands-replaced"
  | "empty-variable"
  | "unused-variable"
  | "bootstrap-arguments"
  | "bootstrap-twice"
  | "too-late"
  | "no-cluster"
  | "overridden"
  | "eks-max-pods"
  | "eks-taints"
  | "cannot-tell";

export interface Finding<Code extends string = FindingCode> {
  code: Code;
  /** An error loses a setting or stops the node from joining. */
  severity: "error" | "warning";
  message: string;
  fix: string;
  origin?: Origin;
  /** The settings that the user data states there, to no effect. */
  lost?: Settings;
}

export function error<Code extends string = FindingCode>(
  code: Code,
  origin: Origin | undefined,
  message: string,
  fix: string,
): Finding<Code> {
  return { code, severity: "error", message, fix, origin };
}

export function warning<Code extends string = FindingCode>(
  ...details: Parameters<typeof error<Code>>
): Finding<Code> {
  return { ...error(...details), severity: "warning" };
}

export function isError({ severity }: Finding<string>): boolean {
  return severity === "error";
}

export const USE_USER_DATA = "deliver the settings with `user-data`";
