import { withoutBookkeeping, type Change } from "../model/changes.ts";

const FREE_REPAIRS = 3;
const FIRST_WAIT_MS = 500;
const MAX_WAIT_MS = 30_000;
const FORGET_AFTER_MS = 2 * MAX_WAIT_MS;

interface Repairs {
  change: Change;
  wasPutOff: boolean;
  repeats: number;
  at: number;
}

/** Notices when we keep making the same change to one node, which means that someone undoes it. */
export class RevertTracker {
  readonly #repairs = new Map<string, Repairs>();

  record(changes: readonly Change[], now: number): void {
    for (const [name, { at }] of this.#repairs)
      if (now - at > FORGET_AFTER_MS) this.#repairs.delete(name);
    for (const change of changes) {
      const { repeats = 0, wasPutOff = false } = this.#repeated(change, now) ?? {};
      this.#repairs.set(nameOf(change), { change, wasPutOff, repeats: repeats + 1, at: now });
    }
  }

  /** How long to put `changes` off. If any of them is not contested, all are written at once. */
  waitMs(changes: readonly Change[], now: number): number {
    const waits = withoutBookkeeping(changes).map((change) => {
      const repairs = this.#repeated(change, now);
      if (!repairs || repairs.repeats < FREE_REPAIRS) return 0;
      const gapMs = Math.min(MAX_WAIT_MS, FIRST_WAIT_MS * 2 ** (repairs.repeats - FREE_REPAIRS));
      repairs.wasPutOff ||= repairs.at + gapMs > now;
      return repairs.at + gapMs - now;
    });
    return Math.max(0, Math.min(...waits));
  }

  /** The changes that were reverted so fast that a repair had to wait. They stay listed between repairs. */
  contested(now: number): Change[] {
    return [...this.#repairs.values()].flatMap(({ change }) =>
      this.#repeated(change, now)?.wasPutOff ? [change] : [],
    );
  }

  #repeated(change: Change, now: number): Repairs | undefined {
    const repairs = this.#repairs.get(nameOf(change));
    return repairs && repairs.change.after === change.after && now - repairs.at <= FORGET_AFTER_MS
      ? repairs
      : undefined;
  }
}

function nameOf({ target, key }: Change): string {
  return `${target} ${key}`;
}
