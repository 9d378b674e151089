import { createHash } from 'node:crypto';

/** The same seed gives the same choices. */
export class Random {
  private draws = 0;

  constructor(private readonly seed: string) {}

  /** A stream of its own, so that how fast one party draws changes nothing for another. */
  fork(name: string | number) {
    return new Random(`${this.seed}/${name}`);
  }

  /** Both ends included. */
  between(least: number, most: number) {
    const drawn = createHash('sha256')
      .update(`${this.seed}#${this.draws++}`)
      .digest()
      .readUInt32BE();
    return least + (drawn % (most - least + 1));
  }

  oneIn(chances: number) {
    return this.between(1, chances) === 1;
  }

  pick<T>(items: readonly T[]) {
    return items[this.between(0, items.length - 1)];
  }

  /** Deals every item once in a random order, then shuffles again. */
  *deck<T>(items: readonly T[]): Generator<T, never> {
    for (;;) {
      const left = [...items];
      while (left.length > 0) yield left.splice(this.between(0, left.length - 1), 1)[0];
    }
  }
}
