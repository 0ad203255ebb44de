/** Records Events on nodes. They are optional, so they are rate-limited, and no write waits for one. */
import type { Clock } from "../base/clock.ts";
import { messageOf } from "../base/errors.ts";
import type { Logger } from "../base/log.ts";
import { TokenBucket } from "../base/token-bucket.ts";
import type { NodeView } from "../model/node.ts";
import { hasCode, type KubeClient } from "./client.ts";
import { checkLeadership, type Leadership } from "./lease.ts";

const RATE = { burst: 25, refillMs: 1_000 };
const MAX_MESSAGE_LENGTH = 1000;
const RETRY_AFTER_DENIAL_MS = 10 * 60_000;

export interface EventContext {
  kube: KubeClient;
  leadership: Leadership;
  log: Logger;
  clock: Clock;
}

export class EventRecorder {
  readonly #context: EventContext;
  readonly #inFlight = new Set<Promise<unknown>>();
  readonly #ofNodes = new TokenBucket(RATE);
  readonly #ofFleet = new TokenBucket(RATE);
  #deniedAt = -Infinity;

  constructor(context: EventContext) {
    this.#context = context;
  }

  /** `code` is one of our reason codes; Events spell it in CamelCase. */
  warn(node: NodeView, code: string, message: string, isForFleet: boolean): void {
    const { kube, leadership, clock } = this.#context;
    if (clock.monotonic() - this.#deniedAt < RETRY_AFTER_DENIAL_MS) return;
    if ((isForFleet ? this.#ofFleet : this.#ofNodes).take(clock.monotonic()) > 0) return;
    const now = new Date(clock.now()).toISOString();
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
    const guard = (): void => checkLeadership(leadership);
    // A node has no namespace, and the API server wants its Events in this one.
    const sent: Promise<unknown> = kube
      .call({
        action: "create events",
        method: "POST",
        path: "/api/v1/namespaces/default/events",
        body,
        guard,
        signal: leadership.term,
      })
      .catch((error: unknown) => this.#failed(error))
      .finally(() => this.#inFlight.delete(sent));
    this.#inFlight.add(sent);
  }

  async flush(): Promise<void> {
    await Promise.all(this.#inFlight);
  }

  #failed(error: unknown): void {
    const { log, clock } = this.#context;
    if (!hasCode(error, 403))
      return log.debug({ error: messageOf(error) }, "cannot record an Event");
    if (this.#deniedAt === -Infinity)
      log.warn("the role may not create Events; skips appear only in logs and metrics");
    this.#deniedAt = clock.monotonic();
  }
}
