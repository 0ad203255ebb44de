/** Says what was skipped and why: once when it starts, in the log and as an Event on the node. */
import { EventRecorder } from "../kube/events.ts";
import type { NodeView } from "../model/node.ts";
import { describeSkip, type Reason, type Skip, type Warning } from "../model/outcome.ts";
import type { Context } from "./context.ts";
import type { Tracked } from "./node-cache.ts";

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
    this.#events = new EventRecorder(context.kube, context.authority, context.log);
  }

  /** `isNews` is false for a node that we find settled at start: a restart must write nothing. */
  skips(tracked: Tracked, skips: readonly Skip[], isNews: boolean): void {
    const known = tracked.skips;
    tracked.skips = skips.length > 0 ? skips : NONE;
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
      this.#context.log[level]({ node: tracked.node.name, ...skip }, "skipped");
      if (isNews && !isRoutine) this.#event(tracked.node, skip.reason, describeSkip(skip));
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
    const { dryRun, authority } = this.#context;
    if (!dryRun && authority.isHeld) this.#events.warn(node, code, message);
  }
}
