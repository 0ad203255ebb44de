/** Says what is skipped or held, and why: once when it starts, in the log and as an Event on a node. */
import { EventRecorder } from "../kube/events.ts";
import type { NodeView } from "../model/node.ts";
import { describeSkip, type Skip, type Warning } from "../model/outcome.ts";
import type { Reason } from "../model/reasons.ts";
import { brakeKeyId } from "../model/safety.ts";
import { approvalFor, describeHold, type Hold } from "../plan/brake.ts";
import type { Context } from "./context.ts";
import type { CachedNode, NodeCache } from "./node-cache.ts";

/** These are expected, or are reported once for the whole fleet: log at debug level and emit no Event. */
const QUIET: readonly Reason[] = [
  "no-provider-id",
  "not-ec2",
  "label-pending",
  "instance-gone",
  "spot-denied",
  "over-budget",
  "paused",
];
/** The failed call has its own warning, so these get an Event and only a debug line. */
const LOGGED_AT_THE_CALL: readonly Reason[] = [
  "lookup-failed",
  "source-denied",
  "gate-held",
  "write-refused",
  "write-dropped",
];
/** A skip that ends and returns within this time, as under throttling, is not reported again. */
const REPEAT_AFTER_MS = 10 * 60_000;
const MAX_REMEMBERED = 20_000;
const NONE: readonly Skip[] = [];

export class Reporter {
  readonly #context: Context;
  readonly #nodes: NodeCache;
  readonly #events: EventRecorder;
  /** The holds that have been reported, by who found them: the brake, or a pin. */
  readonly #holds = new Map<string, readonly Hold[]>();
  /** When each skip of each node was reported, oldest first. */
  readonly #reported = new Map<string, number>();

  constructor(context: Context, nodes: NodeCache) {
    this.#context = context;
    this.#nodes = nodes;
    this.#events = new EventRecorder(context);
  }

  get holds(): Hold[] {
    return [...this.#holds.values()].flat();
  }

  /** Only `isNews` skips get an Event. */
  skips(cached: CachedNode, skips: readonly Skip[], isNews: boolean): void {
    const { node, skips: known } = cached;
    cached.skips = skips.length > 0 ? skips : NONE;
    for (const skip of skips) {
      const id = idOf(skip);
      if (known.some((each) => idOf(each) === id)) continue;
      const isQuiet = QUIET.includes(skip.reason);
      if (!isQuiet && this.#isRepeat(`${node.name} ${id}`)) continue;
      const level = isQuiet || LOGGED_AT_THE_CALL.includes(skip.reason) ? "debug" : "warn";
      this.#context.log[level]({ node: node.name, ...skip }, "skipped");
      if (isNews && !isQuiet) this.event(node, skip.reason, describeSkip(skip));
    }
  }

  warnings(node: NodeView, warnings: readonly Warning[]): void {
    for (const { kind, message } of warnings) {
      this.#context.log.warn({ node: node.name, kind }, message);
      this.event(node, kind, message);
    }
  }

  /** Replaces the holds of `source`. Each key is reported once, however many nodes wait for it. */
  setHolds(source: string, holds: readonly Hold[]): void {
    const { log, clock } = this.#context;
    const known = new Map(this.#holds.get(source)?.map((hold) => [brakeKeyId(hold), hold]));
    if (holds.length > 0) this.#holds.set(source, holds);
    else this.#holds.delete(source);
    for (const hold of holds) {
      if (known.delete(brakeKeyId(hold))) continue;
      const { target, key, rules, nodes } = hold;
      const [why, approve] = [describeHold(hold), approvalFor(hold, clock.now())];
      const remedy = `Undo the edit, or add this to safety.approve: ${approve}`;
      log.warn(
        { reason: "over-budget", target, key, rules, nodes: nodes.length, message: why, remedy },
        "holding a change",
      );
      const first = this.#nodes.get(nodes[0] ?? "")?.node;
      if (first)
        this.event(first, "over-budget", `${target} ${key} is held: ${why}. ${remedy}`, true);
    }
    for (const { target, key } of known.values())
      log.info({ target, key }, "no longer holding a change");
  }

  /** `isForFleet` Events have a rate limit of their own, so that those of single nodes cannot crowd them out. */
  event(node: NodeView, code: string, message: string, isForFleet = false): void {
    const { dryRun, leadership } = this.#context;
    if (!dryRun && leadership.isLeader) this.#events.warn(node, code, message, isForFleet);
  }

  flush(): Promise<void> {
    return this.#events.flush();
  }

  #isRepeat(id: string): boolean {
    const now = this.#context.clock.monotonic();
    for (const [oldest, at] of this.#reported) {
      if (at > now - REPEAT_AFTER_MS && this.#reported.size < MAX_REMEMBERED) break;
      this.#reported.delete(oldest);
    }
    if (this.#reported.has(id)) return true;
    this.#reported.set(id, now);
    return false;
  }
}

function idOf({ reason, target, key }: Skip): string {
  return `${reason} ${target} ${key}`;
}
