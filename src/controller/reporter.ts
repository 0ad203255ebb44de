/** Says what was skipped and why: once when it starts, in the log and as an Event on the node. */
import { EventRecorder } from "../kube/events.ts";
import type { NodeView } from "../model/node.ts";
import { describeSkip, type Skip, type Warning } from "../model/outcome.ts";
import type { Reason } from "../model/reasons.ts";
import type { Context } from "./context.ts";
import type { CachedNode } from "./node-cache.ts";

// Normal for a moment or for good, or else logged once for the whole fleet where the call failed.
const ROUTINE: readonly Reason[] = [
  "no-provider-id",
  "not-ec2",
  "label-pending",
  "instance-gone",
  "spot-denied",
];
const LOGGED_AT_THE_CALL: readonly Reason[] = ["lookup-failed", "gate-held"];
const NONE: readonly Skip[] = [];

export class Reporter {
  readonly #context: Context;
  readonly #events: EventRecorder;

  constructor(context: Context) {
    this.#context = context;
    this.#events = new EventRecorder(context.kube, context.leadership, context.log);
  }

  /** `isNews` is false for a node that we find settled at start: a restart must write nothing. */
  skips(cached: CachedNode, skips: readonly Skip[], isNews: boolean): void {
    const known = cached.skips;
    cached.skips = skips.length > 0 ? skips : NONE;
    for (const skip of skips) {
      if (
        known.some(
          ({ reason, key, target }) =>
            reason === skip.reason && key === skip.key && target === skip.target,
        )
      )
        continue;
      const isRoutine = ROUTINE.includes(skip.reason);
      const level = isRoutine || LOGGED_AT_THE_CALL.includes(skip.reason) ? "debug" : "warn";
      this.#context.log[level]({ node: cached.node.name, ...skip }, "skipped");
      if (isNews && !isRoutine) this.#event(cached.node, skip.reason, describeSkip(skip));
    }
  }

  warnings(node: NodeView, warnings: readonly Warning[]): void {
    for (const { kind, message } of warnings) {
      this.#context.log.warn({ node: node.name, kind }, message);
      this.#event(node, kind, message);
    }
  }

  flush(): Promise<void> {
    return this.#events.flush();
  }

  #event(node: NodeView, code: string, message: string): void {
    const { dryRun, leadership } = this.#context;
    if (!dryRun && leadership.isLeader) this.#events.warn(node, code, message);
  }
}
