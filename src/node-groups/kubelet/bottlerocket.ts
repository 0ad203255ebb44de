/**
 * Where Bottlerocket's settings model is narrower than the kubelet. A value that it refuses stops
 * the boot. The model is at https://github.com/bottlerocket-os/bottlerocket-settings-sdk.
 */
import { parsePercentage } from "../quantity.ts";
import type { Setting } from "./settings.ts";

const RESERVATIONS = ["kubeReserved", "systemReserved"];

export function bottlerocketProblem({ field, key, value }: Setting): string | undefined {
  if (field.bottlerocket === undefined) return `Bottlerocket has no setting for ${field.name}`;
  if (key === "pid" && RESERVATIONS.includes(field.name)) {
    return "Bottlerocket cannot reserve process IDs";
  }
  if (field.name === "cpuManagerPolicyOptions" && value !== "true") {
    return "Bottlerocket can only turn these options on";
  }
  const isThreshold = field.type.kind === "map" && field.type.of.kind === "threshold";
  if (isThreshold && typeof value === "string" && parsePercentage(value) === 100) {
    return "Bottlerocket refuses a threshold of 100%; write 0% to turn the signal off";
  }
  return undefined;
}
