/**
 * Holds what is kept for each region. A kubelet chooses the region in its providerID and can invent
 * any number of them, so only a few names that we do not know are tried at a time.
 */
import { systemClock, type Clock } from "../base/clock.ts";
import { CallError } from "../base/retry.ts";

const MAX_TRIALS = 4;
const TRIAL_MS = 60_000;

/** The regions in the AWS SDK's table of partitions. A test keeps the two equal. */
export const KNOWN_REGIONS: ReadonlySet<string> = new Set(
  `af-south-1 ap-east-1 ap-east-2 ap-northeast-1 ap-northeast-2 ap-northeast-3 ap-south-1 ap-south-2
  ap-southeast-1 ap-southeast-2 ap-southeast-3 ap-southeast-4 ap-southeast-5 ap-southeast-6
  ap-southeast-7 ca-central-1 ca-west-1 cn-north-1 cn-northwest-1 eu-central-1 eu-central-2
  eu-isoe-west-1 eu-north-1 eu-south-1 eu-south-2 eu-west-1 eu-west-2 eu-west-3 eusc-de-east-1
  il-central-1 me-central-1 me-south-1 me-west-1 mx-central-1 sa-east-1 sa-west-1 us-east-1
  us-east-2 us-gov-east-1 us-gov-west-1 us-iso-east-1 us-iso-west-1 us-isob-east-1 us-isob-west-1
  us-isof-east-1 us-isof-south-1 us-west-1 us-west-2`.split(/\s+/),
);

/** Nothing stands for the region that the SDK is configured with. */
type Name = string | undefined;

export class Regions<Region extends { close(): void }> {
  readonly #open: (name: Name) => Region;
  readonly #clock: Clock;
  readonly #regions = new Map<Name, Region>();
  /** Unknown regions in which no instance has been found, with the time at which each trial ends. */
  readonly #trials = new Map<Name, number>();

  constructor(open: (name: Name) => Region, clock = systemClock) {
    this.#open = open;
    this.#clock = clock;
  }

  all(): Iterable<Region> {
    return this.#regions.values();
  }

  /** Throws if the name is unknown and too many others are on trial. */
  get(name: Name): Region {
    let region = this.#regions.get(name);
    if (!region) {
      if (!isKnown(name)) this.#startTrial(name);
      this.#regions.set(name, (region = this.#open(name)));
    }
    return region;
  }

  /** An instance was found in the region, so it is real and is kept. */
  confirm(name: Name): void {
    this.#trials.delete(name);
  }

  #startTrial(name: Name): void {
    const now = this.#clock.monotonic();
    for (const [other, endsAt] of this.#trials) {
      if (now < endsAt) continue;
      this.#regions.get(other)?.close();
      this.#regions.delete(other);
      this.#trials.delete(other);
    }
    if (this.#trials.size >= MAX_TRIALS) {
      throw new CallError(
        `this release does not know the node's region, and is trying ${MAX_TRIALS} other such regions; if it is real, name it in AWS_REGION`,
        { isTransient: true },
      );
    }
    this.#trials.set(name, now + TRIAL_MS);
  }
}

function isKnown(name: Name): boolean {
  return name === undefined || KNOWN_REGIONS.has(name) || name === process.env.AWS_REGION;
}
