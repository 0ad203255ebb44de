/** One comparison of what a node should show with what it shows. */
import { settingsDeciding, type Reservable } from "../allocatable.ts";
import { nameOf, type SettingId } from "../kubelet/settings.ts";

export type Subject =
  | { kind: "os" }
  | { kind: "amount"; resource: Reservable | "pods" }
  /** A label or a taint. */
  | { kind: "key"; setting: SettingId }
  /** The taint that `tags_at_boot` leaves when it fails. */
  | { kind: "tags-failed"; setting: SettingId };

export interface Check {
  subject: Subject;
  /** `null` where nothing is expected: any number of pods, or no such taint. */
  expected: string | null;
  /** `null` where the node shows nothing. */
  actual: string | null;
  ok: boolean;
}

/** For people, and for the JSON output. */
export function checkName({ subject }: Check): string {
  if (subject.kind === "os") return "os";
  return subject.kind === "amount" ? subject.resource : nameOf(subject.setting);
}

/** Whether a setting bears on any of the checks. */
export function bearsOn(checks: readonly Check[], { field, key }: SettingId): boolean {
  return checks
    .flatMap(({ subject }) =>
      subject.kind === "amount"
        ? settingsDeciding(subject.resource)
        : subject.kind === "key"
          ? subject.setting
          : [],
    )
    .some((id) => id.field === field && id.key === key);
}

export function isUnreported({ subject, actual }: Check): boolean {
  return subject.kind === "amount" && actual === null;
}
