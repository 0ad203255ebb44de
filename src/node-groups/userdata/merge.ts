/** The rules for adding our settings to user data that the user already has. */
import { RESERVABLE, settingsDeciding } from "../allocatable.ts";
import type { Boot } from "../boot/boot.ts";
import { checkDelivery } from "../boot/delivery.ts";
import { isError, type Finding, type FindingCode } from "../boot/findings.ts";
import { SIGNATURE } from "../boot/own-scripts.ts";
import { describeOrigin, type Origin } from "../boot/source.ts";
import type { UserData } from "../boot/user-data.ts";
import {
  listSettings,
  nameOf,
  typeOf,
  valueIn,
  type Setting,
  type Settings,
} from "../kubelet/settings.ts";
import { sameValue } from "../kubelet/value-types.ts";

/** Our own parts can mend these, so they are judged only in the result. */
const MENDABLE: readonly FindingCode[] = ["no-cluster", "eks-max-pods", "overridden"];

/**
 * Drops what an earlier run wrote, so that merging twice is the same as merging once. Faults of
 * form go too, since the document is written anew.
 */
export function withoutOurParts({ parts, defects, ...rest }: UserData): UserData {
  const foreign = parts.filter(({ body }) => !body.split("\n", 2)[1]?.startsWith(SIGNATURE));
  return { ...rest, parts: foreign };
}

export function checkMergeable({ findings }: Boot): void {
  const faults = findings.filter((finding) => isError(finding) && !MENDABLE.includes(finding.code));
  if (faults.length > 0)
    throw new Error(
      ["the user data to merge into has faults:", ...faults.map(describe)].join("\n  "),
    );
}

/**
 * Reads our own output back. It throws if a node would not get `wanted`, and gives warnings
 * otherwise. `place` turns a place in the output into one in the merged file.
 */
export function checkOutput(
  boot: Boot,
  wanted: readonly Setting[],
  place: (origin?: Origin) => Origin | undefined,
): string[] {
  const findings = boot.findings.map((finding) => ({ ...finding, origin: place(finding.origin) }));
  const deliveries = checkDelivery(boot, wanted).map((each) => ({
    ...each,
    where: describeOrigin(place(each.origin) ?? {}),
  }));
  const faults = [
    ...findings.filter(isError).map(describe),
    ...deliveries
      .filter(({ result }) => result === "overridden" || result === "missing")
      .map(
        ({ setting, where }) =>
          `${nameOf(setting)} would be overridden by ${where}. Remove it there.`,
      ),
  ];
  if (faults.length > 0)
    throw new Error(["a node would not get the group's settings:", ...faults].join("\n  "));

  const unsure = deliveries.filter(({ result }) => result === "cannot-tell");
  const names = unsure.map(({ setting }) => nameOf(setting)).join(", ");
  return [
    ...findings.filter(({ code }) => code !== "overridden").map(describe),
    ...(unsure[0]
      ? [
          `cannot tell whether ${names} will hold: that depends on what ${unsure[0].where} does at boot`,
        ]
      : []),
  ];
}

export function mergeWarnings(
  inherited: Settings,
  requested: Settings,
  written: Settings,
): string[] {
  const visible = [...RESERVABLE, "pods" as const].flatMap(settingsDeciding);
  return listSettings(inherited).flatMap((setting) => {
    const value = valueIn(written, setting) ?? setting.value;
    if (!sameValue(typeOf(setting), value, setting.value)) {
      return `${nameOf(setting)} is now ${JSON.stringify(value)}, in place of the merged user data's value`;
    }
    const isVisible = visible.some(
      ({ field, key }) => field === setting.field && key === setting.key,
    );
    return isVisible && valueIn(requested, setting) === undefined
      ? `${nameOf(setting)} comes from the merged user data; add it to the group, or verify will expect the default`
      : [];
  });
}

function describe({ origin, message, fix }: Finding): string {
  return `${origin ? `${describeOrigin(origin)}: ` : ""}${message} ${fix}`;
}
