/**
 * Leader election on a Lease, with client-go's timings. The API server does not stop a former leader
 * from writing, so each write calls `checkLeadership` just before it leaves.
 */
import { randomUUID } from "node:crypto";
import { setMaxListeners } from "node:events";
import { hostname } from "node:os";
import { pause, type Clock } from "../base/clock.ts";
import { messageOf } from "../base/errors.ts";
import type { Logger } from "../base/log.ts";
import type { StringMap } from "../base/maps.ts";
import { hasCode, type KubeClient } from "./client.ts";
import {
  CONFIG_ANNOTATION,
  formatRevision,
  isBehind,
  type ConfigRevision,
} from "./config-revision.ts";

export const LEASES_API = "/apis/coordination.k8s.io/v1";

const DURATION_SECONDS = 15;
const RENEW_DEADLINE_MS = 10_000;
const RENEW_EVERY_MS = 2_000;
const STANDBY_POLL_MS = 1_000;
const REQUEST_TIMEOUT_MS = 4_000;
/** The kubelet delivers a ConfigMap within about a minute and a half. */
const AWAIT_CONFIG_MS = 120_000;

export interface Lease {
  metadata: { name: string; namespace?: string; resourceVersion?: string; annotations?: StringMap };
  spec?: {
    holderIdentity?: string;
    leaseDurationSeconds?: number;
    acquireTime?: string;
    renewTime?: string;
    leaseTransitions?: number;
  };
}

/** A time by both clocks, because the monotonic one stops in a suspended VM. */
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

export interface ElectorContext {
  kube: Pick<KubeClient, "namespace" | "call" | "find">;
  log: Logger;
  clock: Clock;
}

export class LeaseElector implements Leadership {
  /** The config that this replica runs. It is replaced at each reload. */
  config: ConfigRevision;
  readonly #client: ElectorContext["kube"];
  readonly #clock: Clock;
  readonly #log: Logger;
  readonly #name: string;
  readonly #collection: string;
  readonly #identity = `${hostname()}_${randomUUID()}`;
  #term: AbortController | undefined;
  #cancelDeadline: (() => void) | undefined;
  /** The newer config that another replica has published, and when we first saw it. */
  #awaited: { published: string | undefined; since: number } | undefined;
  /** When the last renewal that succeeded was sent. */
  #renewed: Moment = { monotonic: -Infinity, wall: -Infinity };
  /** Expiry is timed from when we saw the Lease change, because other hosts' clocks differ. */
  #observed = { spec: "", at: 0 };
  #lease: Lease | undefined;
  /** Our name can be on the Lease although we do not lead, if an answer was lost or a term has lapsed. */
  #hasWritten = false;

  constructor({ kube, log, clock }: ElectorContext, name: string, config: ConfigRevision) {
    this.#client = kube;
    this.#log = log;
    this.#clock = clock;
    this.#name = name;
    this.#collection = `${LEASES_API}/namespaces/${kube.namespace}/leases`;
    this.config = config;
  }

  get isLeader(): boolean {
    return this.#term !== undefined && this.#timeLeftMs(this.#renewed) > 0;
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
      await pause(
        this.isLeader && this.#lease ? RENEW_EVERY_MS : STANDBY_POLL_MS,
        stop,
        this.#clock,
      );
    }
  }

  async release(): Promise<void> {
    if (!this.#hasWritten) return;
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
    const sent = { monotonic: this.#clock.monotonic(), wall: this.#clock.now() };
    const {
      holderIdentity,
      leaseDurationSeconds = DURATION_SECONDS,
      leaseTransitions = -1,
      acquireTime,
    } = lease?.spec ?? {};
    const isOurs = holderIdentity === this.#identity;
    // If the Lease was deleted, keep waiting out its last holder, who may not have noticed yet.
    if (lease && JSON.stringify(lease.spec) !== this.#observed.spec) {
      this.#observed = {
        spec: JSON.stringify(lease.spec),
        at: holderIdentity && !isOurs ? sent.monotonic : -Infinity,
      };
    }
    const isTaken =
      this.#observed.spec !== "" &&
      sent.monotonic - this.#observed.at < leaseDurationSeconds * 1000;
    const mustAwaitConfig = !isOurs && this.#mustAwaitConfig(lease);
    if (!isOurs && (isTaken || mustAwaitConfig)) {
      this.#endTerm();
      return false;
    }

    // Kubernetes' MicroTime needs six decimals.
    const now = new Date(sent.wall).toISOString().replace("Z", "000Z");
    this.#hasWritten = true;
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
    // The answer took so long, perhaps in a frozen process, that the Lease may have expired since.
    if (this.#timeLeftMs(sent) <= 0) return false;
    const isNewTerm = !this.isLeader;
    if (isNewTerm) this.#beginTerm();
    this.#renewed = sent;
    this.#cancelDeadline?.();
    this.#cancelDeadline = this.#clock.after(this.#timeLeftMs(sent), () => this.#endTerm());
    return isNewTerm;
  }

  /** How much longer a renewal that was sent at this moment allows writing. */
  #timeLeftMs({ monotonic, wall }: Moment): number {
    return (
      RENEW_DEADLINE_MS - Math.max(this.#clock.monotonic() - monotonic, this.#clock.now() - wall)
    );
  }

  #mustAwaitConfig(lease: Lease | undefined): boolean {
    const published = lease?.metadata.annotations?.[CONFIG_ANNOTATION];
    if (!isBehind(this.config, published)) return false;
    if (!this.#awaited || this.#awaited.published !== published) {
      this.#awaited = { published, since: this.#clock.monotonic() };
      this.#log.info(
        { lease: this.#name },
        "the leader has a newer config; not leading until it arrives here",
      );
    }
    return this.#clock.monotonic() - this.#awaited.since < AWAIT_CONFIG_MS;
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
    this.#cancelDeadline?.();
  }

  #read(): Promise<Lease | undefined> {
    const path = `${this.#collection}/${this.#name}`;
    return this.#client.find<Lease>({
      action: "get leases",
      path,
      timeoutMs: REQUEST_TIMEOUT_MS,
      isVital: true,
    });
  }

  #store(lease: Lease): Promise<Lease> {
    const annotations = {
      ...lease.metadata.annotations,
      [CONFIG_ANNOTATION]: formatRevision(this.config),
    };
    const common = {
      body: {
        apiVersion: "coordination.k8s.io/v1",
        kind: "Lease",
        ...lease,
        metadata: { ...lease.metadata, annotations },
      },
      timeoutMs: REQUEST_TIMEOUT_MS,
      isVital: true,
    };
    return this.#client.call<Lease>(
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
