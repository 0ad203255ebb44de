/** A fault in force. */
export interface Injection {
  /** How many requests it has met. */
  readonly hits: number;
  /** Resolves when it meets its first request. */
  readonly hit: Promise<void>;
  /** Ends the fault. Requests that it holds go ahead. */
  lift(): void;
}

interface Entry<Fault> {
  fault: Fault;
  hits: number;
  onHit: () => void;
  lifted: Promise<void>;
  lift: () => void;
}

/** The faults injected into one server. Each lasts for `times` requests, or else until lifted. */
export class Faults<Fault extends { times?: number }> {
  private readonly entries = new Set<Entry<Fault>>();

  add(fault: Fault): Injection {
    const { promise: hit, resolve: onHit } = Promise.withResolvers<void>();
    const { promise: lifted, resolve: release } = Promise.withResolvers<void>();
    const lift = (): void => {
      this.entries.delete(entry);
      release();
    };
    const entry: Entry<Fault> = { fault, hits: 0, onHit, lifted, lift };
    this.entries.add(entry);
    return {
      get hits() {
        return entry.hits;
      },
      hit,
      lift,
    };
  }

  /** The oldest fault that applies to a request, which is counted against it. */
  take(applies: (fault: Fault) => boolean): { fault: Fault; lifted: Promise<void> } | undefined {
    for (const entry of this.entries) {
      if (entry.hits >= (entry.fault.times ?? Infinity) || !applies(entry.fault)) continue;
      entry.hits++;
      entry.onHit();
      return entry;
    }
    return undefined;
  }

  liftAll(): void {
    for (const entry of this.entries) entry.lift();
  }
}
