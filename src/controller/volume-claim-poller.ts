/** Follows the zones of the claims that pins name. Polling needs only `get` on those very claims. */
import { pause } from "../base/clock.ts";
import { messageOf } from "../base/errors.ts";
import { retry } from "../base/retry.ts";
import { readClaimZones } from "../kube/volume-claims.ts";
import type { ClaimZones } from "../plan/claim-zones.ts";
import type { Context } from "./context.ts";

const POLL_MS = 2_000;

export class VolumeClaimPoller {
  /** Claims whose last reading failed. */
  readonly failures = new Map<string, { error: unknown }>();
  readonly #context: Context;
  readonly #onChange: () => void;
  readonly #zones = new Map<string, ClaimZones>();

  constructor(context: Context, onChange: () => void) {
    this.#context = context;
    this.#onChange = onChange;
  }

  /** Gives nothing before the first attempt to read the claim. */
  zonesOf(claim: string): ClaimZones | undefined {
    return this.#zones.get(claim);
  }

  async run(stop: AbortSignal): Promise<void> {
    do await this.refresh();
    while (await pause(POLL_MS, stop));
  }

  async refresh(): Promise<void> {
    const claims = new Set(this.#context.policy.pins.flatMap(({ claim }) => claim ?? []));
    for (const known of [this.#zones, this.failures])
      for (const claim of known.keys()) if (!claims.has(claim)) known.delete(claim);
    await Promise.all([...claims].map((claim) => this.#read(claim)));
  }

  async #read(claim: string): Promise<void> {
    let zones: ClaimZones;
    try {
      zones = await retry(() => readClaimZones(this.#context.kube, claim));
      this.failures.delete(claim);
    } catch (error) {
      if (!this.failures.has(claim))
        this.#context.log.warn({ claim, error: messageOf(error) }, "cannot read a pin's claim");
      this.failures.set(claim, { error });
      // A volume does not move, so the zone that we last saw still holds.
      zones = this.#zones.get(claim) ?? { waiting: messageOf(error) };
    }
    if (JSON.stringify(zones) === JSON.stringify(this.#zones.get(claim))) return;
    this.#zones.set(claim, zones);
    this.#onChange();
  }
}
