import { withoutBookkeeping, type Change } from "../model/changes.ts";

const FREE_REPAIRS = 3;
const FIRST_WAIT_MS = 500;
const MAX_WAIT_MS = 30_000;
const FORGET_AFTER_MS = 2 * MAX_WAIT_MS;

interface History {
  change: Change;
  wasHeldBack: boolean;
  repeats: number;
  at: number;
}

/** Notices when we keep making the same change to one node, which means that someone undoes it. */
export class RevertTracker {
  readonly #history = new Map<string, History>();

  record(changes: readonly Change[], now: number): void {
    for (const [name, { at }] of this.#history)
      if (now - at > FORGET_AFTER_MS) this.#history.delete(name);
    for (const change of changes) {
      const { repeats = 0, wasHeldBack = false } = this.#repeated(change, now) ?? {};
      this.#history.set(nameOf(change), { change, wasHeldBack, repeats: repeats + 1, at: now });
    }
  }

  /** How long to hold `changes` back. One change that is not contested takes the rest with it. */
  waitMs(changes: readonly Change[], now: number): number {
    const waits = withoutBookkeeping(changes).map((change) => {
      const history = this.#repeated(change, now);
      if (!history || history.repeats < FREE_REPAIRS) return 0;
      const gapMs = Math.min(MAX_WAIT_MS, FIRST_WAIT_MS * 2 ** (history.repeats - FREE_REPAIRS));
      history.wasHeldBack ||= history.at + gapMs > now;
      return history.at + gapMs - now;
    });
    return Math.max(0, Math.min(...waits));
  }

  /** The changes that came back too fast. They count as contested between repairs too. */
  contested(now: number): Change[] {
    return [...this.#history.values()].flatMap(({ change }) =>
      this.#repeated(change, now)?.wasHeldBack ? [change] : [],
    );
  }

  #repeated(change: Change, now: number): History | undefined {
    const history = this.#history.get(nameOf(change));
    return history && history.change.after === change.after && now - history.at <= FORGET_AFTER_MS
      ? history
      : undefined;
  }
}

function nameOf({ target, key }: Change): string {
  return `${target} ${key}`;
}
