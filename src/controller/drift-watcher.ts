/** Follows which of Karpenter's nodes have drifted. It asks nothing until a pin meets such a node. */
import { messageOf } from "../base/errors.ts";
import { hasCode } from "../kube/client.ts";
import { Informer } from "../kube/informer.ts";
import { driftedNodeOf, NODE_CLAIMS, type KubeNodeClaim } from "../model/node-claim.ts";
import type { Context } from "./context.ts";

const RETRY_AFTER_DENIAL_MS = 60_000;

export class DriftWatcher {
  readonly #context: Context;
  readonly #onChange: () => void;
  /** The node of each NodeClaim that has drifted, by the claim's name. */
  #drifted = new Map<string, string>();
  #stop: AbortSignal | undefined;
  #session: { firstList: Promise<void>; controller: AbortController } | undefined;
  #hasWarned = false;

  constructor(context: Context, onChange: () => void) {
    this.#context = context;
    this.#onChange = onChange;
  }

  get driftedNodes(): Set<string> {
    return new Set(this.#drifted.values());
  }

  /** Without this call the NodeClaims are listed once and not watched, as a single pass needs. */
  watchUntil(stop: AbortSignal): void {
    this.#stop = stop;
    stop.addEventListener("abort", () => this.release());
  }

  /** Starts to follow the NodeClaims, and resolves once the first list has ended or failed. */
  async require(): Promise<void> {
    if (!this.#session && !this.#stop?.aborted) {
      const controller = new AbortController();
      this.#session = { controller, firstList: this.#start(controller.signal) };
    }
    await this.#session?.firstList;
  }

  release(): void {
    this.#session?.controller.abort();
    this.#session = undefined;
    this.#drifted = new Map();
  }

  #start(signal: AbortSignal): Promise<void> {
    const { promise: firstList, resolve: onFirstList } = Promise.withResolvers<void>();
    /** While a list is under way: what it will replace our view with, and what the watch has told. */
    let listing: { drifted: Map<string, string>; watched: Set<string> } | undefined;
    const watched = (name: string, node: string | undefined): void => {
      const hasChanged = this.#drifted.get(name) !== node;
      listing?.watched.add(name);
      for (const drifted of [this.#drifted, listing?.drifted]) {
        if (node === undefined) drifted?.delete(name);
        else drifted?.set(name, node);
      }
      if (hasChanged) this.#onChange();
    };
    const informer = new Informer<KubeNodeClaim>(this.#context, NODE_CLAIMS, {
      listStarted: () => (listing = { drifted: new Map(), watched: new Set() }),
      listed: (claim) => {
        const [{ name }, node] = [claim.metadata, driftedNodeOf(claim)];
        if (node !== undefined && !listing?.watched.has(name)) listing?.drifted.set(name, node);
      },
      listFinished: () => {
        [this.#drifted, listing] = [listing?.drifted ?? this.#drifted, undefined];
        onFirstList();
        this.#onChange();
      },
      watched: (claim) => watched(claim.metadata.name, driftedNodeOf(claim)),
      deleted: (claim) => watched(claim.metadata.name, undefined),
      failed: (error) => {
        onFirstList();
        return this.#isUnavailable(error) ? RETRY_AFTER_DENIAL_MS : undefined;
      },
    });
    if (!this.#stop) {
      return informer.list(signal).catch((error: unknown) => {
        if (!this.#isUnavailable(error)) throw error;
      });
    }
    signal.addEventListener("abort", () => onFirstList());
    void informer.run(signal);
    return firstList;
  }

  /** The right is optional, and a Karpenter older than 1.0 does not serve this version of the API. */
  #isUnavailable(error: unknown): boolean {
    if (!hasCode(error, 403, 404)) return false;
    if (!this.#hasWarned) {
      this.#context.log.warn(
        { error: messageOf(error) },
        "cannot read NodeClaims, so pins will not leave a node that has drifted",
      );
    }
    this.#hasWarned = true;
    return true;
  }
}
