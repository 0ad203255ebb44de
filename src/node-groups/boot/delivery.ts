/** Whether a boot gives the kubelet the settings that a config asks for. */
import { fieldNamed } from "../kubelet/fields.ts";
import { typeOf, type Setting } from "../kubelet/settings.ts";
import { sameValue } from "../kubelet/value-types.ts";
import type { Boot } from "./boot.ts";
import type { Origin } from "./source.ts";

export interface Delivery {
  setting: Setting;
  /** `overridden`: the user data states it, and something else wins. `missing`: it does not state it. */
  result: "delivered" | "cannot-tell" | "overridden" | "missing";
  /** The place that decides the setting. */
  origin?: Origin;
}

export function checkDelivery({ ledger }: Boot, wanted: readonly Setting[]): Delivery[] {
  return wanted.map((setting): Delivery => {
    const isWanted = ({ field, key, value }: Setting): boolean =>
      field === setting.field &&
      key === setting.key &&
      sameValue(typeOf(setting), value, setting.value);
    const decider = ledger.decider(setting);
    const origin = decider?.origin;
    if (decider?.action === "doubt") return { setting, result: "cannot-tell", origin };
    if (decider?.action !== "set" || !isWanted(decider)) {
      return { setting, result: ledger.stated().some(isWanted) ? "overridden" : "missing", origin };
    }
    // The kubelet drops both CPU reservations when it is given whole CPUs to reserve.
    const cpus = ledger.decider({ field: fieldNamed("reservedSystemCPUs") });
    return setting.key === "cpu" && setting.field.shorthand && cpus?.action === "set" && cpus.value
      ? { setting, result: "overridden", origin: cpus.origin }
      : { setting, result: "delivered", origin };
  });
}
