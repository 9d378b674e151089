import { fellowship } from '../../model/allowance.js';

export interface Rate {
  calls: number;
  perMs: number;
  /** It holds for all pods of the publisher together. */
  isShared?: boolean;
}

/** This pod's part of a rate. */
export function shareOf({ calls, perMs, isShared }: Rate): Rate {
  const part = isShared ? calls / fellowship.pods : calls;
  return part < 1 ? { calls: 1, perMs: perMs / part } : { calls: Math.floor(part), perMs };
}

export const ONE_AT_A_TIME: Rate = { calls: 1, perMs: 0 };
export const UNLIMITED: Rate = { calls: Infinity, perMs: 0 };

/**
 * Lets callers through in order, within a rate. A place is free again one period after its call has *ended*, so
 * that no delay on the network can make the server count more calls in a period than the rate allows.
 */
export class Gate {
  private active = 0;
  private readonly freeAt: number[] = [];
  private readonly waiting = new Set<() => void>();
  private pausedUntil = 0;
  private timer?: NodeJS.Timeout;

  constructor(private readonly rate: Rate) {}

  async pass<T>(signal: AbortSignal, call: () => Promise<T>): Promise<T> {
    const leave = await this.enter(signal);
    try {
      return await call();
    } finally {
      leave();
    }
  }

  /** Resolves to the function that ends the call. Calling that twice does no harm. */
  async enter(signal: AbortSignal): Promise<() => void> {
    signal.throwIfAborted();
    await new Promise<void>((resolve, reject) => {
      const giveUp = (): void => {
        this.waiting.delete(admit);
        this.admit();
        reject(signal.reason);
      };
      const admit = (): void => {
        signal.removeEventListener('abort', giveUp);
        resolve();
      };
      signal.addEventListener('abort', giveUp, { once: true });
      this.waiting.add(admit);
      this.admit();
    });
    let left = false;
    return () => {
      if (left) return;
      left = true;
      this.active--;
      this.freeAt.push(performance.now() + shareOf(this.rate).perMs);
      this.admit();
    };
  }

  pause(ms: number): void {
    this.pausedUntil = Math.max(this.pausedUntil, performance.now() + ms);
  }

  private admit(): void {
    clearTimeout(this.timer);
    const now = performance.now();
    while (this.freeAt.length > 0 && this.freeAt[0]! <= now) this.freeAt.shift();
    for (const admit of this.waiting) {
      if (now < this.pausedUntil || this.active + this.freeAt.length >= shareOf(this.rate).calls) {
        const next = now < this.pausedUntil ? this.pausedUntil : this.freeAt[0];
        if (next !== undefined) this.timer = setTimeout(() => this.admit(), Math.ceil(next - now));
        return;
      }
      this.waiting.delete(admit);
      this.active++;
      admit();
    }
  }
}
