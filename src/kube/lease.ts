/** Leader election on a Lease, with client-go's timings. A Lease fences nothing, so `checkLeadership` must. */
import { randomUUID } from "node:crypto";
import { setMaxListeners } from "node:events";
import { hostname } from "node:os";
import { pause } from "../base/clock.ts";
import { messageOf } from "../base/errors.ts";
import type { Logger } from "../base/log.ts";
import { hasCode, type KubeClient } from "./client.ts";

const DURATION_SECONDS = 15;
const RENEW_DEADLINE_MS = 10_000;
const RENEW_EVERY_MS = 2_000;
const STANDBY_POLL_MS = 1_000;
const REQUEST_TIMEOUT_MS = 4_000;

interface Lease {
  metadata: { name: string; resourceVersion?: string };
  spec?: {
    holderIdentity?: string;
    leaseDurationSeconds?: number;
    acquireTime?: string;
    renewTime?: string;
    leaseTransitions?: number;
  };
}

/** By both clocks, because the monotonic one stops in a suspended VM. */
interface Moment {
  monotonic: number;
  wall: number;
}

/** The right to write. */
export interface Leadership {
  readonly isLeader: boolean;
  /** Aborted when the right is lost, to call off requests that have not left yet. */
  readonly term?: AbortSignal;
}

class NotLeader extends Error {}

/** Throws unless we may write at this very moment. */
export function checkLeadership(leadership: Leadership): void {
  if (!leadership.isLeader) throw new NotLeader("this replica is not the leader");
}

export class LeaseElector implements Leadership {
  readonly #client: KubeClient;
  readonly #log: Logger;
  readonly #name: string;
  readonly #collection: string;
  readonly #identity = `${hostname()}_${randomUUID()}`;
  #term: AbortController | undefined;
  #deadline: NodeJS.Timeout | undefined;
  /** When the last renewal that succeeded was sent. */
  #renewed: Moment = { monotonic: -Infinity, wall: -Infinity };
  /** Expiry is timed from when we saw the Lease change, because other hosts' clocks differ. */
  #observed = { spec: "", at: 0 };
  #lease: Lease | undefined;
  /** A claim whose answer was lost, or a term that has lapsed, can still leave our name there. */
  #hasClaimed = false;

  constructor(client: KubeClient, name: string, log: Logger) {
    this.#client = client;
    this.#log = log;
    this.#name = name;
    this.#collection = `/apis/coordination.k8s.io/v1/namespaces/${client.namespace}/leases`;
  }

  get isLeader(): boolean {
    return this.#term !== undefined && timeLeftMs(this.#renewed) > 0;
  }

  get term(): AbortSignal | undefined {
    return this.#term?.signal;
  }

  /** Campaigns until stopped. The caller finishes its writes and then calls `release`. */
  async run(stop: AbortSignal, onElected: () => void): Promise<void> {
    let lastError = "";
    while (!stop.aborted) {
      try {
        if (await this.#acquireOrRenew()) onElected();
        lastError = "";
      } catch (error) {
        // A conflict only means that another replica was faster.
        if (!hasCode(error, 409) && messageOf(error) !== lastError) {
          this.#log.warn({ error: (lastError = messageOf(error)) }, "cannot reach the Lease");
        }
        this.#lease = undefined;
      }
      await pause(this.isLeader && this.#lease ? RENEW_EVERY_MS : STANDBY_POLL_MS, stop);
    }
  }

  async release(): Promise<void> {
    if (!this.#hasClaimed) return;
    this.#endTerm();
    try {
      const lease = await this.#read();
      if (lease?.spec?.holderIdentity !== this.#identity) return;
      await this.#store({
        ...lease,
        spec: { ...lease.spec, holderIdentity: "", leaseDurationSeconds: 1 },
      });
    } catch (error) {
      this.#log.warn({ error: messageOf(error) }, "cannot release the Lease; it will expire");
    }
  }

  /** Whether this began a new term. */
  async #acquireOrRenew(): Promise<boolean> {
    const lease = (this.isLeader ? this.#lease : undefined) ?? (await this.#read());
    const sent = { monotonic: performance.now(), wall: Date.now() };
    const {
      holderIdentity,
      leaseDurationSeconds = DURATION_SECONDS,
      leaseTransitions = -1,
      acquireTime,
    } = lease?.spec ?? {};
    const isOurs = holderIdentity === this.#identity;
    // A Lease that was deleted still had a holder, who may not have noticed yet.
    if (lease && JSON.stringify(lease.spec) !== this.#observed.spec) {
      this.#observed = {
        spec: JSON.stringify(lease.spec),
        at: holderIdentity && !isOurs ? sent.monotonic : -Infinity,
      };
    }
    const isTaken =
      this.#observed.spec !== "" &&
      sent.monotonic - this.#observed.at < leaseDurationSeconds * 1000;
    if (!isOurs && isTaken) {
      this.#endTerm();
      return false;
    }

    // MicroTime needs six digits.
    const now = new Date().toISOString().replace("Z", "000Z");
    this.#hasClaimed = true;
    this.#lease = await this.#store({
      metadata: lease?.metadata ?? { name: this.#name },
      spec: {
        holderIdentity: this.#identity,
        leaseDurationSeconds: DURATION_SECONDS,
        acquireTime: isOurs ? acquireTime : now,
        renewTime: now,
        leaseTransitions: isOurs ? leaseTransitions : leaseTransitions + 1,
      },
    });
    // The process was frozen while it waited, so this answer proves nothing.
    if (timeLeftMs(sent) <= 0) return false;
    const isNewTerm = !this.isLeader;
    if (isNewTerm) this.#beginTerm();
    this.#renewed = sent;
    clearTimeout(this.#deadline);
    this.#deadline = setTimeout(() => this.#endTerm(), timeLeftMs(sent));
    return isNewTerm;
  }

  #beginTerm(): void {
    this.#endTerm();
    this.#term = new AbortController();
    setMaxListeners(0, this.#term.signal);
    this.#log.info({ lease: this.#name, identity: this.#identity }, "became the leader");
  }

  #endTerm(): void {
    if (this.#term) this.#log.info({ lease: this.#name }, "no longer the leader");
    this.#term?.abort();
    this.#term = undefined;
    clearTimeout(this.#deadline);
  }

  #read(): Promise<Lease | undefined> {
    const path = `${this.#collection}/${this.#name}`;
    return this.#client.find<Lease>({ action: "get leases", path, timeoutMs: REQUEST_TIMEOUT_MS });
  }

  #store(lease: Lease): Promise<Lease> {
    const common = {
      body: { apiVersion: "coordination.k8s.io/v1", kind: "Lease", ...lease },
      timeoutMs: REQUEST_TIMEOUT_MS,
    };
    return this.#client.json<Lease>(
      lease.metadata.resourceVersion
        ? {
            ...common,
            action: "update leases",
            method: "PUT",
            path: `${this.#collection}/${this.#name}`,
          }
        : { ...common, action: "create leases", method: "POST", path: this.#collection },
    );
  }
}

/** How much longer a renewal that was sent at this moment allows writing. */
function timeLeftMs({ monotonic, wall }: Moment): number {
  return RENEW_DEADLINE_MS - Math.max(performance.now() - monotonic, Date.now() - wall);
}
