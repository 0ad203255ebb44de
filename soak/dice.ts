import { createHash } from "node:crypto";

/** Seeded choices. Each stream stands alone, so one's timing does not disturb another's order. */
export class Dice {
  private rolls = 0;
  private readonly seed: number;
  private readonly stream: string;

  constructor(seed: number, stream: string) {
    this.seed = seed;
    this.stream = stream;
  }

  between(low: number, high: number): number {
    const hash = createHash("sha256").update(`${this.seed} ${this.stream} ${this.rolls++}`);
    return low + (hash.digest().readUInt32BE() / 2 ** 32) * (high - low);
  }

  chance(probability: number): boolean {
    return this.between(0, 1) < probability;
  }

  pick<Item>(items: readonly Item[]): Item {
    const item = items[Math.floor(this.between(0, items.length))];
    if (item === undefined) throw new Error("There is nothing to pick from");
    return item;
  }

  shuffle<Item>(items: readonly Item[]): Item[] {
    return items
      .map((item) => ({ item, rank: this.between(0, 1) }))
      .sort((a, b) => a.rank - b.rank)
      .map(({ item }) => item);
  }
}
