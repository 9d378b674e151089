import { fellowship } from '../../model/allowance.js';
import { backoff } from '../../model/waiting.js';

/** Spaces out tries that keep failing. However many pods try, together they make as few as one would. */
export class Refusals {
  private count = 0;
  private until = -Infinity;

  constructor(private readonly longestMs: number) {}

  get isPausing(): boolean {
    return performance.now() < this.until;
  }

  add(): void {
    if (this.isPausing) return;
    const { pods } = fellowship;
    const now = performance.now();
    // After a long quiet spell, the trouble is a new one.
    if (now > this.until + 2 * this.longestMs) this.count = 0;
    // One failure may be a mishap, so the second try comes at once.
    this.until = now + (this.count === 0 ? 0 : backoff(this.count * pods, this.longestMs * pods));
    this.count++;
  }

  clear(): void {
    this.count = 0;
    this.until = -Infinity;
  }
}
