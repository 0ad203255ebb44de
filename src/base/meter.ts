/** What the program counts as it goes. With no `--metrics-address` there is no meter. */

export type CallOutcome = "ok" | "throttled" | "denied" | "error";
export type AdmissionOutcome = "patched" | "unchanged" | "deadline" | "overloaded" | "error";

export interface Meter {
  apiCall(
    service: "kubernetes" | "ec2" | "autoscaling" | "eks",
    action: string,
    outcome: CallOutcome,
  ): void;
  nodeLabelled(secondsSinceRegistration: number): void;
  conflict(reason: "stale" | "contested"): void;
  configLoaded(outcome: "ok" | "warnings" | "error"): void;
  admission(outcome: AdmissionOutcome, seconds: number): void;
}
