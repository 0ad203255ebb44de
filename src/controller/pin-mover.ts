/** Makes one pin's moves, one at a time and removals first, so that it never has too many holders. */
import { Conflict, isTransient } from "../base/retry.ts";
import { ApiError } from "../kube/client.ts";
import type { NodeView } from "../model/node.ts";
import type { Pin } from "../model/pin.ts";
import { hasLabel, perValueOf } from "../plan/pins-eligibility.ts";
import { pinChanges, type PinMove, type PinPlan } from "../plan/pins.ts";
import type { Context } from "./context.ts";
import type { NodeCache } from "./node-cache.ts";
import type { NodeWriter } from "./node-writer.ts";

const OVERTAKEN = "nodes keep changing between our read and our write";
/** A kubelet can race every write, and a proxy can fail every one, without ever refusing it. */
const FAILURES_THAT_MEAN_REFUSAL = 3;
const REFUSAL_MS = 10 * 60_000;

export class PinMover {
  /** Someone else has set the label since the plan was made, so it has one addition too many. */
  isOvertaken = false;
  readonly #context: Context;
  readonly #nodes: NodeCache;
  readonly #writer: NodeWriter;
  /** An addition that got no answer may have landed, or may yet. Nothing moves until we know. */
  #unconfirmed: { pin: Pin; move: PinMove } | undefined;
  /** By uid, the nodes to which the label could not be added: how often in a row, and when last. */
  readonly #failures = new Map<string, { count: number; at: number }>();

  constructor(context: Context, nodes: NodeCache, writer: NodeWriter) {
    this.#context = context;
    this.#nodes = nodes;
    this.#writer = writer;
  }

  hasRefused({ uid }: NodeView): boolean {
    const { count = 0, at = 0 } = this.#failures.get(uid) ?? {};
    return count >= FAILURES_THAT_MEAN_REFUSAL && this.#context.clock.monotonic() - at < REFUSAL_MS;
  }

  /** Rejects while it is still not known whether the last addition landed. */
  async confirm(): Promise<void> {
    const unconfirmed = this.#unconfirmed;
    // A new term starts from a fresh list, which shows what landed.
    if (!unconfirmed || !this.#context.leadership.isLeader) return (this.#unconfirmed = undefined);
    const { node } = unconfirmed.move;
    // The patch names one version. Any later version shows its result, and stops it from landing.
    if (this.#nodes.get(node.name)?.node.resourceVersion !== node.resourceVersion)
      this.#unconfirmed = undefined;
    else await this.#write(unconfirmed.pin, unconfirmed.move);
  }

  /**
   * A node that cannot be written holds up only its own value of `per`, and the first such error is
   * thrown at the end. Gives how long to wait where another writer keeps reverting a move.
   */
  async make({ pin, moves }: PinPlan): Promise<number | undefined> {
    const { policy, log } = this.#context;
    const blocked = new Set<string | undefined>();
    const errors: unknown[] = [];
    const waits: number[] = [];
    for (const move of moves) {
      const { node, holds } = move;
      const cached = this.#nodes.get(node.name);
      const isOutOfDate =
        policy !== this.#context.policy || !this.#nodes.isSynced || (holds && this.isOvertaken);
      if (!cached || isOutOfDate) throw new Conflict(OVERTAKEN);
      const isAddition = holds && !hasLabel(pin, node);
      if (isAddition && blocked.has(perValueOf(pin, node))) continue;

      const backoffMs = this.#writer.backoffMs(cached, pinChanges(policy, pin, move));
      const hadRefused = this.hasRefused(node);
      try {
        if (backoffMs === 0) {
          await this.#write(pin, move);
          continue;
        }
        const entry = { node: node.name, key: pin.key, reason: "contested" };
        log.warn(entry, "another writer keeps reverting a pin");
        waits.push(backoffMs);
      } catch (error) {
        if (error instanceof Conflict || this.#unconfirmed) throw error;
        if (isAddition && !hadRefused && this.hasRefused(node))
          throw this.#passOver(pin, node, error);
        // It was the last resort, so the next attempt starts again with the others.
        if (isAddition && hadRefused) this.#forgetAllBut(node);
        errors.push(error);
      }
      if (!holds && hasLabel(pin, node)) blocked.add(perValueOf(pin, node));
    }
    if (errors.length > 0) throw errors[0];
    return waits.length > 0 ? Math.min(...waits) : undefined;
  }

  async #write(pin: Pin, move: PinMove): Promise<void> {
    const cached = this.#nodes.get(move.node.name);
    const wasUnconfirmed = this.#unconfirmed !== undefined;
    this.#unconfirmed = undefined;
    if (cached?.node.uid !== move.node.uid) throw new Conflict(OVERTAKEN);
    // The cache updates a view's version in place, and a retry must name the same one.
    const node = { ...move.node };
    const isAddition = move.holds && !hasLabel(pin, node);
    try {
      const changes = pinChanges(this.#context.policy, pin, move);
      await this.#writer.write(cached, node, changes, { exactVersion: move.holds });
      this.#failures.delete(node.uid);
    } catch (error) {
      if (!isAddition) throw error;
      const isRefusal = !isTransient(error) || isFromWebhook(error);
      // A refusal of the retry says nothing about the first attempt.
      if (!(error instanceof Conflict) && (wasUnconfirmed || !isRefusal))
        this.#unconfirmed = { pin, move: { ...move, node } };
      this.#countFailure(node, isRefusal ? FAILURES_THAT_MEAN_REFUSAL : 1);
      throw error;
    }
  }

  #countFailure({ uid }: NodeView, weight: number): void {
    const now = this.#context.clock.monotonic();
    for (const [other, { at }] of this.#failures)
      if (now - at >= REFUSAL_MS) this.#failures.delete(other);
    this.#failures.set(uid, { count: (this.#failures.get(uid)?.count ?? 0) + weight, at: now });
  }

  #forgetAllBut({ uid }: NodeView): void {
    for (const other of this.#failures.keys()) if (other !== uid) this.#failures.delete(other);
  }

  /** A conflict makes the queue plan again at once. */
  #passOver({ key }: Pin, { name }: NodeView, error: unknown): Conflict {
    const { message } = error as Error;
    this.#context.log.warn({ pin: key, node: name, error: message }, "a node refused a pin");
    return new Conflict(message);
  }
}

/** Admission comes before storage, so nothing has landed, although the status may be 500. */
function isFromWebhook(error: unknown): boolean {
  return (
    error instanceof ApiError && /admission webhook|failed calling webhook/.test(error.message)
  );
}
