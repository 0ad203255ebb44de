/** Follows the zones of the claims that pins name. Polling needs only `get` on those very claims. */
import { backoffMs } from "../base/backoff.ts";
import { pause } from "../base/clock.ts";
import { messageOf } from "../base/errors.ts";
import { isTransient } from "../base/retry.ts";
import { readClaimZones } from "../kube/volume-claims.ts";
import type { ClaimZones } from "../plan/pins.ts";
import { mayRetry, type Context } from "./context.ts";

const POLL_MS = 2_000;

export class VolumeClaimPoller {
  /** Claims whose last reading failed. */
  readonly failing = new Set<string>();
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
    for (const known of [this.#zones, this.failing])
      for (const claim of known.keys()) if (!claims.has(claim)) known.delete(claim);
    await Promise.all([...claims].map((claim) => this.#read(claim)));
  }

  async #read(claim: string, failures = 0): Promise<void> {
    let zones: ClaimZones;
    try {
      zones = await readClaimZones(this.#context.kube, claim);
      this.failing.delete(claim);
    } catch (error) {
      // One pass has no next poll.
      if (this.#context.once && isTransient(error) && mayRetry(this.#context, failures + 1)) {
        await pause(backoffMs(failures));
        return this.#read(claim, failures + 1);
      }
      if (!this.failing.has(claim))
        this.#context.log.warn({ claim, error: messageOf(error) }, "cannot read a pin's claim");
      this.failing.add(claim);
      // A volume does not move, so the zone that we last saw still holds.
      zones = this.#zones.get(claim) ?? { waiting: messageOf(error) };
    }
    if (JSON.stringify(zones) === JSON.stringify(this.#zones.get(claim))) return;
    this.#zones.set(claim, zones);
    this.#onChange();
  }
}
