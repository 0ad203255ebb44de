/** Combinations of settings with which a kubelet does not start. */
import { parseDuration } from "../../base/duration.ts";
import { fieldNamed } from "./fields.ts";
import { listSettings, valueIn, type SettingId, type Settings } from "./settings.ts";

export interface Conflict {
  setting: SettingId;
  /** The other setting, which a reader of user data may not know. */
  other: SettingId;
  message: string;
}

const DEFAULT_GC_PERCENT = { high: 85, low: 80 };

export function findConflicts(settings: Settings): Conflict[] {
  const conflicts: Conflict[] = [];
  const add = (names: [string, string], message: string): void => {
    const [setting, other] = settings[names[0]] === undefined ? [names[1], names[0]] : names;
    conflicts.push({
      setting: { field: fieldNamed(setting) },
      other: { field: fieldNamed(other) },
      message: `a kubelet does not start ${message}`,
    });
  };

  for (const setting of listSettings({ evictionSoft: settings.evictionSoft })) {
    const other = { field: fieldNamed("evictionSoftGracePeriod"), key: setting.key };
    if (valueIn(settings, other) !== undefined) continue;
    const message = `a kubelet does not start unless eviction_soft_grace_period has ${setting.key} too`;
    conflicts.push({ setting, other, message });
  }
  const high = Number(settings.imageGCHighThresholdPercent ?? DEFAULT_GC_PERCENT.high);
  const low = Number(settings.imageGCLowThresholdPercent ?? DEFAULT_GC_PERCENT.low);
  if (low >= high) {
    add(
      ["imageGCHighThresholdPercent", "imageGCLowThresholdPercent"],
      `unless imageGCLowThresholdPercent (${low}) is below imageGCHighThresholdPercent (${high})`,
    );
  }
  const [all = 0, critical = 0] = ["shutdownGracePeriod", "shutdownGracePeriodCriticalPods"].map(
    (name) => parseDuration((settings[name] as string | undefined) ?? "0"),
  );
  if (critical > all) {
    add(
      ["shutdownGracePeriodCriticalPods", "shutdownGracePeriod"],
      "if shutdownGracePeriodCriticalPods is longer than shutdownGracePeriod",
    );
  }
  for (const cgroup of ["kubeReservedCgroup", "systemReservedCgroup"]) {
    if (!settings.reservedSystemCPUs || !settings[cgroup]) continue;
    add(["reservedSystemCPUs", cgroup], `with reservedSystemCPUs unless ${cgroup} is ""`);
  }
  return conflicts;
}

/**
 * The high threshold alone is often lowered to the default low one, or under it. This gives the low
 * threshold that keeps the default gap between the two.
 */
export function impliedLowGcThreshold(settings: Settings): Settings {
  const high = settings.imageGCHighThresholdPercent;
  if (typeof high !== "number" || high > DEFAULT_GC_PERCENT.low) return {};
  const gap = DEFAULT_GC_PERCENT.high - DEFAULT_GC_PERCENT.low;
  return { imageGCLowThresholdPercent: Math.max(0, high - gap) };
}
