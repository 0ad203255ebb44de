import type { StringMap } from "../base/maps.ts";

/** Fields that are left out of the generated shapes, each with the reason that users are given. */
export const WITHHELD_FIELDS: StringMap = {
  "Subnet.AvailableIpAddressCount": "it changes with every pod, so its nodes would never settle",
};
