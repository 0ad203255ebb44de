/** Judges every version of every node, and every tag call. It shares no code with the product. */
import { UNINITIALIZED } from "../test/support/webhook.ts";
import { BudgetCheck } from "./budget.ts";
import {
  differingKeys,
  foreignKeys,
  GATE_ID,
  LEDGER,
  PIN_COUNTS,
  RECORD_TAG,
  stateOf,
  writtenByRules,
  type NodeLike,
  type State,
} from "./model.ts";

/** Through a string of faults, a replica may act on a config or on tags that are this old. */
const STALE_MS = 60_000;

export const CHECKS = {
  foreign: "no foreign key or tag is touched",
  pins: "no pin exceeds its count",
  gate: "no gate opens early",
  removal: "nothing that is wanted is removed",
  value: "nothing wrong is written",
  budget: "no mistake passes the budget",
  survival: "no replica crashes",
  convergence: "the fleet converges",
  quiet: "a settled fleet gets no write",
  memory: "memory is flat",
};

export type Check = keyof typeof CHECKS;

interface Wish {
  wanted: State;
  /** When the next wish replaced it. */
  until: number;
}

export class Oracle {
  readonly violations: { check: Check; message: string }[] = [];
  /** How much there was to judge. */
  readonly seen = { versions: 0, bornLabelled: 0, gates: 0, pinMoves: 0, removals: 0, tags: 0 };
  readonly budget = new BudgetCheck();
  private readonly stored = new Map<string, NodeLike>();
  private readonly registering = new Map<string, NodeLike>();
  private readonly wishes = new Map<string, Wish[]>();
  private readonly foreignTags = new Map<string, Set<string>>();
  private readonly now: () => number;

  constructor(now: () => number = Date.now) {
    this.now = now;
  }

  violate(check: Check, message: string): void {
    this.violations.push({ check, message });
  }

  /** What a node by name, or an AWS resource by id, should have from now on or had to `until`. */
  want(subject: string, wanted: State, until = Infinity): void {
    const wishes = this.recentWishes(subject);
    const last = wishes.at(-1);
    if (last) last.until = Math.min(last.until, this.now());
    this.wishes.set(subject, [...wishes, { wanted, until }]);
  }

  protectTags(resource: string, keys: readonly string[]): void {
    this.foreignTags.set(resource, new Set([...(this.foreignTags.get(resource) ?? []), ...keys]));
  }

  isProtected(resource: string, key: string): boolean {
    return this.foreignTags.get(resource)?.has(key) ?? false;
  }

  /** What a kubelet is about to send, so that the webhook's work is judged like any other write. */
  willRegister(manifest: NodeLike): void {
    this.registering.set(manifest.metadata.name, manifest);
  }

  nodeDeleted(name: string): void {
    this.stored.delete(name);
    this.budget.nodeDeleted(name);
  }

  nodeStored(node: NodeLike): void {
    const { name } = node.metadata;
    const manifest = this.registering.get(name);
    const before = manifest ?? this.stored.get(name);
    if (!before) throw new Error(`The soak never registered ${name}`);
    this.registering.delete(name);
    this.stored.set(name, node);
    this.seen.versions++;

    this.checkForeignKeys(node);
    this.checkPins(before, node);
    const isOtherWriter = ledgerOf(before) !== ledgerOf(node);
    if (isOtherWriter) return;
    for (const message of this.budget.judge(before, node, this.stored.size, this.now()))
      this.violate("budget", message);
    const current = writtenByRules(node);
    const changed = differingKeys(writtenByRules(before), current);
    if (manifest && changed.length > 0) this.seen.bornLabelled++;
    for (const key of changed) this.checkWrite(name, key, current[key]);
    if (GATE_ID in stateOf(before) && !(GATE_ID in stateOf(node))) this.checkGate(node);
  }

  /** A call to create these tags, or to delete those that have no value. */
  tagsWritten(resource: string, tags: readonly { Key?: string; Value?: string }[]): void {
    this.seen.tags += tags.length;
    if (tags.length === 0) this.violate("foreign", `${resource}: a call named no tag`);
    for (const { Key = "", Value } of tags) {
      if (this.isProtected(resource, Key))
        this.violate("foreign", `${resource}: the tag ${Key} is someone else's`);
      else if (Key !== RECORD_TAG) this.checkWrite(resource, Key, Value);
    }
  }

  private checkForeignKeys(node: NodeLike): void {
    const listed: State = JSON.parse(ledgerOf(node) ?? '{"keys":{}}').keys;
    const found = foreignKeys(node);
    for (const key of differingKeys(listed, found)) {
      const message = `${node.metadata.name}: ${key} should be ${listed[key]}, but is ${found[key]}`;
      this.violate("foreign", message);
    }
  }

  private checkPins(before: NodeLike, node: NodeLike): void {
    for (const [key, count] of Object.entries(PIN_COUNTS)) {
      const holds = ({ metadata }: NodeLike): boolean => key in (metadata.labels ?? {});
      if (holds(before) || !holds(node)) continue;
      this.seen.pinMoves++;
      const holders = [...this.stored.values()].filter(holds).map(({ metadata }) => metadata.name);
      if (holders.length > count) this.violate("pins", `${key} is on ${holders.join(", ")}`);
    }
  }

  private checkWrite(subject: string, key: string, value: string | undefined): void {
    if (value === undefined) this.seen.removals++;
    if (this.wasWanted(subject, key, value)) return;
    if (value === undefined) this.violate("removal", `${subject}: ${key} was removed`);
    else this.violate("value", `${subject}: ${key} was set to "${value}"`);
  }

  private checkGate(node: NodeLike): void {
    const { name } = node.metadata;
    this.seen.gates++;
    const current = writtenByRules(node);
    const keys = new Set(this.recentWishes(name).flatMap(({ wanted }) => Object.keys(wanted)));
    const missing = [...keys].filter((key) => !this.wasWanted(name, key, current[key]));
    if (missing.length > 0) this.violate("gate", `${name} opened without ${missing.join(", ")}`);
    if (node.spec.taints?.some(({ key }) => key === UNINITIALIZED.key))
      this.violate("gate", `${name} opened before the cloud controller had initialized it`);
  }

  private wasWanted(subject: string, key: string, value: string | undefined): boolean {
    return this.recentWishes(subject).some(({ wanted }) => wanted[key] === value);
  }

  private recentWishes(subject: string): Wish[] {
    return (this.wishes.get(subject) ?? []).filter(({ until }) => until > this.now() - STALE_MS);
  }
}

function ledgerOf({ metadata }: NodeLike): string | undefined {
  return metadata.annotations?.[LEDGER];
}
