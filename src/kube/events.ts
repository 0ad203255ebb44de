/** Events on nodes. They are a courtesy: rate-limited, never retried, and never in the way. */
import { messageOf } from "../base/errors.ts";
import type { Logger } from "../base/log.ts";
import type { NodeView } from "../model/node.ts";
import { hasCode, type KubeClient } from "./client.ts";
import { checkLeadership, type Leadership } from "./lease.ts";

const BURST = 25;
const PER_SECOND = 1;
const MAX_MESSAGE_LENGTH = 1000;
const RETRY_AFTER_DENIAL_MS = 10 * 60_000;

export class EventRecorder {
  readonly #client: KubeClient;
  readonly #leadership: Leadership;
  readonly #log: Logger;
  readonly #inFlight = new Set<Promise<unknown>>();
  /** The bucket is empty at this time. */
  #emptyAt = -Infinity;
  #deniedAt: number | undefined;

  constructor(client: KubeClient, leadership: Leadership, log: Logger) {
    this.#client = client;
    this.#leadership = leadership;
    this.#log = log;
  }

  /** `code` is one of our reason codes; Events spell it in CamelCase. */
  warn(node: NodeView, code: string, message: string): void {
    if (!this.#takeToken()) return;
    const now = new Date().toISOString();
    const body = {
      metadata: { generateName: `${node.name.slice(0, 200).replace(/[-.]+$/, "")}-` },
      involvedObject: { apiVersion: "v1", kind: "Node", name: node.name, uid: node.uid },
      type: "Warning",
      reason: code.replace(/(?:^|-)(\w)/g, (_, letter: string) => letter.toUpperCase()),
      message: message.slice(0, MAX_MESSAGE_LENGTH),
      source: { component: "eks-node-labeler" },
      firstTimestamp: now,
      lastTimestamp: now,
      count: 1,
    };
    const guard = (): void => checkLeadership(this.#leadership);
    // A node has no namespace, and the API server wants its Events in this one.
    const sent: Promise<unknown> = this.#client
      .json({
        action: "create events",
        method: "POST",
        path: "/api/v1/namespaces/default/events",
        body,
        guard,
        signal: this.#leadership.term,
      })
      .catch((error: unknown) => this.#failed(error))
      .finally(() => this.#inFlight.delete(sent));
    this.#inFlight.add(sent);
  }

  async flush(): Promise<void> {
    await Promise.all(this.#inFlight);
  }

  #takeToken(): boolean {
    const now = performance.now();
    if (this.#deniedAt !== undefined && now - this.#deniedAt < RETRY_AFTER_DENIAL_MS) return false;
    const interval = 1000 / PER_SECOND;
    const emptyAt = Math.max(this.#emptyAt, now - BURST * interval) + interval;
    if (emptyAt > now) return false;
    this.#emptyAt = emptyAt;
    return true;
  }

  #failed(error: unknown): void {
    if (!hasCode(error, 403))
      return this.#log.debug({ error: messageOf(error) }, "cannot record an Event");
    if (this.#deniedAt === undefined)
      this.#log.warn("the role may not create Events; skips appear only in logs and metrics");
    this.#deniedAt = performance.now();
  }
}
